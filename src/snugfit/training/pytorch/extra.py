"""PyTorch is optional. This is the one module of the package that can be imported without it."""

from importlib.util import find_spec

from snugfit.records.errors import SnugfitError


def require_torch(purpose: str) -> None:
    if find_spec("torch") is None:
        raise SnugfitError(
            f"{purpose} needs PyTorch, which is not installed. "
            'Install the extra: pip install "snugfit[torch]"'
        )
