"""Records as plain data."""

from typing import Any

import msgspec


def plain_data(record: object) -> dict[str, Any]:
    """Through JSON and back, so that it is exactly what `--json` prints and a folder stores."""
    return msgspec.json.decode(msgspec.json.encode(record), type=dict[str, Any])
