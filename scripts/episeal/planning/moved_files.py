"""Finds the files that the recipe names, as in `exclude: [episode_3]`, and that have since been renumbered."""

from collections.abc import Iterator
from pathlib import Path

from episeal.formats.fingerprints import digest_of_ends
from episeal.storage.decisions import FileBinding
from episeal.storage.plan import Plan
from episeal.storage.state import load_state


def _checksum(path: str) -> str | None:
    """An excluded file is never opened as a recording, so it is known by its first and last bytes."""
    return digest_of_ends(Path(path)).hex() if Path(path).is_file() else None


def bind_files(plan: Plan) -> list[FileBinding]:
    found = ((named, _checksum(named.path)) for named in plan.named_files if named.path)
    return [
        FileBinding(key=named.key, says=named.says, record=named.record, checksum=checksum)
        for named, checksum in found
        if checksum
    ]


def moved_files(
    plan: Plan, identities: dict[str, str], before: list[FileBinding], now: list[FileBinding]
) -> Iterator[tuple[FileBinding, str]]:
    """Yield each binding that the recipe has not moved with its file, and the record that the file is now."""
    named = {(named.says, named.record) for named in plan.named_files}
    changed = [binding for binding in before if binding not in now]
    if not changed:
        return
    # A copy that was there before is not where the file has moved to.
    state = load_state(plan.results)
    released = state.identities if state else {}
    homes = {
        _checksum(entry.path): entry.id for entry in plan.entries if released.get(entry.id) != identities[entry.id]
    }
    homes |= {binding.checksum: binding.record for binding in now if binding not in before}
    moves = [(binding, homes[binding.checksum]) for binding in changed if binding.checksum in homes]
    destinations = {(binding.says, record) for binding, record in moves}
    for binding, record in moves:
        old, new = (binding.says, binding.record), (binding.says, record)
        if old in named and (new not in named or old not in destinations):
            yield binding, record
