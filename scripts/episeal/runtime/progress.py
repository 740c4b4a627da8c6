"""Lines that show that a long job is alive."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from episeal.runtime.terminal import printable

Item = TypeVar("Item")
SECONDS_BETWEEN_LINES = 10

log = logging.getLogger("episeal")


def _with_printable_text(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


log.addFilter(_with_printable_text)


def with_progress(
    items: Iterable[Item], total: int, what: str, say: Callable[[str], None] = log.info
) -> Iterator[Item]:
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if done != total and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            say(f"{what}: {done:,} of {max(done, total):,}")
            last_line = time.monotonic()
