"""The short cuts for short columns give what Arrow's own functions give."""

import pyarrow as pa
import pytest

from episeal.formats.lerobot import rows
from episeal.formats.lerobot.episode_table import Listed
from episeal.formats.lerobot.labels import LabelTable
from episeal.model.columns import distinct_texts, flattened, unnest
from episeal.model.findings import Findings


@pytest.mark.parametrize("kind", [pa.list_(pa.int8()), pa.large_list(pa.int8()), pa.list_(pa.int8(), 2)])
def test_any_slice_of_lists_is_flattened(kind):
    lists = pa.array([[1, 2], [3, 4], [5, 6], None, [7, 8]], kind)
    for start in range(5):
        for stop in range(start, 6):
            assert flattened(lists[start:stop]).equals(lists[start:stop].flatten())


def test_rows_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="unequal length"):
        unnest(pa.array([[1, 2], [3], [4, 5, 6]]))


@pytest.mark.parametrize("texts", [[], ["a"], ["", ""], ["a", "a", "b"], ["b", "a", "a"], ["a", None], [None, None]])
def test_each_text_is_listed_once(texts):
    column = pa.chunked_array([texts[:1], texts[1:]], pa.string())
    assert distinct_texts(column) == list(dict.fromkeys(texts))


def test_an_episodes_tasks_are_not_each_compared_with_all():
    comparisons = []

    class Task(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return str.__eq__(self, other)

    listed, used = ([Task(f"task {number}") for number in range(count)] for count in (201, 200))
    findings = Findings()
    rows.check_listed_tasks(Listed(0, "table", {"tasks": listed}), used, [], LabelTable("tasks", {}, True), findings)
    assert [finding.message for finding in findings] == ["the episode lists 'task 200', which none of its rows has"]
    assert len(comparisons) <= 2 * len(listed)
