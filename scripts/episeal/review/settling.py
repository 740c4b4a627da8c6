"""`episeal follow` and `episeal confirm`: the two ways to settle decisions whose episodes have moved or changed."""

import hashlib
from contextlib import closing
from pathlib import Path

from episeal.model.findings import UserError
from episeal.model.manifest import episode_id
from episeal.model.names import matches_record, suggestion
from episeal.model.source_fingerprint import SOURCE_FINGERPRINT
from episeal.recipe.sheet_editing import with_rows_moved
from episeal.recipe.sheet_file import parse_sheet
from episeal.review.saving import replace_if_unchanged
from episeal.storage import locks
from episeal.storage.decisions import Bindings, load_bindings, save_bindings
from episeal.storage.results import Results

CHANGED_SINCE = "{} has changed since the build stopped, so nothing was done. Run the build again first."


def _sheet_of_the_stop(bindings: Bindings) -> bytes:
    content = Path(bindings.sheet).read_bytes()
    if hashlib.sha256(content).hexdigest() != bindings.sheet_sha256:
        raise UserError(CHANGED_SINCE.format(bindings.sheet))
    return content


def _rewrite_sheet(results: Results, bindings: Bindings, new: bytes) -> None:
    with locks.editing_sheet(results):
        if not replace_if_unchanged(Path(bindings.sheet).resolve(), _sheet_of_the_stop(bindings), new):
            raise UserError(CHANGED_SINCE.format(bindings.sheet))


def follow_episodes(results: Results) -> str:
    """Replace the sheet with its corrected copy, and return its path."""
    with closing(locks.claim(results, "follow")):
        bindings = load_bindings(results)
        if not (bindings.sheet and results.corrected_sheet.is_file()):
            raise UserError(f"No build of {results.name} has found rows whose episodes have moved.")
        _rewrite_sheet(results, bindings, results.corrected_sheet.read_bytes())
        results.corrected_sheet.unlink()
    return bindings.sheet


def _disputed_records(name: str, bindings: Bindings, patterns: list[str]) -> set[str]:
    disputed = [*(binding.record for binding in bindings.decisions if binding.found), *bindings.moved_files]
    chosen: set[str] = set()
    for pattern in patterns:
        if not (matches := {record for record in disputed if matches_record(pattern, record)}):
            hint = suggestion(pattern, dict.fromkeys(disputed))
            raise UserError(f"No build of {name} has stopped at a decision on `{pattern}`: {hint}")
        chosen |= matches
    return chosen


def confirm_numbers(results: Results, patterns: list[str]) -> list[str]:
    """Tie the disputed decisions on some records to what the last build found there. Return the records."""
    with closing(locks.claim(results, "confirm")):
        bindings = load_bindings(results)
        chosen = _disputed_records(results.name, bindings, patterns)
        cells: dict[str, tuple[str, str] | None] = {}
        for binding in bindings.decisions:
            if binding.found and binding.record in chosen:
                name = episode_id(binding.record, binding.number)
                if binding.has_cell and SOURCE_FINGERPRINT.fullmatch(binding.found.fingerprint):
                    cells[name] = name, binding.found.fingerprint
                binding.meant = binding.found
                binding.found = None
        if cells:
            new = with_rows_moved(parse_sheet(_sheet_of_the_stop(bindings), Path(bindings.sheet)), cells)
            _rewrite_sheet(results, bindings, new)
        bindings.files = [binding for binding in bindings.files if binding.record not in chosen]
        save_bindings(results, bindings)
    return sorted(chosen)
