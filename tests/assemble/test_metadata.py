"""A source's metadata is carried or named, and a release that cannot be trained on says so."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from episeal.assemble import merge
from episeal.checks.quality import Quality
from episeal.formats.lerobot.reader import open_recording
from episeal.formats.reading import Reading
from episeal.model.episode import Episode
from episeal.model.findings import Findings
from episeal.model.layout import Layout
from episeal.model.manifest import Fingerprint
from episeal.recipe.source import Source
from episeal.transforms.segments import follow_rows
from project import codes, faults
from raw_files import write_aloha
from recordings import (
    DATA,
    EPISODES,
    JOINTS,
    STATE,
    TOP,
    WRIST,
    read_episodes,
    read_items,
    write_lines,
    write_recording,
)
from remedies import paste, refusal, warnings

SARM = {
    "dense_subtask_names": ["reach", "grasp", "lift"],
    "dense_subtask_start_frames": [0, 3, 9],
    "dense_subtask_end_frames": [2, 8, 11],
    "dense_subtask_start_times": [0, 0.1, 0.3],
    "dense_subtask_end_times": [0.1, 0.3, 0.4],
}
GROOT = {"sub_tasks": [{"start": 0, "end": 3, "text": "reach"}, {"start": 3, "end": 12, "text": "grasp"}]}
EVERY_COLUMN = [{"path": "raw/*", "carry": "*"}]


def write_annotated(name, cells, version="v3.0", source=1):
    root = write_recording(f"raw/{name}", version=version, source=source, lengths=(12, 12), cameras=())
    if version == "v3.0":
        pq.write_table(
            pa.Table.from_pylist([row | cells for row in pq.read_table(root / EPISODES).to_pylist()]), root / EPISODES
        )
    else:
        write_lines(root / "meta/episodes.jsonl", [line | cells for line in lines_of(root)])


def lines_of(root):
    return list(map(json.loads, (root / "meta/episodes.jsonl").read_text().splitlines()))


def cells_of(release, episode, keys):
    return pq.read_table(release.root / EPISODES).select(list(keys)).to_pylist()[episode]


def test_further_columns_reach_the_release_and_its_export(project):
    write_annotated("a", SARM)
    write_annotated("b", GROOT, "v2.1", source=2)

    release = project.build(exports=["lerobot-v2.1"])

    assert cells_of(release, 0, SARM | GROOT) == SARM | {"sub_tasks": None}
    assert cells_of(release, 3, GROOT) == GROOT
    exported = lines_of(project.export("lerobot-v2.1").root)
    assert exported[0].items() >= SARM.items()
    assert exported[3].keys() == {"episode_index", "tasks", "length", "sub_tasks"}
    assert exported[3]["sub_tasks"] == GROOT["sub_tasks"]


def test_their_frame_numbers_follow_a_trim(project):
    write_annotated("a", SARM | GROOT | {"grasp_frame": 5, "operator": 7})
    project.build(trim={"start": 4 / 30, "end": 1 / 30})
    release = paste(project, refusal(project, sources=EVERY_COLUMN), "accept")
    assert cells_of(release, 1, SARM | GROOT) == {
        "dense_subtask_names": ["grasp", "lift"],
        "dense_subtask_start_frames": [0, 5],
        "dense_subtask_end_frames": [4, 6],
        "dense_subtask_start_times": [0, pytest.approx(5 / 30, abs=1e-6)],
        "dense_subtask_end_times": [pytest.approx(5 / 30, abs=1e-6), pytest.approx(7 / 30, abs=1e-6)],
        "sub_tasks": [{"start": 0, "end": 7, "text": "grasp"}],
    }
    (warning,) = warnings(release, "episodes.column")
    assert "`grasp_frame`" in warning["message"]


def test_seconds_are_not_taken_for_frames_and_bare_lists_stay_in_step(project):
    bare = {"start_frames": [0, 3], "end_frames": [2, 11], "names": ["a", "b"]}
    write_annotated("a", bare | {"phases": [{"start": 0.0, "end": 1.0}], "digest": b"\xff", "place": [0.1, 0.2]})
    release = project.build(sources=EVERY_COLUMN, trim={"start": 4 / 30}, accept=["episodes.stale_column"])
    assert cells_of(release, 0, ["names", "phases", "digest", "place"]) == {
        "place": [0.1, 0.2],
        "names": ["b"],
        "phases": [{"start": 0, "end": 1}],
        "digest": "ff",
    }
    assert {one["message"].split("`")[1] for one in warnings(release, "episodes.column")} >= {"phases", "place"}


@given(st.lists(st.integers(0, 11), min_size=1).map(sorted))
def test_each_kept_row_stays_in_its_subtask(kept):
    source = Episode(0, pa.table({"x": range(12)}), metadata=SARM | GROOT)
    edited = Episode(0, source.rows.take(kept), kept_rows=np.array(kept), metadata=source.metadata)
    followed = follow_rows(source, edited, 30, Findings()).metadata

    def subtasks(metadata, row):
        lists = (metadata[f"dense_subtask_{key}"] for key in ("names", "start_frames", "end_frames"))
        of_sarm = [name for name, start, end in zip(*lists, strict=True) if start <= row <= end]
        return of_sarm, [one["text"] for one in metadata["sub_tasks"] if one["start"] <= row < one["end"]]

    assert [subtasks(followed, row) for row in range(len(kept))] == [subtasks(source.metadata, row) for row in kept]


def test_columns_that_cannot_be_carried_as_they_are_are_named(project):
    write_annotated("a", {"rig": 3, "task_index": 0, "empty": {}}, "v2.1")
    write_annotated("b", {"rig": "left"}, "v2.1", source=2)
    release = project.build(sources=EVERY_COLUMN)
    assert pq.read_table(release.root / EPISODES)["rig"].to_pylist() == ["3", "3", '"left"', '"left"']
    assert len(warnings(release, "episodes.column")) == 3


def test_a_column_that_is_written_wrongly_is_caught(project, monkeypatch):
    write_annotated("a", {"operator": 7})
    entries = merge._entries
    monkeypatch.setattr(merge, "_entries", lambda order: (one.drop_columns("operator") for one in entries(order)))
    assert "`operator` does not match the records" in refusal(project, sources=EVERY_COLUMN)


@pytest.mark.parametrize("name", ["quality_index", "verdict"])
def test_a_column_that_may_number_tasks_is_named(project, name):
    extra = {name: np.full(4, 1), "coarse_task_index": np.zeros(4, int), "counter": np.arange(4) + 5}
    root = write_recording("raw/a", version="v2.1", lengths=[4], cameras=(), extra=extra)
    write_lines(
        root / "meta/tasks.jsonl", [{"task_index": i, "task": text} for i, text in enumerate(["pick the cube", "good"])]
    )

    said = refusal(project, sources=[{"path": "raw/a", "task_columns": ["coarse_task_index"]}])
    assert pq.read_table(paste(project, said, "accept").root / DATA)[name].to_pylist() == [1] * 4
    del project.dataset["accept"]
    release = paste(project, said, "task_columns")

    assert f"`{name}`" in said
    assert (
        pq.read_table(release.root / "meta/tasks.parquet")["task"][read_items(release.root)[0][name]].as_py() == "good"
    )
    assert not warnings(release, "tasks.column")


@pytest.mark.parametrize("are_tasks", [True, False])
def test_a_build_stops_until_task_columns_says(project, are_tasks):
    for name, verdict in (("a", "good"), ("b", "bad")):
        extra = {"quality_index": np.full(4, 1), "next.done": np.arange(4) // 3}
        root = write_recording(f"raw/{name}", source=len(verdict), version="v2.1", lengths=[4], cameras=(), extra=extra)
        texts = ["pick the cube", verdict]
        write_lines(root / "meta/tasks.jsonl", [{"task_index": i, "task": text} for i, text in enumerate(texts)])

    said = refusal(project, sources=[{"path": "raw/*"}], on_error="skip")
    release = paste(project, said if are_tasks else said.partition("If not")[2], "task_columns")

    assert "next.done" not in said
    numbers = pq.read_table(release.root / DATA)["quality_index"].to_pylist()[::4]
    tasks = pq.read_table(release.root / "meta/tasks.parquet")["task"].to_pylist()
    assert [tasks[number] for number in numbers] == ["good", "bad"] if are_tasks else numbers == [1, 1]


def test_such_a_column_is_named_before_any_episode_is_read(project):
    root = write_recording("raw/a", version="v2.1", lengths=[4], cameras=(), extra={"verdict": np.full(4, 1)})
    write_lines(
        root / "meta/tasks.jsonl", [{"task_index": i, "task": text} for i, text in enumerate(["pick the cube", "good"])]
    )
    open_recording(Reading(root, Source(path="raw/a"), findings := Findings()))
    assert [one.code for one in findings if "`verdict`" in one.message] == ["tasks.column"]


def with_names(names):
    root = write_recording("raw/a", cameras=())
    info = json.loads((root / "meta/info.json").read_text())
    info["features"][STATE]["names"] = names
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


@pytest.mark.parametrize(
    ("names", "flat"),
    [
        ({"motors": JOINTS}, JOINTS),
        ([JOINTS], JOINTS),
        ({"left": ["a", "b"], "right": ["a", "b", "c"]}, ["left.a", "left.b", "right.a", "right.b", "right.c"]),
    ],
)
def test_channel_names_are_made_flat(project, names, flat):
    with_names(names)
    assert project.build().info["features"][STATE]["names"] == flat


def test_too_few_names_are_named_and_left_out(project):
    assert "feature.names" in codes(with_names(JOINTS[:4]), "warning")
    release = project.build()
    (warning,) = warnings(release, "feature.names")
    assert "4 names for 5 channels" in warning["message"]
    assert release.info["features"][STATE]["names"] is None
    assert len(paste(project, warning["remedy"], "derive").info["features"][STATE]["names"]) == 5


@pytest.mark.parametrize("offset", [0, 1])
def test_relative_statistics_are_recognised(project, offset):
    root = write_recording("raw/a", cameras=())
    pairs = zip(read_episodes(root, "action"), read_episodes(root, STATE), strict=True)
    values = np.vstack([a[t : t + 10] - s[t, :3] * [1, 1, 0] for a, s in pairs for t in range(len(a) - 9)]) + offset
    relative = {key: getattr(values, key)(axis=0).tolist() for key in ("min", "max", "mean", "std")}
    stored = json.loads((root / "meta/stats.json").read_text())
    (root / "meta/stats.json").write_text(json.dumps(stored | {"action": relative | {"count": [len(values)]}}))

    assert faults(root) == ({"stats.wrong"} if offset else set())
    release = project.build()
    assert ["chunks of 10" in one["message"] for one in warnings(release, "stats.relative")] == [True] * (not offset)
    assert release.json("meta/stats.json")["action"]["mean"] == pytest.approx(stored["action"]["mean"])


@pytest.mark.parametrize("other", ["state", "arm.joints"])
def test_a_missing_state_is_named_with_a_line_that_makes_it(project, other):
    write_recording("raw/a", cameras=())
    (warning,) = warnings(project.build(sources=[{"path": "raw/a", "rename": {STATE: other}}]), "train.missing_feature")
    release = paste(project, warning["remedy"], "rename" if other == "state" else "derive")
    assert release.info["features"][STATE]["names"] == JOINTS
    assert not warnings(release, "train.missing_feature")


def test_a_camera_that_is_no_observation_is_named(project):
    write_recording("raw/a", lengths=[4], cameras=["wrist_image"])
    release = paste(project, warnings(project.build(), "train.camera_name")[0]["remedy"], "rename")
    assert "observation.images.wrist_image" in release.info["features"]


def test_a_base_action_outside_the_action_is_named(project):
    write_aloha("raw/a.hdf5")
    release = project.build(sources=[{"path": "raw/*", "fps": 50, "task": "fold"}], drop_features=[TOP, WRIST])
    release = paste(project, warnings(release, "train.base_action")[0]["remedy"], "derive")
    assert release.info["features"]["action"]["shape"] == [6]
    assert not warnings(release, "train.base_action")


@pytest.mark.parametrize("largest", [2**63 - 1, 2**63])
def test_integers_that_torch_cannot_hold_are_named(project, largest):
    write_recording("raw/a", lengths=[2], cameras=(), extra={"serial": np.array([0, largest], np.uint64)})
    assert bool(warnings(project.build(), "train.uint64")) == (largest == 2**63)


@pytest.mark.parametrize(("seconds", "expected"), [(1500, "A build cuts"), (2100, "`tolerance_s=0.001`")])
def test_a_very_long_episode_names_the_tolerance(seconds, expected):
    findings = Findings()
    Quality(Layout(fps=30, features={}), findings).add(0, 30 * seconds, ["wait"], Fingerprint(rows=""), {"a.mp4": 0})
    (finding,) = findings
    assert expected in finding.remedy


def test_floats_may_number_tasks_if_they_are_whole(project):
    extra = {"prompt_index": np.float32([1, 1, 0, 0]), "task_progress": np.float32([0, 1, 0, 0.5])}
    for source, tasks in ((1, ("pick", "place")), (2, ("open", "close"))):
        write_recording(
            f"raw/{source}", version="v2.1", source=source, lengths=(2, 2), tasks=tasks, cameras=(), extra=extra
        )
    said = refusal(project, sources=[{"path": "raw/*"}])
    assert "task_progress" not in said
    release = paste(project, said, "task_columns")
    assert [rows.ravel()[0] for rows in read_episodes(release.root, "prompt_index")] == [1, 0, 3, 2]
