"""What tests in several folders share."""

from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]


def shared(name):
    """A reference file that is kept beside the project; the test skips without it."""
    path = PROJECT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside the project")
    return path
