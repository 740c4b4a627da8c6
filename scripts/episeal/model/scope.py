"""Which files are a record's, where it shares its folder with others."""

from pathlib import Path
from typing import NamedTuple


class Scope(NamedTuple):
    """The record has the files below `root` that match the `patterns`, with these values of their wildcards.

    With `is_beside`, the record's own path is an HDF5 file, a Zarr store or a bag, and the others are side-cars.
    """

    root: str
    patterns: tuple[str, ...]
    values: dict[str, str]
    is_beside: bool = False


def root_of(path: str, scope: Scope | None) -> Path:
    """Return the file that a record is, or the folder from which its files are named."""
    return Path(scope.root if scope else path)


def opened_by_reader(path: str, scope: Scope | None) -> Path:
    return Path(scope.root if scope and not scope.is_beside else path)


def stem_of(path: Path) -> str:
    """Return the value of `{stem}` for a recording. The dots in a bag folder's name start no suffix."""
    return (path.stem if path.is_file() else path.name).removesuffix(".zarr")
