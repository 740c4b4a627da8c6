"""Removes older releases, and work files that nothing uses. It removes only what episeal made."""

from pathlib import Path

from episeal.checks.seal import sealed_hashes
from episeal.model.findings import some
from episeal.planning.pruning import plan_pruning
from episeal.release.mending import set_aside
from episeal.storage import files
from episeal.storage.results import SUMS
from episeal.storage.run_state import Task


def prune(task: Task) -> None:
    results, pruning = task.plan.results, plan_pruning(task.plan)
    told = pruning.described(is_done=True)
    for release in pruning.older:
        _remove_release(task, release)
    for path in pruning.unused:
        files.remove_with_empty_folders(path, keep=(results.records, results.work, results.logs))
    task.say(*(f"{results.name}: {text}" for text in told))


def _remove_release(task: Task, release: Path) -> None:
    results, sealed = task.plan.results, sealed_hashes(release)
    listing = files.list_files(release, follows=lambda _name: False)

    def is_ours(name: str, path: Path) -> bool:
        """Whether episeal wrote this file. Sealed files are read-only, so only a writable one can be the user's."""
        is_writable = path.stat().st_mode & 0o222
        return name == SUMS or (name in sealed and (not is_writable or files.has_hash(path, sealed[name])))

    strays = [name for name, path in listing.files.items() if not is_ours(name, path)] + listing.litter + listing.links
    if moved := [str(set_aside(results, release, name)) for name in strays]:
        task.say(f"{results.name}: what was not part of release {release.name} is now at {some(moved)}")
    # Rename it first, so that no reader ever sees a partly deleted release.
    files.remove(release.rename(files.partial_in(release.parent)))
