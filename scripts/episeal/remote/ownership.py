"""What a push may replace: an earlier release of the same dataset, and files that an earlier push sent."""

import hashlib
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from episeal.checks.seal import LINE, read_manifest
from episeal.model.findings import BadInputError, UserError, first_lines
from episeal.model.manifest import Manifest
from episeal.model.names import matches_record
from episeal.remote.address import Address
from episeal.remote.sealed import Sealed
from episeal.storage.results import ID_DIGITS, MANIFEST


@dataclass(frozen=True)
class Permissions:
    """What the user has allowed, by the flags of the same names."""

    public: bool = False
    replace: bool = False
    overwrite: bool = False
    keep: tuple[str, ...] = ()

    def keeps(self, name: str) -> bool:
        return any(matches_record(pattern, name) for pattern in self.keep)


def listed_in(sums: bytes) -> set[tuple[str, str]]:
    """Return the name and checksum on each line of a SHA256SUMS file."""
    lines = map(LINE.fullmatch, sums.decode(errors="replace").split("\n"))
    return {(line[2], line[1]) for line in lines if line}


def id_of(sums: bytes) -> str:
    return hashlib.sha256(sums).hexdigest()[:ID_DIGITS]


def _what(manifest: Manifest) -> str:
    export = manifest.payload.get("export")
    return f"the {export} export of `{manifest.name}`" if export else f"a release of `{manifest.name}`"


def _episodes_of(manifest: Manifest) -> set[str]:
    """Fingerprints that outlast a change of the recipe. Earlier versions have only those of the released rows."""
    of_sources = (episode.fingerprint for source in manifest.sources for episode in source.episodes)
    return {*filter(None, of_sources), *(episode.fingerprint.rows for episode in manifest.episodes)}


def refuse_other_dataset(sealed: Sealed, address: Address, remote_id: str, manifest: Iterable[bytes]) -> None:
    """Raise unless the remote release is one of this dataset, in the same format.

    It is if it was built here, or has the same name and shares an episode. Only then is its manifest downloaded.
    """
    if remote_id in sealed.relatives:
        return
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, MANIFEST)).parent.mkdir()
        with path.open("wb") as file:
            file.writelines(manifest)
        try:
            remote = read_manifest(Path(folder))
            held = _what(remote)
            if held == _what(sealed.manifest):
                if not _episodes_of(remote).isdisjoint(_episodes_of(sealed.manifest)):
                    return
                held = f"{held} that shares no episode with this one"
        except BadInputError:
            held = "a release whose manifest cannot be read"
    raise UserError(
        f"{address} holds {held} ({remote_id}), so nothing was sent.\n"
        f"Correct `repo_id` or --to. To put {_what(sealed.manifest)} in its place, add --replace."
    )


def refuse_foreign_files(address: Address, added: list[str], edited: list[str], *, can_keep: bool) -> None:
    """Raise if there are files that no push has sent, or that someone has changed since."""
    if not (added or edited):
        return
    lines = [*(f"{name} was edited" for name in edited), *(f"{name} was added" for name in added)]
    remedies = [
        *(["To leave an added file there, add --keep NAME."] if added and can_keep else []),
        *(["To keep edits to the card, put them into the recipe's `description`."] if "README.md" in edited else []),
        "To replace or remove such files, add --overwrite.",
    ]
    heading = f"{address} has files that are not from an earlier push, so nothing was sent:"
    raise UserError("\n".join([heading, *first_lines(lines), " ".join(remedies)]))
