"""Lets two stages of one job run side by side."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")


def one_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    """The same items, none of them `None`. A thread makes the next while the caller uses one."""
    item = next(items, None)
    with ThreadPoolExecutor(1) as maker:
        while item is not None:
            following = maker.submit(next, items, None)
            yield item
            item = following.result()
