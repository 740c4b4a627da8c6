"""Gives a proved folder its hashes and its permanent place. Releases and exports both end here."""

from pathlib import Path

from episeal.checks.seal import release_id, sums_text
from episeal.model.findings import UserError, some
from episeal.model.record import FileState
from episeal.release.mending import mend, set_strays_aside
from episeal.storage import files
from episeal.storage.plan import Plan
from episeal.storage.results import SUMS, sealed_folders
from episeal.storage.run_state import say


def seal_into(
    plan: Plan, staging: Path, home: Path, known: dict[str, str], *, mend_all: bool
) -> tuple[Path, dict[str, FileState]]:
    """`known` has the hashes that need not be taken again. If the same folder was sealed before, it is mended."""
    hashes = {name: known.get(name) or files.sha256_of(path) for name, path in files.list_files(staging).files.items()}
    if lost := sorted(known.keys() - hashes.keys()):
        raise UserError(f"{plan.dataset.name}: {some(lost)} vanished from {staging} after its proof. Run again.")
    files.write_text(staging / SUMS, sums := sums_text(hashes))
    hashes[SUMS] = files.sha256_of(staging / SUMS)
    sealed, good = home / release_id(sums), staging
    to_mend = sealed_folders(home) if mend_all else []
    if not sealed.exists():
        files.move(staging, sealed, hashes)
        good = sealed
    else:
        to_mend = list(dict.fromkeys([sealed, *to_mend]))
        if not files.has_hash(sealed / SUMS, hashes[SUMS]):
            files.share(good / SUMS, sealed / SUMS, home)
    intact = {sha256: good / name for name, sha256 in hashes.items()}
    for folder in to_mend:
        for stray in set_strays_aside(plan.results, folder):
            say(plan, f"{plan.dataset.name}: a file that was not part of a release is now at {stray}")
        if mended := mend(folder, intact):
            say(plan, f"{plan.dataset.name}: mended {some(mended)} in release {folder.name}")
    return sealed, {name: files.state_of(sealed / name, sha256=sha256) for name, sha256 in hashes.items()}
