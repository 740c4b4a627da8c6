"""Data files, their proof and their share of the statistics are cached by content."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import damage
from episeal.assemble import data_files, data_packing, merge, statistics
from episeal.formats.lerobot import writer
from episeal.model.findings import UserError
from episeal.statistics import exact, sorted_runs
from episeal.steps import merge as merge_step
from episeal.steps import stats as stats_step
from episeal.storage import parquet
from episeal.work.build import Build
from recordings import DATA, describe, write_recording

pytestmark = pytest.mark.integration


@pytest.fixture
def written(monkeypatch):
    """Makes data files of three episodes, and lists the numbers of those that are written."""
    monkeypatch.setattr(data_packing, "DATA_FILE_EPISODES", 3)
    numbers, original = [], merge.write_data_file
    monkeypatch.setattr(merge, "write_data_file", lambda *given: numbers.append(given[2].file) or original(*given))
    for source, name in enumerate("ab"):
        write_recording(f"raw/{name}", source=source, cameras=())
    return numbers


def test_appended_episodes_leave_the_earlier_files_alone_and_linked(project, written):
    first = project.build(splits={"train": 0.5, "val": 0.5})
    write_recording("raw/c", source=2, cameras=())

    second = project.build()

    assert written == [0, 1, 2, 2, 3]
    assert (second.root / DATA).samefile(first.root / DATA)
    assert "For 2 linked files of earlier builds" in project.said
    assert second.root.name == project.clean_release()
    rows = pq.read_table(second.root / "data")
    actions, in_training = np.array(rows["action"].to_pylist()), second.json("meta/splits/train.json")
    for name, chosen in (("stats", slice(None)), ("splits/train.stats", np.isin(rows["episode_index"], in_training))):
        for key, expected in describe(actions[chosen]).items():
            np.testing.assert_allclose(
                second.json(f"meta/{name}.json")["action"][key], expected, rtol=1e-13, err_msg=key
            )


def test_a_relabel_redoes_only_the_files_of_its_record(project, written):
    project.build()
    project.build(sources=[{"path": "raw/*", "per_record": {"b": {"relabel": {3: "pick the cube"}}}}])
    assert written == [0, 1, 2, 1, 2]


@pytest.mark.parametrize("step", ["merge", "stats", "write_manifests"])
def test_forcing_a_step_makes_every_file_again(project, written, step):
    assert project.build().root == project.build(forced=[step]).root
    assert written == [0, 1, 2] * 2


@pytest.mark.parametrize("name", [data_files.RUNS, data_files.SHARES, data_files.EPISODE_STATISTICS])
def test_a_damaged_share_of_the_statistics_is_made_again(project, written, name):
    project.build()
    key = json.loads((project.results / "work/state.json").read_text())["cached"][0]
    sha256 = json.loads((project.results / f"work/cache/{key}.json").read_text())["files"][name]["sha256"]
    damage.flip_bit(project.results / f"work/store/{sha256[:2]}/{sha256}")
    assert "1 cached file" in project.chore("audit")

    release = project.build(repo_id="lab/set")

    assert written == [0, 1, 2, 0]
    assert release.root.name == project.clean_release()


def spoiling(owner, name, spoil):
    def plant(monkeypatch):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: spoil(original(*given)))

    return plant


def with_column(name, change):
    def spoil(table):
        position = table.schema.get_field_index(name)
        return table if position < 0 else table.set_column(position, name, change(table[name]))

    return spoil


def backwards(column):
    return column[::-1]


def plus_one(column):
    return pa.array(column.to_numpy() + 1)


def unsorted_runs(monkeypatch):
    monkeypatch.setattr(data_files, "write_run", lambda file, ordered: sorted_runs.write_run(file, ordered[:, ::-1]))


def other_values_in_runs(monkeypatch):
    monkeypatch.setattr(data_files, "write_run", lambda file, ordered: sorted_runs.write_run(file, ordered * 2))


@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        (
            spoiling(writer, "numbered_rows", with_column("action", backwards)),
            "its rows are not those of source episode a#0",
        ),
        (spoiling(writer, "numbered_rows", with_column("task_index", backwards)), "its tasks are not those"),
        (spoiling(writer, "numbered_rows", with_column("index", plus_one)), "rows.index"),
        (spoiling(writer, "numbered_rows", with_column("timestamp", backwards)), "rows.index"),
        (spoiling(writer, "episode_entries", with_column("dataset_to_index", plus_one)), "the rows do not match"),
        (spoiling(writer, "episode_entries", with_column("data/file_index", plus_one)), "the rows do not match"),
        (spoiling(writer, "side_by_side", with_column("stats/action/q50", backwards)), "stats.wrong"),
        (spoiling(exact, "by_channel", lambda values: values[::-1].copy()), "stats.wrong"),
        (spoiling(exact, "describe_episodes", lambda found: found | {"std": found["std"] * 1.001}), "stats.wrong"),
        (spoiling(exact, "describe_episodes", lambda found: found | {"q10": found["q50"]}), "stats.wrong"),
        (spoiling(data_files, "pool_rows", lambda found: found | {"mean": found["mean"] + 1e-4}), "stats.wrong"),
        (spoiling(statistics, "pool", lambda found: found | {"std": found["std"] * 1.001}), "stats.wrong"),
        (spoiling(sorted_runs, "quantiles", lambda found: found[:, ::-1]), "stats.wrong"),
        (unsorted_runs, "stats.wrong"),
        (other_values_in_runs, "stats.wrong"),
    ],
)
def test_a_bug_in_the_merge_is_refused_and_leaves_nothing_wrong_in_the_cache(project, written, plant, expected):
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(UserError, match=expected):  # noqa: PT012
        plant(monkeypatch)
        project.build()
    assert not Path("results/set/releases").exists()
    assert project.build().root.name == project.clean_release()


def test_each_episode_has_a_row_group_and_only_tiny_ones_share(project):
    lengths = [200, 3, 4, 150, 160, *[20] * 40]
    write_recording("raw/a", lengths=lengths, cameras=(), per_file=50)

    file = pq.ParquetFile(project.build().root / DATA)

    groups = [file.read_row_group(group)["episode_index"].unique().to_pylist() for group in range(file.num_row_groups)]
    assert groups[:4] == [[0], [1, 2], [3], [4]]
    assert [episode for group in groups for episode in group] == list(range(len(lengths)))
    assert 1 < len(groups[4:]) < 5


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_within_a_data_file_change_no_byte_and_still_find_a_bug(project, written, monkeypatch, threads):
    alone = project.build().root
    monkeypatch.setattr(merge_step, "Build", lambda plan, _threads: Build(plan, threads))
    monkeypatch.setattr(stats_step, "Build", lambda plan, _threads: Build(plan, threads))
    assert project.build(forced=["merge"]).root == alone
    assert sorted(written) == [0, 0, 1, 1, 2, 2]

    unsorted_runs(monkeypatch)
    with pytest.raises(UserError, match=r"stats\.wrong"):
        project.build(forced=["merge"])


def test_a_large_row_group_is_read_in_pieces_with_the_same_rows(tmp_path, monkeypatch):
    table = pa.table({"number": range(50), "depth": np.arange(5000).reshape(50, 100).tolist()})
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=30)
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 2000)
    monkeypatch.setattr(parquet, "LARGE_GROUP_BYTES", 8000)
    file = parquet.RowFile(tmp_path / "rows.parquet", "rows")
    assert file.read().equals(table)
    assert file.read()["depth"].num_chunks > 2
    assert file.read(["depth"]).equals(table.select(["depth"]))
    assert file.slice(range(25, 40)).equals(table.slice(25, 15))
