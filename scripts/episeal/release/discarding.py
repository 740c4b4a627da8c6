"""`episeal discard`: the one way to remove a record that may be the last copy of its episodes."""

from contextlib import closing
from pathlib import Path

from episeal.model.findings import UserError
from episeal.model.names import matches_record, suggestion
from episeal.storage import files, locks
from episeal.storage.plan import load_record
from episeal.storage.results import Results, records_under
from episeal.storage.state import load_state, save_state


def _chosen(results: Results, patterns: list[str]) -> dict[str, Path]:
    """Return the files of the records that the ids or globs match. A draft counts only if it has no record."""
    stored = records_under(results.drafts) | records_under(results.records)
    chosen: dict[str, Path] = {}
    for pattern in patterns:
        matches = [pattern] if pattern in stored else [name for name in stored if matches_record(pattern, name)]
        if not matches:
            raise UserError(f"{results.name} has no record `{pattern}`: {suggestion(pattern, stored)}")
        chosen |= {name: stored[name] for name in matches}
    return chosen


def _described(record_id: str, path: Path) -> str:
    record = load_record(path)
    return record.described if record else f"{record_id}, which is damaged"


def preview_discarding(results: Results, patterns: list[str]) -> list[str]:
    return [_described(record_id, path) for record_id, path in _chosen(results, patterns).items()]


def discard_records(results: Results, patterns: list[str]) -> list[str]:
    """Remove the records, and return a line on each. Their stored files stay until the next `prune`."""
    with closing(locks.claim(results, "discard")):
        chosen, lines = _chosen(results, patterns), preview_discarding(results, patterns)
        if state := load_state(results):
            for record_id in chosen.keys() & state.records.keys():
                state.records[record_id].identity = ""
                state.records[record_id].ships = False
            save_state(results, state)
        for path in chosen.values():
            files.remove_with_empty_folders(path, keep=(results.records, results.work))
    return lines
