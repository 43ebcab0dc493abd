"""The `snugfit` command's entry: whatever stops it, from its first import on, ends in one line."""

import signal
import sys


def main() -> None:
    interrupts = []

    def interrupt(*_: object) -> None:
        interrupts.append(True)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        _run()
    except BaseException:
        # While a library loads, it may turn Ctrl-C into an error of its own.
        if interrupts:
            sys.exit(130)
        raise


def _run() -> None:
    from snugfit.cli.app import app
    from snugfit.cli.common import say
    from snugfit.records.errors import SnugfitError

    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # Not every console is Unicode.
    try:
        return app(prog_name="snugfit")  # type: ignore[no-any-return]
    except SnugfitError as error:
        message = str(error)
    except MemoryError:
        message = (
            "There is not enough memory. Use fewer --jobs, narrower layers or fewer rows. Finished "
            "runs are kept."
        )
    except OSError as error:
        message = f"{error}. Make room or mend that, and run the same command again."
    say(f"Error: {message}")
    sys.exit(2)


if __name__ == "__main__":
    main()
