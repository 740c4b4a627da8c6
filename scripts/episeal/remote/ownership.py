"""What a push may replace: an earlier release of the same dataset, and files that an earlier push sent."""

import posixpath
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from episeal.checks.seal import LINE, read_manifest
from episeal.model.findings import BadInputError, UserError, first_lines, some
from episeal.model.manifest import DUPLICATE_OF, Manifest, episode_id
from episeal.model.names import matches_record
from episeal.model.source_fingerprint import checksum_in
from episeal.remote.address import Address
from episeal.remote.sealed import Sealed
from episeal.storage.results import MANIFEST


@dataclass(frozen=True)
class Permissions:
    """What the user has allowed, by the flags of the same names."""

    public: bool = False
    replace: bool = False
    overwrite: bool = False
    keep: tuple[str, ...] = ()
    with_history: bool = False

    def keeps(self, name: str) -> bool:
        return any(matches_record(posixpath.normpath(pattern), name) for pattern in self.keep)

    def require_kept_among(self, present: Collection[str]) -> None:
        """With --overwrite, a mistyped --keep would delete the very file that it was meant to keep."""
        for pattern in self.keep if self.overwrite else ():
            if not any(matches_record(posixpath.normpath(pattern), name) for name in present):
                raise UserError(
                    f"--keep {pattern} matches no file there, so nothing was sent. Correct it, or leave it out."
                )


def listed_in(sums: bytes) -> set[tuple[str, str]]:
    """Return the name and checksum on each line of a SHA256SUMS file."""
    lines = map(LINE.fullmatch, sums.decode(errors="replace").split("\n"))
    return {(line[2], line[1]) for line in lines if line}


def _what(manifest: Manifest) -> str:
    export = manifest.payload.get("export")
    return f"the {export} export of `{manifest.name}`" if export else f"a release of `{manifest.name}`"


def _why_not_succeeded(remote: Manifest, own: Manifest) -> str | None:
    """Return why a release that was built elsewhere is not simply an earlier state of this one."""
    listed = [(source.id, episode) for source in own.sources for episode in source.episodes]
    is_kept = {episode_id(record, episode.number): episode.kept for record, episode in listed}
    for _, episode in listed:
        if episode.fingerprint:
            checksum = checksum_in(episode.fingerprint)
            is_kept[checksum] = episode.kept or is_kept.get(checksum, False)
    shared, unknown, restored = False, [], []
    for source in (source for source in remote.sources if source.id not in own.excluded):
        for episode in source.episodes:
            name = episode_id(source.id, episode.number)
            # An episode without a fingerprint, as those of the other kinds of dataset, is known by its id.
            here = is_kept.get(checksum_in(episode.fingerprint) if episode.fingerprint else name)
            shared |= here is not None and episode.fingerprint is not None
            unknown += [name] if episode.kept and here is None else []
            restored += [name] if here and episode.filtered and not episode.filtered.startswith(DUPLICATE_OF) else []
    rows = {episode.fingerprint.rows for episode in own.episodes}
    if not shared and rows.isdisjoint(episode.fingerprint.rows for episode in remote.episodes):
        return "shares no episode with this one"
    if unknown:
        return f"has episodes that this one does not know: {some(unknown)}"
    return f"leaves out episodes that this one has: {some(restored)}" if restored else None


def refuse_other_dataset(sealed: Sealed, address: Address, remote_id: str, manifest: Iterable[bytes]) -> None:
    """Raise unless the manifest of a release that was built elsewhere shows that this one only continues it."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, MANIFEST)).parent.mkdir()
        with path.open("wb") as file:
            file.writelines(manifest)
        try:
            remote = read_manifest(Path(folder))
            held = _what(remote)
            if held == _what(sealed.manifest):
                if (cause := _why_not_succeeded(remote, sealed.manifest)) is None:
                    return
                held = f"{held} that was built elsewhere, and {cause}"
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
