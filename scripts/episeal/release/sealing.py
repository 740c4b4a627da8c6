"""Seals a verified folder: writes its checksums and moves it into place. Releases and exports both end here."""

import os
from collections.abc import Collection
from pathlib import Path

from episeal.checks.seal import list_sealed, release_id, sums_text
from episeal.model.findings import UserError, some
from episeal.model.record import FileState
from episeal.release.mending import mend, restore, set_strays_aside
from episeal.storage import files
from episeal.storage.results import SUMS, pointer_to, sealed_folders
from episeal.storage.run_state import Task


def seal_into(
    task: Task, staging: Path, home: Path, known: dict[str, str], *, mend_all: bool, flushed: Collection[str] = ()
) -> tuple[Path, dict[str, FileState]]:
    """Seals `staging` under `home`, or repairs the same folder if it was sealed before.

    `known` checksums are reused. The `flushed` files are on the disk already, and are not opened.
    """
    results = task.plan.results
    hashes = {name: known.get(name) or files.sha256_of(path) for name, path in files.list_files(staging).files.items()}
    if lost := sorted(known.keys() - hashes.keys()):
        raise UserError(f"{results.name}: {some(lost)} vanished from {staging} after it was verified. Run again.")
    files.write_text(staging / SUMS, sums := sums_text(hashes))
    hashes[SUMS] = files.sha256_of(staging / SUMS)
    for name in hashes:
        files.make_read_only(staging / name)
    files.flush(staging / name for name in hashes if name not in flushed)
    files.flush(Path(folder) for folder, _, _ in os.walk(staging, topdown=False))

    sealed, good = home / release_id(sums.encode()), staging
    to_mend = sealed_folders(home) if mend_all else []
    if not os.path.lexists(sealed):
        files.move(staging, sealed, hashes)
        files.flush([home, home.parent])
        good = sealed
    elif sealed.is_dir() and not sealed.is_symlink():
        to_mend = list(dict.fromkeys([sealed, *to_mend]))
        if not files.has_hash(sealed / SUMS, hashes[SUMS]):
            restore(results, sealed, SUMS, good / SUMS)
    intact = {sha256: good / name for name, sha256 in hashes.items()}
    for folder in to_mend:
        for stray in set_strays_aside(results, folder):
            task.say(f"{results.name}: a file that was not part of a release is now at {stray}")
        if mended := mend(results, folder, intact):
            task.say(f"{results.name}: repaired {some(mended)} in release {folder.name}")
    if good != sealed:
        _refuse_linked_damage(sealed, hashes)
    return sealed, {name: files.state_of(sealed / name, sha256=sha256) for name, sha256 in hashes.items()}


def _refuse_linked_damage(sealed: Path, hashes: dict[str, str]) -> None:
    """Raises if a file behind a link differs. Such a file is never repaired, as it may be the user's own."""
    behind = [name for name in hashes if sealed.is_symlink() or files.is_behind_link(sealed, name)]
    wrong = [name for name in behind if not files.has_hash(sealed / name, hashes[name])]
    if wrong := wrong + list_sealed(sealed, hashes)[1]:
        raise UserError(
            f"{sealed} differs from what was sealed in {some(wrong)}, which lies behind a link and was left as it is. "
            "Remove the link, and run again."
        )


def point_at(sealed: Path, link: Path) -> None:
    """Replaces the link, and the JSON file beside it."""
    with files.replacing(link) as new:
        new.symlink_to(sealed.relative_to(link.parent))
    files.write_json(link.with_name(f"{link.name}.json"), pointer_to(sealed), durable=True)
