"""The review sheet: a CSV of episode ids, each with a new task or a decision."""

import csv
import difflib
import io
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from episeal.model import limits
from episeal.model.manifest import EPISODE_COLUMNS
from episeal.model.names import composed, suggestion
from episeal.recipe.mistakes import MISTAKES_SHOWN, Mistake, RecipeError

if TYPE_CHECKING:
    import pandas as pd

ID, TASK, DECISION = "episode_id", "new_task", "decision"
SYNONYMS = {"task": TASK, "keep": DECISION}
# What a heading of that column is close to, or holds, once it is reduced to its letters.
LOOKALIKES = {TASK: ("newtask", "task", "relabel"), DECISION: ("decision", "keep", "drop", "keepdrop", "keepordrop")}
DECISIONS = {"": None, "keep": True, "yes": True, "true": True, "drop": False, "no": False, "false": False}
EPISODE_ID = re.compile(r"(.+)#(\d{1,9})")
FORMULA_GUARD = re.compile(r"^'(?=\s*[=+@-])")
SEPARATORS = ",;\t"


class Decision(NamedTuple):
    """`keep` is None where the row only gives a task."""

    task: str
    keep: bool | None
    row: int


class ReviewSheet(NamedTuple):
    """`decisions` go by record, then by episode number."""

    decisions: dict[str, dict[int, Decision]]
    ignored_columns: list[str]


def _refuse(message: str) -> NoReturn:
    raise RecipeError([Mistake(None, message)])


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise RecipeError([Mistake(("review",), f"the review sheet {path} is absent. Correct `review`.")])
    if path.stat().st_size > limits.SHEET_BYTES.value:
        _refuse(f"The review sheet {path} has over {limits.SHEET_BYTES.value:,} bytes. Remove its other columns.")
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        _refuse(f"The review sheet {path} is not UTF-8 or UTF-16 text. Save the file as UTF-8.")


def _heading(cell: str) -> str:
    name = "_".join(cell.strip().strip('"').lower().split())
    return SYNONYMS.get(name, name)


def _read_table(path: Path) -> "pd.DataFrame":
    """The cells from the row of headings on, by row number. Only the `csv` module names the line of a bad quote."""
    import pandas as pd  # every cluster job imports this module, and none reads a sheet

    lines = io.StringIO(_read_text(path), newline=None).readlines()
    starts = (
        (number, separator)
        for number, line in enumerate(lines)
        for separator in SEPARATORS
        if separator in line and ID in map(_heading, line.split(separator))
    )
    first, separator = next(starts, None) or _refuse(
        f"{path} needs a row of headings: `{ID}`, and `{TASK}`, `{DECISION}` or both."
    )
    padding, swallowed_row = (
        rf'(?<!")" +(?={separator}|$)',
        re.compile(rf"\n([^ \n]*|.*{separator}.*)#\d+ *[{separator}\n]"),
    )
    unpadded = (re.sub(padding, '"', line) for line in lines[first:])
    reader = csv.reader(unpadded, delimiter=separator, skipinitialspace=separator != "\t", strict=True)
    rows: list[list[str]] = []
    line = first + 1
    try:
        for row in reader:
            if any(swallowed_row.search(f"{cell}\n" if separator in cell else cell) for cell in row):
                raise csv.Error("a cell holds the rows below it")
            if rows and "".join(row[len(rows[0]) :]).strip():
                cause = "has more cells than there are headings. Put quotes round a task with a comma."
                _refuse(f"{path}, row {first + len(rows) + 1} {cause}")
            rows.append(row[: len(rows[0])] if rows else row)
            line = first + reader.line_num + 1
    except csv.Error as error:
        _refuse(
            f"{path}, line {line}: a quote is not closed where its cell ends ({error}). "
            'Put quotes round the whole cell, and write a quote inside it as "".'
        )
    if len(rows) * len(rows[0]) > limits.SHEET_BYTES.value:
        _refuse(f"The review sheet {path} has over {limits.SHEET_BYTES.value:,} cells. Remove its other columns.")
    table = pd.DataFrame(rows, index=range(first + 1, first + 1 + len(rows)), dtype=object).fillna("")
    return table.map(lambda cell: FORMULA_GUARD.sub("", cell.replace("\N{NO-BREAK SPACE}", " ").strip()))


def _is_meant_as(wanted: str, heading: str, cells: set[str]) -> bool:
    letters, words = re.sub(r"\(.*\)|[^a-z]", "", heading), LOOKALIKES[wanted]
    is_jumbled = any(sorted(letters) == sorted(word) for word in words)
    holds_decisions = wanted == DECISION and "drop" in cells and cells <= DECISIONS.keys()
    return bool(
        words[0] in letters or is_jumbled or holds_decisions or difflib.get_close_matches(letters, words, 1, 0.8)
    )


def _check_headings(path: Path, table: "pd.DataFrame") -> list[str]:
    """Returns the columns that are ignored."""
    typed, where = list(table.iloc[0]), f"{path}, row {table.index[0]}"
    headings, mistakes, ignored = list(map(_heading, typed)), [], []
    for name in (ID, TASK, DECISION):
        if headings.count(name) > 1:
            mistakes.append(f"{where} has several columns named {name}, or a synonym of it. Keep one.")
    for column, heading in enumerate(headings):
        cells, label = set(table[column].iloc[1:].str.lower()), typed[column] or f"column {column + 1}"
        if heading not in (ID, TASK, DECISION) and (heading or any(cells)):
            ignored.append(label)
            for wanted in (TASK, DECISION):
                if wanted not in headings and heading not in EPISODE_COLUMNS and _is_meant_as(wanted, heading, cells):
                    mistakes.append(f"{where}: `{label}` would be ignored. Did you mean `{wanted}`? If not, rename it.")
    if not mistakes and TASK not in headings and DECISION not in headings:
        mistakes.append(f"{path} needs a row of headings: `{ID}`, and `{TASK}`, `{DECISION}` or both.")
    if mistakes:
        raise RecipeError(Mistake(None, message) for message in mistakes)
    return ignored


def read_review(path: Path, records: set[str]) -> ReviewSheet:
    table = _read_table(path)
    sheet, mistakes = ReviewSheet({}, _check_headings(path, table)), []
    table = table.iloc[1:].set_axis(list(map(_heading, table.iloc[0])), axis="columns")
    table = table.loc[:, ~table.columns.duplicated()].reindex(columns=[ID, TASK, DECISION], fill_value="")
    as_typed = {composed(record): record for record in sorted(records)}
    for row, name, task, word in table[(table[TASK] != "") | (table[DECISION] != "")].itertuples():
        episode, problem = EPISODE_ID.fullmatch(name), None
        if word.lower() not in DECISIONS:
            problem = f"the decision is {word!r}. Write keep or drop."
        elif episode is None:
            problem = f"{name!r} is not an id from provenance/episodes.csv, such as monday#3."
        elif (record := episode[1] if episode[1] in records else as_typed.get(composed(episode[1]))) is None:
            problem = f"there is no record `{episode[1]}`; {suggestion(episode[1], as_typed)}"
        else:
            decision = Decision(task, DECISIONS[word.lower()], row)
            earlier = sheet.decisions.setdefault(record, {}).setdefault(int(episode[2]), decision)
            if (earlier.task, earlier.keep is False) != (task, decision.keep is False):
                problem = f"an earlier row says something else about {name}. Keep one of them."
        if problem:
            mistakes.append(Mistake(None, f"{path}, row {row}: {problem}"))
        if len(mistakes) > MISTAKES_SHOWN:
            break
    if mistakes:
        raise RecipeError(mistakes)
    return sheet
