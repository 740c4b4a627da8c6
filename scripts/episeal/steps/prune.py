"""Removes older releases, and work files that nothing uses."""

from pathlib import Path

from episeal.model.findings import some
from episeal.planning.cleanup import older_releases, pruning_in_words
from episeal.storage import files
from episeal.storage.plan import Plan, load_record, load_state
from episeal.storage.run_state import say


def prune(plan: Plan) -> None:
    results, state = plan.results, load_state(plan.results)
    before = _disk_use(results.root)
    older = older_releases(results)
    for release in older:
        # First out of sight, so that no release is ever seen in part.
        files.remove(release.rename(files.partial_in(release.parent)))

    wanted = {entry.id for entry in plan.entries} | set(state.records if state else ())
    if only_copies := _only_copies(plan, wanted):
        remedy = "To free them, delete their files under records/."
        say(plan, f"{results.name}: kept {some(only_copies)}, whose sources are gone. {remedy}")
    wanted.update(only_copies)
    keep = {place(record_id) for record_id in wanted for place in (results.record, results.draft)}
    for record in map(load_record, list(keep)):
        keep |= {results.stored(file.sha256) for file in record.files.values()} if record else set()
    for folder in (results.records, results.drafts, results.store):
        _remove_all_but(folder, keep)
    files.remove(results.logs)
    freed = (before - _disk_use(results.root)) / 1e6
    say(plan, f"{results.name}: removed {pruning_in_words(older)}\n  {freed:,.1f} MB were freed.")


def _only_copies(plan: Plan, wanted: set[str]) -> list[str]:
    """Where sources are archived, a record outside the recipe may be all that is left of one."""
    if not any(source.archived for source in plan.dataset.sources):
        return []
    records = filter(None, map(load_record, sorted(plan.results.records.rglob("*.json"))))
    return [
        record.id
        for record in records
        if record.id not in wanted and record.payload and not Path(record.source).exists()
    ]


def _remove_all_but(folder: Path, keep: set[Path]) -> None:
    for path in sorted(folder.rglob("*"), reverse=True):
        if not path.is_dir():
            if path not in keep:
                path.unlink()
        elif not any(path.iterdir()):
            path.rmdir()


def _disk_use(folder: Path) -> int:
    """Hard links count once."""
    return sum({(status := path.lstat()).st_ino: status.st_size for path in folder.rglob("*")}.values())
