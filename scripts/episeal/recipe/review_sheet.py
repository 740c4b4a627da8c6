"""The review sheet: a CSV of episode ids, each with a new task or a decision."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from episeal.model.findings import BadInputError, UserError
from episeal.model.names import composed, suggestion
from episeal.storage import files

ID, TASK_HEADINGS, DECISION_HEADINGS = "episode_id", ("new_task", "task"), ("decision", "keep")
DECISIONS = {"": True, "keep": True, "yes": True, "true": True, "drop": False, "no": False, "false": False}
EPISODE_ID = re.compile(r"(.+)#(\d{1,9})")
FORMULA_GUARD = re.compile(r"^'(?=\s*[=+@-])")
SEPARATORS = ",;\t"


class Decision(NamedTuple):
    task: str
    keep: bool


def _heading(cell: str) -> str:
    return "_".join(cell.lower().split())


def _rows(text: str, path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The headings, wherever they are, and the numbered rows below them."""
    for separator in SEPARATORS:
        try:
            rows = list(
                enumerate(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != "\t"), 1)
            )
        except csv.Error as error:
            raise UserError(f"{path} is not a table ({error}). Save it as CSV UTF-8.") from error
        for number, cells in rows:
            headings = list(map(_heading, cells))
            if ID in headings and {*TASK_HEADINGS, *DECISION_HEADINGS} & set(headings):
                return headings, rows[number:]
    raise UserError(f"{path} needs a row of headings: `{ID}`, and `new_task`, `decision` or both.")


def read_review(path: Path, records: set[str]) -> dict[str, dict[int, Decision]]:
    """By record, then by episode number."""
    try:
        headings, rows = _rows(files.read_text(path.parent, path.name), path)
    except BadInputError as bad:
        raise UserError(f"The review sheet {path}: {bad.message}. {bad.remedy or 'Correct `review`.'}") from bad
    for names in ((ID,), TASK_HEADINGS, DECISION_HEADINGS):
        if sum(map(headings.count, names)) > 1:
            raise UserError(f"{path} has several columns named {' or '.join(names)}. Keep one.")
    verdicts: dict[str, dict[int, Decision]] = {}
    as_typed = {composed(record): record for record in sorted(records)}
    for number, row in rows:
        cells = {
            heading: FORMULA_GUARD.sub("", cell.replace("\N{NO-BREAK SPACE}", " ").strip())
            for heading, cell in zip(headings, row, strict=False)
        }
        task, decision = (
            "".join(cells.get(name, "") for name in names) for names in (TASK_HEADINGS, DECISION_HEADINGS)
        )
        where = f"{path}, row {number}"
        if "".join(row[len(headings) :]).strip():
            raise UserError(f"{where} has more cells than there are headings. Put quotes round a task with a comma.")
        if not task and not decision:
            continue
        if decision.lower() not in DECISIONS:
            raise UserError(f"{where}: the decision is {decision!r}. Write keep or drop.")
        if not (episode := EPISODE_ID.fullmatch(cells.get(ID, ""))):
            raise UserError(
                f"{where}: {cells.get(ID, '')!r} is not an id from provenance/episodes.csv, such as monday#3."
            )
        record = episode[1] if episode[1] in records else as_typed.get(composed(episode[1]))
        if record is None:
            raise UserError(
                f"{where}: there is no record `{episode[1]}`; {suggestion(episode[1], sorted(records)[:50])}"
            )
        verdict = Decision(task, DECISIONS[decision.lower()])
        if verdicts.setdefault(record, {}).setdefault(int(episode[2]), verdict) != verdict:
            raise UserError(f"{where}: an earlier row says something else about {episode[0]}. Keep one of them.")
    return verdicts
