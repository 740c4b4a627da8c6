"""Lists the files of a record's source."""

from pathlib import Path

from episeal.model.patterns import find
from episeal.model.scope import Scope
from episeal.storage import files
from episeal.storage.files import FileListing


def list_source_files(path: str, scope: Scope | None) -> FileListing:
    if scope is None:
        return files.list_files(Path(path))
    root, found = Path(scope.root), {}
    for pattern in scope.patterns:
        for name, _ in find(root, pattern, scope.values):
            if (match := root / name).is_file():
                found[name] = match
            elif match.is_dir():  # a Zarr store
                found |= {f"{name}/{inner}": file for inner, file in files.list_files(match).files.items()}
    return FileListing(dict(sorted(found.items())), [], [])
