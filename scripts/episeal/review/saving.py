"""Saves the page's edits to the review sheet, without losing what someone else has saved there."""

import codecs
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from episeal.model.findings import UserError
from episeal.model.manifest import LABEL
from episeal.model.source_fingerprint import checksum_in
from episeal.recipe.review_sheet import is_read, understand
from episeal.recipe.sheet_editing import Cells, cells_of, edited, plain_id, tidied
from episeal.recipe.sheet_file import COLUMNS, FINGERPRINT, ID, heading_of, parse_sheet, refuse
from episeal.storage import files
from episeal.storage.sheet import open_sheet

NEW_SHEET = codecs.BOM_UTF8 + ",".join(COLUMNS).encode() + b"\n"  # without the mark, Excel misreads accents
ATTEMPTS = 5


def create_sheet(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(NEW_SHEET)


def _require_unchanged(present: Cells, expected: Cells) -> None:
    for name, cells in expected.items():
        for heading, text in cells.items():
            if (now := present.get(plain_id(name), {}).get(heading, "")) != text:
                raise UserError(
                    f"`{heading}` of {name} has since been changed to {now!r} outside this page, and stays so."
                )


def _with_fingerprints(edits: Cells, present: Cells, fingerprints: Mapping[str, str]) -> Cells:
    """Tie each edited row to the episode that the page shows. A row that says nothing more is tied to none."""
    tied = {}
    for name, cells in edits.items():
        row, shown = dict(present.get(plain_id(name), {})), fingerprints.get(name, "")
        stated = row.pop(FINGERPRINT, "")
        if row and stated and shown and checksum_in(stated) != checksum_in(shown):
            raise UserError(
                f"The sheet's row for {name} is about another episode than this release has there. Run a build."
            )
        has_content = any((row | cells).values())
        tied[name] = cells | {FINGERPRINT: (shown or stated) if has_content else ""}
    return tied


def save(
    path: Path,
    edits: Cells,
    splits: Collection[str],
    is_resampled: bool = False,
    *,
    fingerprints: Mapping[str, str] | None = None,
    expected: Cells | None = None,
) -> tuple[Cells, Cells]:
    """Save edits, and return the cells' old and new values. It reads the file again, so edits made elsewhere are kept.

    `fingerprints` are those of the release's episodes. Nothing is saved unless the `expected` cells are in the sheet.
    """
    for heading in {heading for cells in edits.values() for heading in cells}:
        is_editable = is_read(heading) and heading not in (ID, FINGERPRINT)
        if not (is_editable and heading == heading_of(heading) and heading.isprintable()):
            refuse(f"{heading!r} is not a column of a review sheet. A label's name starts with `{LABEL}`.")
    edits = {name: {heading: tidied(heading, text) for heading, text in cells.items()} for name, cells in edits.items()}
    for _ in range(ATTEMPTS):
        file = open_sheet(path, is_resampled)
        before = cells_of(file)
        _require_unchanged(before, expected or {})
        new = edited(file, _with_fingerprints(edits, before, fingerprints or {}))
        understand(parse_sheet(new, path), None, splits)
        if replace_if_unchanged(path.resolve(), file.content, new):
            old = {name: {key: before.get(plain_id(name), {}).get(key, "") for key in edits[name]} for name in edits}
            return old, edits
    raise UserError(f"{path} keeps changing, so nothing was saved. Try again.")


def replace_if_unchanged(path: Path, old: bytes, new: bytes) -> bool:
    """Replace the file's content, unless it is no longer the old one."""
    partial = files.partial_in(path.parent)
    try:
        partial.write_bytes(new)
        shutil.copymode(path, partial)
        files.flush([partial])
        if is_unchanged := path.read_bytes() == old:
            partial.replace(path)
        return is_unchanged
    finally:
        partial.unlink(missing_ok=True)
