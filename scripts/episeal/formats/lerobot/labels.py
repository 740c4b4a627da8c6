"""The tables of tasks and subtasks, and the columns that index them."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from episeal.formats.lerobot import paths
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings, MissingSettingError
from episeal.model.layout import TASK_COLUMN, Feature
from episeal.model.names import suggestion
from episeal.model.recipe_lines import as_yaml, recipe_line
from episeal.storage import files, parquet

SUBTASK_COLUMN = "subtask_index"
NO_LABEL = -1
LABEL_NAME = re.compile(r"index|idx|(\b|_)id$|task|label|instruction|lang|annot|skill", re.IGNORECASE)
SIGNAL_NAME = re.compile(r"^(next|action|observation)\b|done|success|terminal|reward|grip|^is_", re.IGNORECASE)


class LabelTable(NamedTuple):
    """A table of texts. `in_order` is false if a lookup by row and a lookup by index give different texts."""

    file: str
    texts: dict[int, str]
    in_order: bool


def read_label_table(root: Path, table: str, is_v2: bool, findings: Findings) -> LabelTable:
    """Reads `tasks` or `subtasks` in the version's own form, or else in the other version's."""
    own, other = paths.LABELS_V3.format(table=table), f"meta/{table}.jsonl"
    if is_v2:
        own, other = other, own
    name = other if not (root / own).is_file() and (root / other).is_file() else own
    if name != own:
        findings.add(Code.TASKS_LAYOUT, f"the file is absent; {name} has the {table}", file=own)
    word = table.removesuffix("s")
    pairs = (
        _pairs_of_json(root, name, word) if name.endswith(".jsonl") else _pairs_of_parquet(root, name, word, findings)
    )

    texts: dict[int, str] = {}
    for number, text in pairs:
        if not isinstance(number, int) or not isinstance(text, str):
            raise BadInputError(Code.TASKS_INVALID, f"{number!r} and {text!r:.60} are not a number and a text", name)
        if texts.setdefault(number, text) != text:
            raise BadInputError(Code.TASKS_INVALID, f"{word} {number} is both {texts[number]!r} and {text!r}", name)
    in_order = is_v2 or [number for number, _ in pairs] == list(range(len(pairs)))
    if not in_order:
        findings.add(Code.TASKS_LAYOUT, f"row i does not hold {word} number i", file=name)
    return LabelTable(name, texts, in_order)


def _pairs_of_json(root: Path, name: str, word: str) -> list[tuple[Any, Any]]:
    lines = files.read_json_lines(root, name)
    return [(line.get(f"{word}_index"), line.get(word)) if isinstance(line, dict) else (None, line) for line in lines]


def _pandas_index(table: pa.Table) -> list[Any]:
    try:
        return list(table.schema.pandas_metadata["index_columns"])
    except (ValueError, TypeError, KeyError):
        return []


def _pairs_of_parquet(root: Path, name: str, word: str, findings: Findings) -> list[tuple[Any, Any]]:
    table = parquet.RowFile(root / name, name).read()
    columns = {column: table[column].to_pylist() for column in table.column_names}
    textual = [column for column, cells in columns.items() if all(isinstance(cell, str) for cell in cells)]
    index = _pandas_index(table)
    named = [column for column in (*index, word, "__index_level_0__") if column in textual]
    if not named and len(textual) != 1:
        raise BadInputError(Code.TASKS_INVALID, f"no single column of {table.column_names} holds the texts", name)
    text_column = (named or textual)[0]
    if index != [text_column] or f"{word}_index" not in columns:
        findings.add(Code.TASKS_LAYOUT, f"the texts are not a pandas index beside `{word}_index`", file=name)
    return list(zip(columns.get(f"{word}_index", range(len(table))), columns[text_column], strict=True))


def write_label_table(root: Path, table: str, texts: list[str]) -> None:
    word = table.removesuffix("s")
    columns = [(f"{word}_index", "int64", "int64"), (word, "unicode", "object")]
    # lerobot takes a task's text from the index that pandas makes of this.
    as_pandas = {
        "index_columns": [word],
        "column_indexes": [],
        "columns": [
            {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
            for name, kind, dtype in columns
        ],
    }
    content = {f"{word}_index": pa.array(range(len(texts)), pa.int64()), word: pa.array(texts, pa.string())}
    path = root / paths.LABELS_V3.format(table=table)
    parquet.write_table(path, pa.table(content, metadata={"pandas": json.dumps(as_pandas)}))


def label_columns(features: dict[str, Feature], chosen: list[str] | None, annotated: set[str]) -> dict[str, str]:
    """Maps each column that holds text indices to the name of its table."""
    numbers = _integer_columns(features)
    if chosen is None:
        chosen = [name for name in numbers if name.startswith("annotation.") or name in annotated]
    for name in chosen:
        if name not in (*numbers, *_float_columns(features), TASK_COLUMN):
            hint = suggestion(name, [TASK_COLUMN, *numbers])
            raise BadInputError(
                Code.SOURCE_SETTING, f"`task_columns` has `{name}`, which is not an integer column: {hint}"
            )
    subtasks = {SUBTASK_COLUMN: "subtasks"} if SUBTASK_COLUMN in numbers else {}
    return {TASK_COLUMN: "tasks"} | subtasks | dict.fromkeys(chosen, "tasks")


def _integer_columns(features: dict[str, Feature]) -> list[str]:
    return [name for name, feature in features.items() if "int" in feature.dtype and feature.size == 1]


def _float_columns(features: dict[str, Feature]) -> list[str]:
    return [name for name, feature in features.items() if "float" in feature.dtype and feature.size == 1]


def possible_label_columns(features: dict[str, Feature]) -> list[str]:
    """Floats are mostly measurements, so they count only under a label's name."""
    floats = [name for name in _float_columns(features) if LABEL_NAME.search(name) and not SIGNAL_NAME.search(name)]
    return [*_integer_columns(features), *floats]


def may_number_tasks(name: str, values: set[int], table: LabelTable, unused: set[int], *, is_ruled_out: bool) -> bool:
    """Returns whether a column of whole numbers may hold task indices, given a sample of its `values`.

    A vague name does not count if `task_columns` is set and omits the column.
    """
    if SIGNAL_NAME.search(name) and not LABEL_NAME.search(name):
        return False
    has_fitting_name = name.endswith("_index") or (LABEL_NAME.search(name) and not is_ruled_out)
    return TASK_COLUMN in name or bool(
        values - {NO_LABEL} <= table.texts.keys() and (has_fitting_name or values & unused)
    )


def report_possible_labels(suspects: list[str], labels: dict[str, str], findings: Findings, *, is_stated: bool) -> None:
    """A build renumbers the tasks, so it stops until `task_columns` `is_stated`. Omitting a suspect is a doubt."""
    known = [name for name, kind in labels.items() if kind == "tasks" and name != TASK_COLUMN]
    remedy = (
        f"If these columns index the task table, set the source's {recipe_line('task_columns', [*known, *suspects])}."
    )
    if suspects and findings.repairing and not is_stated:
        cause = f"{', '.join(f'`{name}`' for name in suspects)} may hold numbers of the task table"
        denial = recipe_line("accept", [Code.TASKS_COLUMN.id]) + " and " if known else ""
        remedy += f" If not, set {denial}the source's {recipe_line('task_columns', known)}."
        raise MissingSettingError(cause, {"task_columns": as_yaml([*known, *suspects])}, remedy)
    for name in suspects:
        findings.add(Code.TASKS_COLUMN, f"`{name}` is kept as plain numbers", file=paths.INFO, remedy=remedy)
