"""Listing, hashing, reading and replacing files."""

import errno
import hashlib
import itertools
import json
import os
import re
import shutil
import stat
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pydantic_core
from pydantic import BaseModel

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.model.misnamed import Lookalikes
from episeal.model.record import FileState

LITTER = {".git", ".gitattributes", ".cache", ".snakemake", ".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX"}
LFS_SIGNATURE = b"version https://git-lfs"
IN_SEALED_FOLDER = re.compile(r"/releases/([^/]+/)?[0-9a-f]{12}/")
PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
COPY_BYTES = 2**18  # small enough to stay in the processor's cache
Model = TypeVar("Model", bound=BaseModel)


class FileListing(NamedTuple):
    """The files below a folder.

    `litter` is what Git, Snakemake, the Hub's client and file managers leave behind; it is never data. `links` are the
    symbolic links that are broken or were not followed.
    """

    files: dict[str, Path]
    litter: list[str]
    links: list[str]

    @property
    def misleading(self) -> list[str]:
        """The litter that readers would take for a table, and fail on."""
        return [name for name in self.litter if name.endswith(".parquet")]


def list_files(root: Path, follows: Callable[[str], bool] = lambda _name: True) -> FileListing:
    """List every file below a folder by its relative name, or a single file by its own name.

    Links are followed by default, since the Hub's cache consists of them. Use such a listing only for reading.
    """
    if root.is_file():
        return FileListing({root.name: root}, [], [])
    files, litter, links = {}, [], []
    pending: list[tuple[str, Path, tuple[tuple[int, int], ...]]] = (
        [("", root, (_inode(root.stat()),))] if root.is_dir() else []
    )
    while pending:
        prefix, folder, ancestors = pending.pop()
        if len(ancestors) > limits.FOLDER_DEPTH.value:
            raise BadInputError(
                Code.FILE_LIMIT, f"the source has more than {limits.FOLDER_DEPTH.value} levels of folders"
            )
        for entry in os.scandir(folder):
            name = prefix + entry.name
            if is_litter(entry.name) or not _is_unicode(name):
                litter.append(name.encode(errors="replace").decode())
            elif entry.is_symlink() and not (follows(name) and (folder / entry.name).exists()):
                links.append(name)
            elif entry.is_file():
                files[name] = folder / entry.name
            elif entry.is_dir() and (real := _inode(entry.stat())) not in ancestors:
                pending.append((f"{name}/", folder / entry.name, (*ancestors, real)))
    return FileListing(dict(sorted(files.items())), sorted(litter), sorted(links))


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def own_files(root: Path) -> Iterator[Path]:
    """Yield everything below a folder except folders. A link is yielded, and never followed."""
    for folder, folders, names in os.walk(root):
        yield from (Path(folder, name) for name in names)
        yield from (path for name in folders if (path := Path(folder, name)).is_symlink())


def is_behind_link(root: Path, name: str) -> bool:
    return any((root / folder).is_symlink() for folder in Path(name).parents[:-1])


def is_litter(name: str) -> bool:
    return name in LITTER or name.startswith("._")


def has_content(path: Path) -> bool:
    """Whether a path is a file or a folder with content. An unmounted disk leaves an empty folder."""
    return path.is_file() or (path.is_dir() and any(not is_litter(inner.name) for inner in path.iterdir()))


def _is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def copy_and_hash(original: Path, path: Path) -> str:
    digest, buffer = hashlib.sha256(), memoryview(bytearray(COPY_BYTES))
    with original.open("rb", buffering=0) as source, path.open("wb") as copy:
        while size := source.readinto(buffer):
            digest.update(buffer[:size])
            copy.write(buffer[:size])
    return digest.hexdigest()


def stamp_of(path: Path, *, source: bool = False) -> tuple[int, int]:
    """Return a file's size and the time of its last change.

    For a source this includes the inode's ctime, which changes even if an edit keeps the modification time. Our own
    files cannot use ctime, since each new hard link changes it. That includes a release that is a source, whose
    inode tells it from the release that had its path before.
    """
    status = path.stat()
    if not source:
        return status.st_size, status.st_mtime_ns
    is_sealed = not status.st_mode & 0o222 and IN_SEALED_FOLDER.search(os.path.realpath(path))
    return status.st_size, status.st_mtime_ns + (status.st_ino % 2**32 if is_sealed else status.st_ctime_ns)


def state_of(path: Path, *, source: bool = False, sha256: str | None = None) -> FileState:
    size, changed = stamp_of(path, source=source)
    return FileState(sha256=sha256 or sha256_of(path), bytes=size, changed_ns=changed)


def is_untouched(path: Path, expected: FileState, *, source: bool = False) -> bool:
    try:
        return stamp_of(path, source=source) == (expected.bytes, expected.changed_ns)
    except (FileNotFoundError, NotADirectoryError):
        return False


def has_hash(path: Path, sha256: str) -> bool:
    return path.is_file() and sha256_of(path) == sha256


def require_content(path: Path, name: str) -> None:
    """Refuse a file that is absent, or that a clone without Git LFS left as a pointer."""
    if not path.is_file():
        beside = (name.removesuffix(path.name) + other.name for other in path.parent.glob("*") if other.is_file())
        raise Lookalikes(beside).absent(name, "the file is absent")
    with path.open("rb") as file:
        if file.read(len(LFS_SIGNATURE)) == LFS_SIGNATURE:
            raise BadInputError(Code.FILE_LFS, "the file is a Git LFS pointer, not its content", name)


def require_small(size: int, name: str) -> None:
    """Raise if a file of that size is too large to be read whole."""
    if size > limits.METADATA_BYTES.value:
        raise BadInputError(Code.FILE_LIMIT, f"the file is larger than {limits.METADATA_BYTES.value:,} bytes", name)


def read_text(root: Path, name: str) -> str:
    path = root / name
    require_content(path, name)
    require_small(path.stat().st_size, name)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInputError(
            Code.FILE_UNREADABLE, "the file is not UTF-8 text", name, "Save the file as UTF-8."
        ) from error


def parse_json(text: str, name: str, where: str = "", *, is_ours: bool = False) -> Any:
    """Parse JSON. Our own files may exceed the nesting limit, as they hold a source's metadata."""
    try:
        value = pydantic_core.from_json(text)
    except ValueError as error:
        remedy = "Correct the file, or restore it from its original."
        raise BadInputError(Code.FILE_UNREADABLE, f"{where}not valid JSON: {error}", name, remedy) from error
    if not is_ours and text.count("[") + text.count("{") > limits.JSON_DEPTH.value and limits.is_too_deep(value):
        raise BadInputError(Code.FILE_LIMIT, f"{where}nested more than {limits.JSON_DEPTH.value} levels deep", name)
    return value


def read_json(root: Path, name: str, *, is_ours: bool = False) -> Any:
    return parse_json(read_text(root, name), name, is_ours=is_ours)


def load_if_sound(model: type[Model], path: Path) -> Model | None:
    """Load one of our own files, or return None if it is absent or damaged."""
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def read_json_lines(root: Path, name: str) -> list[Any]:
    lines = enumerate(read_text(root, name).split("\n"), 1)
    return [parse_json(line, name, f"line {number} is ") for number, line in lines if line.strip()]


def partial_in(folder: Path) -> Path:
    """Return a temporary name, which readers ignore and the next launch removes."""
    return folder / f".{uuid.uuid4().hex}.partial"


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_with_empty_folders(path: Path, keep: Collection[Path]) -> None:
    """Remove a file, and the folders that it leaves empty, up to one of those to `keep`."""
    path.unlink()
    with suppress(OSError):  # the folder holds something else
        for folder in itertools.takewhile(lambda parent: parent not in keep, path.parents):
            folder.rmdir()


def make_read_only(path: Path) -> None:
    """Remove write permission. Sealed files are hard links, so one write would damage releases and the store."""
    if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o222:
        with suppress(PermissionError):  # in a shared project, only its owner may
            path.chmod(mode & ~0o222)


def flush(paths: Iterable[Path]) -> None:
    """Wait until files or folders are on disk, so that their size and time can be trusted after a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot flush a folder
                raise
        finally:
            os.close(descriptor)


def flush_tree(root: Path) -> None:
    for folder, _, names in os.walk(root, topdown=False):
        flush([*(Path(folder, name) for name in names), Path(folder)])


@contextmanager
def replacing(path: Path, folder: Path | None = None, *, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path, beside `path` or in `folder`, which then replaces `path` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_in(folder or path.parent)
    try:
        yield partial
        flush([partial] if durable else [])
        partial.replace(path)
        flush([path.parent] if durable else [])
    finally:
        remove(partial)


def move(finished: Path, path: Path, hashes: dict[str, str]) -> None:
    """Move a file or folder atomically. Across file systems it is copied, and checked against `hashes`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        finished.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with replacing(path) as partial:
            shutil.move(finished, partial)
            flush_tree(partial)
            if not all(has_hash(partial / name, sha256) for name, sha256 in hashes.items()):
                raise OSError(errno.EIO, "The copy differs from its original", str(path)) from error


def write_text(path: Path, text: str, *, durable: bool = False) -> None:
    with replacing(path, durable=durable) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any, *, sort_keys: bool = False, durable: bool = False) -> None:
    if sort_keys:
        value = json.loads(json.dumps(pydantic_core.to_jsonable_python(value), sort_keys=True))
    with replacing(path, durable=durable) as partial, partial.open("wb") as file:
        file.writelines([pydantic_core.to_json(value, indent=2), b"\n"])


def share(original: Path, path: Path, folder: Path | None = None, *, durable: bool = False) -> None:
    """Make `path` a hard link to one of our own files, or a copy where the file system has no links."""
    with replacing(path, folder, durable=durable) as partial:
        try:
            os.link(original, partial)
        except OSError:
            shutil.copy(original, partial)
