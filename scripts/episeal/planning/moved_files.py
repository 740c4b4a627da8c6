"""Finds the files that the recipe names, as in `exclude: [episode_3]`, and that were since renumbered or replaced."""

from collections.abc import Iterator
from pathlib import Path

from episeal.formats.fingerprints import digest_of_ends
from episeal.planning.last_copies import is_source_on_disk
from episeal.storage.decisions import FileBinding
from episeal.storage.ledger import Ledger
from episeal.storage.plan import Plan, load_record
from episeal.storage.state import load_state


def _checksum(path: str) -> str | None:
    """An excluded file is never opened as a recording, so it is known by its first and last bytes."""
    return digest_of_ends(Path(path)).hex() if Path(path).is_file() else None


def bind_files(plan: Plan, before: list[FileBinding]) -> list[FileBinding]:
    """Return the checksum of each named file. One that is gone keeps its last, or has none if it was only built."""
    earlier, bindings = {(binding.says, binding.record): binding.checksum for binding in before}, []
    for key, says, record, path in plan.named_files:
        checksum = _checksum(path) if path else earlier.get((says, record))
        if checksum is None and not path and plan.results.record(record).exists():
            checksum = ""
        if checksum is not None:
            bindings.append(FileBinding(key=key, says=says, record=record, checksum=checksum, is_gone=not path))
    return bindings


def _is_another_take(plan: Plan, binding: FileBinding) -> bool:
    """Whether a changed file is another take. A file of several episodes may just have gained one."""
    record = load_record(plan.results.record(binding.record))
    if not binding.checksum:
        return record is None or not is_source_on_disk(record, Ledger(plan.results))
    return binding.key == "exclude" or record is None or len(record.episodes) == 1


def moved_files(
    plan: Plan, identities: dict[str, str], before: list[FileBinding], now: list[FileBinding]
) -> Iterator[tuple[FileBinding, str | None]]:
    """Yield each binding that the recipe has not moved with its file, and the record that the file is now, if any."""
    named = {(named.says, named.record) for named in plan.named_files}
    present = {(binding.says, binding.record): binding.checksum for binding in now if not binding.is_gone}

    def has_changed(binding: FileBinding) -> bool:
        checksum = present.get((binding.says, binding.record))
        return not binding.is_gone if checksum is None else checksum != binding.checksum

    changed = list(filter(has_changed, before))
    if not changed:
        return
    # A copy that was there before is not where the file has moved to.
    state = load_state(plan.results)
    released = state.identities if state else {}
    homes = {
        _checksum(entry.path): entry.id for entry in plan.entries if released.get(entry.id) != identities[entry.id]
    }
    homes |= {binding.checksum: binding.record for binding in now if binding not in before and not binding.is_gone}
    destinations = {(binding.says, homes.get(binding.checksum)) for binding in changed}
    for binding in changed:
        old, home = (binding.says, binding.record), homes.get(binding.checksum)
        if old not in named:
            continue
        is_left_behind = home is not None and (binding.says, home) not in named
        is_on_other_content = old in present and old not in destinations and (home or _is_another_take(plan, binding))
        if is_left_behind or is_on_other_content:
            yield binding, home
