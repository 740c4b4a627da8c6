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


def _described(chosen: dict[str, Path]) -> list[str]:
    records = {record_id: load_record(path) for record_id, path in chosen.items()}
    return [record.described if record else f"{record_id}, which is damaged" for record_id, record in records.items()]


def discard_records(results: Results, patterns: list[str], *, dry_run: bool = False) -> list[str]:
    """Remove the records, and return a line on each. Their stored files stay until the next `prune`."""
    if dry_run:
        return _described(_chosen(results, patterns))
    with closing(locks.claim(results, "discard")):
        lines = _described(chosen := _chosen(results, patterns))
        if state := load_state(results):
            for record_id in chosen.keys() & state.records.keys():
                state.records[record_id].identity = ""
                state.records[record_id].ships = False
            save_state(results, state)
        for path in chosen.values():
            files.remove_with_empty_folders(path, keep=(results.records, results.work))
    return lines
