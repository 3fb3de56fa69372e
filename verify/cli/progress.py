"""A progress bar, for long work on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

MANY = 8


def with_progress(items: Iterable[T], count: int, unit: str) -> Iterator[T]:
    """Shows the bar while an item is being made, and hides it while one is printed."""
    if count < MANY or not sys.stderr.isatty():
        yield from items
        return
    from tqdm import tqdm

    with tqdm(total=count, unit=unit, leave=False) as bar:
        for item in items:
            bar.update()
            bar.clear()
            yield item
            bar.refresh()
