"""Opens a review sheet, whichever version of episeal it was made for."""

from collections.abc import Collection
from pathlib import Path

from episeal.recipe.review_sheet import ReviewSheet, understand
from episeal.recipe.sheet_file import SheetFile, parse_sheet, read_content
from episeal.storage.upgrade import upgraded_sheet


def open_sheet(path: Path, is_resampled: bool = False) -> SheetFile:
    return upgraded_sheet(parse_sheet(read_content(path), path), is_resampled)


def read_review(
    path: Path, records: Collection[str], splits: Collection[str] = (), is_resampled: bool = False
) -> ReviewSheet:
    return understand(open_sheet(path, is_resampled), records, splits)
