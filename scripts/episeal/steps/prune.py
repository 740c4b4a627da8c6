"""Removes older releases, and work files that nothing uses. It removes only what episeal made."""

import re
from pathlib import Path

from episeal.checks.seal import sealed_hashes
from episeal.model.findings import UserError, some
from episeal.model.record import Record
from episeal.planning.cleanup import older_releases, pruning_in_words
from episeal.release.mending import set_aside
from episeal.storage import files
from episeal.storage.cache import Cache
from episeal.storage.plan import Plan, load_record, load_state
from episeal.storage.results import RUN_ID, SUMS, Results
from episeal.storage.run_state import Task

STORED_NAME = re.compile(r"[0-9a-f]{64}")
STEP_LOG = re.compile(
    r"(convert|check_video|join_parts|gate|merge_files|merge|stats|write_manifests|seal|publish|export|publish_export)(-.+)?\.log"
)


def prune(task: Task) -> None:
    plan, results, state = task.plan, task.plan.results, load_state(task.plan.results)
    before, older = _disk_use(results), older_releases(results)
    records = {path: record for folder in (results.records, results.drafts) for path, record in _records_in(folder)}
    for entry in plan.entries:
        if entry.is_absent and results.record(entry.id) not in records:
            raise UserError(f"{results.name}: the archived record {entry.id} is damaged, so nothing was removed.")
    for release in older:
        _remove_release(task, release)

    wanted = {entry.id for entry in plan.entries} | set(state.records if state else ())
    if only_copies := _only_copies(plan, list(records.values()), wanted):
        remedy = "To free them, delete their files under records/."
        task.say(f"{results.name}: kept {some(only_copies)}, whose sources are gone. {remedy}")
    wanted.update(only_copies)
    used = {file.sha256 for record in records.values() if record.id in wanted for file in record.files.values()}
    unused = [path for path, record in records.items() if record.id not in wanted]
    keys = {part.key for record in records.values() if record.id in wanted for part in record.parts}
    keys.update(state.cached if state else ())
    cache = Cache(results, plan.run)
    for path in files.own_files(results.cache):
        # A part of a record that a stopped run left unfinished is kept, as a draft is.
        if path.stem in keys or _is_newer(path, results.state):
            used.update(file.sha256 for file in cache.listed(path.stem).values())
        elif STORED_NAME.fullmatch(path.stem):
            unused.append(path)
    unused += [
        path for path in files.own_files(results.store) if STORED_NAME.fullmatch(path.name) and path.name not in used
    ]
    unused += [path for path in files.own_files(results.logs) if _is_our_log(path.relative_to(results.logs))]
    for path in unused:
        files.remove_with_empty_folders(path, keep=(results.records, results.work, results.logs))
    freed = (before - _disk_use(results)) / 1e6
    task.say(f"{results.name}: removed {pruning_in_words(older)}\n  {freed:,.1f} MB were freed.")


def _is_newer(path: Path, state: Path) -> bool:
    return not state.exists() or path.lstat().st_mtime_ns > state.stat().st_mtime_ns


def _records_in(folder: Path) -> list[tuple[Path, Record]]:
    """Those that lie under their own id. A copy under another name is the user's."""
    loaded = (
        (path, load_record(path)) for path in files.own_files(folder) if path.suffix == ".json" and path.is_file()
    )
    return [(path, record) for path, record in loaded if record and path == folder / f"{record.id}.json"]


def _remove_release(task: Task, release: Path) -> None:
    results, sealed = task.plan.results, sealed_hashes(release)
    listing = files.list_files(release, follows=lambda _name: False)

    def is_ours(name: str, path: Path) -> bool:
        """What we seal is read-only, so only a writable file can be a user's replacement."""
        is_writable = path.stat().st_mode & 0o222
        return name == SUMS or (name in sealed and (not is_writable or files.has_hash(path, sealed[name])))

    strays = [name for name, path in listing.files.items() if not is_ours(name, path)] + listing.litter + listing.links
    if moved := [str(set_aside(results, release, name)) for name in strays]:
        task.say(f"{results.name}: what was not part of release {release.name} is now at {some(moved)}")
    # First out of sight, so that no release is ever seen in part.
    files.remove(release.rename(files.partial_in(release.parent)))


def _only_copies(plan: Plan, records: list[Record], wanted: set[str]) -> list[str]:
    """Where sources are archived, a record outside the recipe may be all that is left of one."""
    if not any(source.archived for source in plan.dataset.sources):
        return []
    return sorted({one.id for one in records if one.id not in wanted and one.payload and not Path(one.source).exists()})


def _is_our_log(path: Path) -> bool:
    is_in_a_run = len(path.parts) == 1 or (len(path.parts) == 2 and RUN_ID.fullmatch(path.parts[0]))
    return bool(is_in_a_run and STEP_LOG.fullmatch(path.name)) or (path.parts[0] == "record" and path.suffix == ".log")


def _disk_use(results: Results) -> int:
    """Hard links count once."""
    statuses = (path.lstat() for folder in (results.root, results.work) for path in files.own_files(folder))
    return sum({(status.st_dev, status.st_ino): status.st_size for status in statuses}.values())
