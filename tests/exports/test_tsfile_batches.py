import pyarrow as pa
import pytest

import damage
from episeal.exports import tsfile_table
from episeal.exports.tsfile_columns import episode_digests, spans_of
from episeal.model.findings import UserError
from project import faults
from recordings import write_recording


def test_an_episodes_digest_does_not_depend_on_its_neighbours():
    table = pa.table({"time": [0, 1, 0, 1], "level": [1, None, 3, 4], "note": list("abcd")})
    assert episode_digests(table, spans_of([2, 2]))[1:] == episode_digests(table[2:], spans_of([2]))


def test_a_null_is_not_taken_for_nan():
    null, nan = (pa.table({"level": [1.0, value]}) for value in (None, float("nan")))
    assert episode_digests(null, spans_of([2])) != episode_digests(nan, spans_of([2]))


def build(project, monkeypatch):
    """Twelve episodes, so that the order of the tags is not the release's, in several batches."""
    monkeypatch.setattr(tsfile_table, "BATCH_ROWS", 25)
    for source in range(3):
        write_recording(f"raw/{source}", source=source, cameras=())
    project.build(exports="tsfile")


def test_episodes_in_several_batches_are_proved(project, monkeypatch):
    build(project, monkeypatch)
    assert len(project.export("tsfile").manifest["episodes"]) == 12
    assert faults(project.export("tsfile").root) == set()


@pytest.mark.parametrize(
    ("column", "change", "expected"),
    [
        ("time", lambda value: value + 1, "`timestamp` is not the release's"),
        ("action_1", lambda value: value + 1, "`action` is not the release's"),
        ("task_index", lambda _: "7", "`task_index` is not the release's"),
        ("episode_index", lambda _: "99", "an episode '99' that the release lacks"),
    ],
)
def test_one_wrong_value_in_the_last_row_is_found(project, monkeypatch, column, change, expected):
    as_table = tsfile_table.as_table

    def spoiled(rows, flattened):
        table = as_table(rows, flattened)
        values = table[column].to_pylist()
        if rows["episode_index"][-1].as_py() == 11:
            values[-1] = change(values[-1])
        return table.set_column(table.column_names.index(column), column, pa.array(values, table[column].type))

    monkeypatch.setattr(tsfile_table, "as_table", spoiled)
    with pytest.raises(UserError, match=expected):
        build(project, monkeypatch)


def test_damaged_rows_of_the_release_are_not_exported(project):
    write_recording("raw/a", cameras=())
    damage.flip_bit(next(project.build().root.glob("data/*/*.parquet")))
    with pytest.raises(UserError, match=r"the release's file is damaged"):
        project.build(exports="tsfile")


def test_episodes_are_found_across_data_files(project, monkeypatch):
    monkeypatch.setattr("episeal.assemble.data_packing.DATA_FILE_EPISODES", 5)
    for source in range(3):
        write_recording(f"raw/{source}", source=source, cameras=())
    release = project.build(exports="tsfile")
    assert len(list(release.root.glob("data/*/*.parquet"))) > 1
    assert faults(project.export("tsfile").root) == set()
