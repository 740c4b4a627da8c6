"""JSON objects whose top-level lists are written and read one item at a time."""

import bisect
import itertools
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import pydantic_core

from episeal.model.lazy import LazyList
from episeal.storage import files

Item = TypeVar("Item")
KEY_START, ITEM_START, LIST_END = b'  "', b"    {", b"  ]"
BLOCK_BYTES = 2**20


class Encoded(NamedTuple):
    """A top-level list that is already JSON. Each of its `stretches` comes from `encode`."""

    stretches: Iterable[bytes]


def _indented(value: Any, spaces: int) -> bytes:
    return pydantic_core.to_json(value, indent=2).replace(b"\n", b"\n" + b" " * spaces)


def encode(items: Iterable[Any]) -> bytes:
    """Return neighbouring items of a top-level list, as the file has them."""
    return b",\n    ".join(_indented(item, 4) for item in items)


def write(path: Path, content: Mapping[str, Any]) -> None:
    """Write the same bytes as `files.write_json`. A value may be a `LazyList`, an iterator or `Encoded`."""
    with files.replacing(path) as partial, partial.open("wb") as file:
        for position, (key, value) in enumerate(content.items()):
            file.write(b"%s\n  %s: " % (b"," if position else b"{", _indented(key, 0)))
            if isinstance(value, Encoded):
                _write_list(file, value.stretches)
            elif isinstance(value, LazyList | Iterator | list):
                _write_list(file, (encode([item]) for item in value))
            else:
                file.write(_indented(value, 2))
        file.write(b"\n}\n")


def _write_list(file: IO[bytes], stretches: Iterable[bytes]) -> None:
    before = b"["
    for stretch in filter(None, stretches):
        file.writelines([before, b"\n    ", stretch])
        before = b","
    file.write(b"[]" if before == b"[" else b"\n  ]")


def _lines_that_start(file: IO[bytes], *prefixes: bytes) -> list["array[int]"]:
    """Return the offsets of the lines that start with each prefix."""
    found, offset = [array("q") for _ in prefixes], 0
    while block := file.read(BLOCK_BYTES) + file.readline():
        lines = b"\n" + block
        for prefix, offsets in zip(prefixes, found, strict=True):
            at = -1
            while (at := lines.find(b"\n" + prefix, at + 1)) >= 0:
                offsets.append(offset + at)
        offset += len(block)
    return found


class StoredList(LazyList[Item]):
    """The items of a list in a file. They lie between neighbouring `bounds`."""

    def __init__(self, path: Path, bounds: Sequence[int], parse: Callable[[bytes], Item]) -> None:
        super().__init__(len(bounds) - 1, lambda index: parse(next(self._texts(bounds[index : index + 2]))))
        self._path, self._bounds, self.parse = path, bounds, parse

    def _texts(self, bounds: Sequence[int]) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            file.seek(bounds[0])
            for start, stop in itertools.pairwise(bounds):
                yield file.read(stop - start).rstrip(b",\r\n")

    def texts(self) -> Iterator[bytes]:
        """Yield each item's JSON, without parsing it."""
        return self._texts(self._bounds)

    def __iter__(self) -> Iterator[Item]:
        return map(self.parse, self.texts())


class LongJson:
    """Reads the long lists of objects in a JSON file on demand. It relies on `write` starting a line for each item.

    `rest` is the file without the items of the named lists.
    """

    def __init__(self, path: Path, lists: Collection[str]) -> None:
        self._path, self._bounds = path, dict[str, "array[int]"]()
        headings = {f'  "{name}": ['.encode(): name for name in lists}
        rest, taken = [], 0
        with path.open("rb") as file:
            keys, items, ends = _lines_that_start(file, KEY_START, ITEM_START, LIST_END)
            ends.append(file.tell())  # for a file that was cut short
            for key in keys:
                file.seek(key)
                if key < taken or not (name := headings.get(file.readline().rstrip())):
                    continue
                start, end = file.tell(), ends[bisect.bisect(ends, key)]
                self._bounds[name] = items[bisect.bisect(items, key) : bisect.bisect(items, end)] + array("q", [end])
                file.seek(taken)
                rest.append(file.read(start - taken))
                taken = end
            file.seek(taken)
            self.rest = b"".join([*rest, file.read()])

    def __contains__(self, name: str) -> bool:
        return name in self._bounds

    def items(self, name: str, parse: Callable[[bytes], Item]) -> StoredList[Item]:
        return StoredList(self._path, self._bounds.get(name) or [0], parse)
