"""The local copies of one URL. Each commit, or state of a bucket, has a folder of its own.

mirrors/NAME-DIGEST/pins.json       the version to which each revision was resolved
mirrors/NAME-DIGEST/VERSION.json    that version's listing, and the files that were checked against it
mirrors/NAME-DIGEST/VERSION/NAME/   the files
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from episeal.model.findings import UserError, some
from episeal.model.record import FileState, digest_of
from episeal.remote.address import Address, is_safe
from episeal.remote.download import download
from episeal.remote.failures import patiently
from episeal.remote.listing import REQUEST_ACCESS, Listing, Remote
from episeal.runtime.parallel import in_order
from episeal.storage import files

MIRRORS = Path("mirrors")
THREADS = 8
Model = TypeVar("Model", bound=BaseModel)


def _with_safe_names(listing: Listing) -> Listing:
    if not all(map(is_safe, listing.files)):
        raise ValueError("a name leads out of the mirror")
    return listing


class Pins(BaseModel):
    """Maps each revision to the version that it was resolved to. A source without a `revision` has the key `""`."""

    format_version: Literal[1] = 1
    versions: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]+$")]] = {}


class Version(BaseModel):
    format_version: Literal[1] = 1
    url: str
    listing: Annotated[Listing, AfterValidator(_with_safe_names)]
    checked: dict[str, FileState] = {}

    @cached_property
    def id(self) -> str:
        return self.listing.commit or digest_of(self.listing.model_dump())


def _load(model: type[Model], path: Path) -> Model:
    try:
        return model.model_validate_json(path.read_bytes())
    except (ValidationError, FileNotFoundError) as error:
        raise UserError(
            f"{path} is missing, damaged, or from a newer episeal. Delete {path.parent} to fetch the source afresh."
        ) from error


class Mirror:
    def __init__(self, address: Address) -> None:
        self.address, self._name = address, address.repo.rpartition("/")[2]
        self.home = MIRRORS / f"{self._name}-{digest_of(str(address))[:12]}"

    @cached_property
    def _remote(self) -> Remote:
        """The client. It is imported late, so that a complete mirror loads no network library and makes no request."""
        if self.address.is_hub:
            from episeal.remote.hub import Hub

            return Hub(self.address)
        from episeal.remote.bucket import Bucket

        return Bucket(self.address)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the mirror, since runs of different datasets may share a source."""
        self.home.mkdir(parents=True, exist_ok=True)
        with (self.home / "lock").open("a+") as lock:
            with suppress(OSError):  # the launcher has warned of a file system without locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def folder(self, version: Version) -> Path:
        """Return a version's folder. It ends in the repository's name, from which a record gets its id."""
        return self.home / version.id / self._name

    def _pins(self) -> Pins:
        return _load(Pins, path) if (path := self.home / "pins.json").exists() else Pins()

    def pinned(self, revision: str | None) -> Version | None:
        known = self._pins().versions.get(revision or "")
        return self._saved(known) if known else None

    def _saved(self, version_id: str) -> Version | None:
        """Return a stored version, unless it was listed without access: no download could match its hashes."""
        version = _load(Version, self.home / f"{version_id}.json")
        return None if version.listing.is_masked else version

    def pin(self, revision: str | None, version: Version) -> None:
        self._save(version)
        pins = Pins(versions=self._pins().versions | {revision or "": version.id})
        files.write_json(self.home / "pins.json", pins, durable=True)

    def _save(self, version: Version) -> None:
        files.write_json(self.home / f"{version.id}.json", version, durable=True)

    def resolve(self, revision: str | None) -> Version:
        """Ask the server which version a revision names now. Nothing is written to disk."""
        whole = patiently(lambda: self._remote.listing(revision))
        chosen = {name: file for name, file in sorted(whole.files.items()) if self.address.selects(name)}
        if unsafe := [repr(name) for name in chosen if not is_safe(name)]:
            raise UserError(
                f"{self.address} lists {some(unsafe)}, which is not a plain path and could leave its folder. "
                "Nothing was downloaded. Have its owner rename the file."
            )
        if not chosen:
            raise UserError(f"{self.address} matches no file. Correct the source's `path`.")
        version = Version(url=str(self.address), listing=Listing(commit=whole.commit, files=chosen))
        if version.listing.is_masked:
            raise UserError(f"{self.address} is gated: the Hub withholds the hashes of its files. {REQUEST_ACCESS}")
        saved = self._saved(version.id) if (self.home / f"{version.id}.json").exists() else None
        return saved or version

    def _holds(self, version: Version, name: str, *, rereads: bool = False) -> bool:
        path, file, known = self.folder(version) / name, version.listing.files[name], version.checked.get(name)
        if known and not rereads and files.is_untouched(path, known, source=True):
            return True
        if not path.is_file() or path.stat().st_size != file.bytes:
            return False
        state = files.state_of(path, source=True)
        # A killed fetch recorded no checksums. But it moved a file into place only after checking it.
        is_right = state.sha256 == known.sha256 if known else not file.has_hash or file.matches(path)
        if is_right:
            version.checked[name] = state
        return is_right

    def missing(self, version: Version, *, rereads: bool = False) -> list[str]:
        """Return the files that are absent or damaged. With `rereads`, hash even those with unchanged size and time."""
        folder = self.folder(version)
        if strays := [name for name in files.list_files(folder).files if name not in version.listing.files]:
            raise UserError(f"{folder} has {some(strays)}, which {self.address} does not. Move or delete that.")
        return [name for name in version.listing.files if not self._holds(version, name, rereads=rereads)]

    def _partial(self, version: Version, name: str) -> Path:
        return self.home / "partial" / digest_of([name, version.listing.files[name].model_dump()])

    def reusable(self, version: Version, names: list[str]) -> dict[str, Path]:
        """Return the local paths of the files that another version already has with the same content."""
        others = [_load(Version, path) for path in self.home.glob("[0-9a-f]*.json") if path.stem != version.id]
        return {
            name: self.folder(other) / name
            for other in others
            for name in names
            if other.listing.files.get(name) == version.listing.files[name] and self._holds(other, name)
        }

    def remaining_bytes(self, version: Version, name: str) -> int:
        partial = self._partial(version, name)
        return max(0, version.listing.files[name].bytes - (partial.stat().st_size if partial.exists() else 0))

    def fetch(self, version: Version, names: list[str], reusable: dict[str, Path]) -> Iterator[str]:
        """Yields each name once its file is in place."""
        (self.home / "partial").mkdir(exist_ok=True)
        remote = self._remote if set(names) - reusable.keys() else None

        def fetch_one(name: str) -> tuple[str, FileState]:
            path, partial = self.folder(version) / name, self._partial(version, name)
            if remote and name not in reusable:
                download(remote, version.listing, name, partial, str(self.address))
                files.flush([partial])
                files.move(partial, path, {})
                files.make_read_only(path)
            else:
                files.share(reusable[name], path, partial.parent)
            return name, files.state_of(path, source=True)

        try:
            for name, state in in_order(fetch_one, names, THREADS):
                version.checked[name] = state
                yield name
        finally:
            self._save(version)
