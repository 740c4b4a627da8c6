"""JSON objects whose top-level lists are written and read one item at a time."""

from array import array
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic_core

from episeal.model.lazy import LazyList
from episeal.storage import files

Item = TypeVar("Item")
ITEM_START, LIST_END = b"    {", b"  ]"


def _indented(value: Any, spaces: int) -> bytes:
    return pydantic_core.to_json(value, indent=2).replace(b"\n", b"\n" + b" " * spaces)


def write(path: Path, content: Mapping[str, Any]) -> None:
    """Write the same bytes as `files.write_json`. A value may be a `LazyList` or an iterator."""
    with files.replacing(path) as partial, partial.open("wb") as file:
        for position, (key, value) in enumerate(content.items()):
            file.write(b"%s\n  %s: " % (b"," if position else b"{", _indented(key, 0)))
            if isinstance(value, LazyList | Iterator | list):
                before = b"["
                for item in value:
                    file.write(b"%s\n    %s" % (before, _indented(item, 4)))
                    before = b","
                file.write(b"[]" if before == b"[" else b"\n  ]")
            else:
                file.write(_indented(value, 2))
        file.write(b"\n}\n")


class LongJson:
    """Reads the long lists of objects in a JSON file on demand. It relies on `write` starting a line for each item.

    `rest` is the file without the items of the named lists.
    """

    def __init__(self, path: Path, lists: Collection[str]) -> None:
        self._path, self._bounds = path, dict[str, "array[int]"]()
        headings, rest = {f'  "{name}": ['.encode(): name for name in lists}, []
        bounds, offset = None, 0
        with path.open("rb") as file:
            for line in file:
                if bounds is not None and line.startswith((ITEM_START, LIST_END)):
                    bounds.append(offset)
                    bounds = bounds if line.startswith(ITEM_START) else None
                if bounds is None:
                    rest.append(line)
                    if name := headings.get(line.rstrip()):
                        bounds = self._bounds[name] = array("q")
                offset += len(line)
        self.rest = b"".join(rest)

    def __contains__(self, name: str) -> bool:
        return name in self._bounds

    def items(self, name: str, parse: Callable[[bytes], Item]) -> LazyList[Item]:
        bounds = self._bounds.get(name) or [0]

        def item(index: int) -> Item:
            with self._path.open("rb", buffering=0) as file:
                file.seek(bounds[index])
                return parse(file.read(bounds[index + 1] - bounds[index]).rstrip(b",\r\n"))

        return LazyList(len(bounds) - 1, item)
