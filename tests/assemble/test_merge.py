import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import damage
from episeal.formats.lerobot import writer
from episeal.model.findings import UserError
from project import snapshot
from recordings import DATA, JOINTS, STATE, TOP, WRIST, assert_stamps_agree, read_items, write_recording, write_tasks


@pytest.mark.parametrize(("storage", "cameras"), [("video", (TOP, WRIST)), ("image", (TOP,)), ("video", ())])
def test_every_version_merges_and_rows_keep_their_pictures_and_tasks(project, storage, cameras):
    tasks = {1: ("lift", "drop"), 2: ("drop", "wave"), 3: ("würfel heben", "lift")}
    for source, version in enumerate(["v3.0", "v2.1", "v2.0"], 1):
        write_recording(
            f"raw/{source}", version=version, source=source, tasks=tasks[source], storage=storage, cameras=cameras
        )

    release = project.build()

    assert assert_stamps_agree(release.root, cameras) == [(s, e) for s in (1, 2, 3) for e in range(4)]
    items = read_items(release.root)
    assert [item["index"] for item in items] == list(range(141))
    assert all(item["task"] == tasks[item[STATE][0]][int(item[STATE][1]) % 2] for item in items)
    assert [release.info[f"total_{what}"] for what in ("episodes", "frames", "tasks")] == [12, 141, 4]
    assert release.codes("repair") == set()


def test_values_of_every_type_and_shape_arrive_bit_for_bit(project):
    random = np.random.default_rng(0)
    extra = {
        "tiny": np.resize(np.array([-0.0, 1e-45, 3.4e38], np.float32), 47),
        "double": random.random((47, 2)),
        "half": random.random((47, 2)).astype(np.float16),
        "huge": np.full(47, 2**63 - 1) - np.arange(47),
        "bytes": random.integers(0, 255, (47, 4), np.uint8),
        "flags": random.random((47, 3)) > 0.5,
        "poses": random.random((47, 2, 4, 4), np.float32),
        "one_by_one": random.random((47, 1, 1), np.float32),
        "note": np.array([f"naïve {i}" for i in range(47)]),
    }
    write_recording("raw/a", cameras=(), extra=extra)

    table = pq.read_table(project.build().root / DATA)

    for name, values in extra.items():
        assert np.array(table[name].to_pylist(), values.dtype).tobytes() == values.tobytes(), name


def test_video_files_pass_unchanged_and_mixed_codecs_warn(project):
    sources = [write_recording("raw/a"), write_recording("raw/b", source=2, codec="libsvtav1", version="v2.1")]

    release = project.build()

    def hashes(root):
        return [sha256 for name, (sha256, _) in sorted(snapshot(root).items()) if name.endswith(".mp4")]

    assert hashes(release.root) == hashes(sources[0]) + hashes(sources[1])
    assert "h264 in a; av1 in b" in next(
        f["message"] for f in release.findings("warning") if f["code"] == "video.codecs"
    )
    assert release.validation["videos"][TOP]["codecs"] == ["av1", "h264"]
    assert release.validation["videos"][TOP]["all_source_hashes_match"]


def test_a_copied_recording_gets_files_of_its_own_and_a_warning(project):
    shutil.copytree(write_recording("raw/a"), "raw/b")
    release = project.build()
    assert len(assert_stamps_agree(release.root)) == 8
    assert [f["episode"] for f in release.findings("warning") if f["code"] == "quality.duplicate"] == [4, 5, 6, 7]


def test_data_files_roll_over_between_episodes(project, monkeypatch):
    monkeypatch.setattr(writer, "DATA_FILE_MIB", 0.002)
    write_recording("raw/a", lengths=[10] * 7)
    release = project.build()
    assert release.validation["data_shards"] == 3
    assert len(assert_stamps_agree(release.root)) == 7


@pytest.mark.parametrize(
    ("odd", "edit", "expected"),
    [
        ({"fps": 10}, None, "fps: 30 in a, b; 10 in odd"),
        ({"size": (32, 64)}, None, f"image size of `{TOP}`: 64x64x3 in a, b; 64x32x3 in odd"),
        ({"cameras": (TOP, WRIST)}, None, f"`{WRIST}`: absent in a, b; present in odd"),
        ({"storage": "image"}, None, f"type of `{TOP}`: video in a, b; image in odd"),
        ({"extra": {"action": np.ones((47, 4), np.float32)}}, None, "shape of `action`: [3] in a, b; [4] in odd"),
        ({"extra": {"action": np.ones((47, 3))}}, None, "type of `action`: float32 in a, b; float64 in odd"),
        ({}, {"names": JOINTS[::-1]}, '["gripper", "elbow", "frame", "episode", "source"] in odd'),
    ],
)
def test_sources_that_differ_are_refused_with_the_difference(project, odd, edit, expected):
    write_recording("raw/a")
    write_recording("raw/b", source=2)
    damage.set_feature(write_recording("raw/odd", source=3, **odd), STATE, **(edit or {}))
    with pytest.raises(UserError) as refusal:
        project.build(on_error="skip")
    assert expected in str(refusal.value)


def test_spellings_are_not_differences_and_feature_keys_are_kept(project):
    a, b = write_recording("raw/a"), write_recording("raw/b", source=2)
    damage.set_feature(a, TOP, info={"video.is_depth_map": False, "video.crf": 30})
    damage.set_feature(a, STATE, fps=30, unit="rad")
    damage.set_feature(a, "action", names=["actions"], unit="rad")
    damage.set_info(b, fps=30.0)
    damage.set_feature(b, TOP, shape=[3, 64, 64], names=["channel", "height", "width"], video_info={"video.fps": 30.0})
    damage.set_feature(b, STATE, names={"motors": JOINTS})
    damage.set_feature(b, "action", unit="radians")

    release = project.build()

    features = release.info["features"]
    assert features[STATE] == {"dtype": "float32", "shape": [5], "names": JOINTS, "fps": 30, "unit": "rad"}
    assert "unit" not in features["action"]
    assert "video.crf" not in features[TOP]["info"]
    disagreements = [f["message"] for f in release.findings("warning") if f["code"] == "source.disagrees"]
    assert disagreements == ["`unit` of `action` differs between a and b"]


def test_modality_is_kept_only_where_sources_agree(project):
    modality = {"state": {"arm": {"start": 3, "end": 5}}, "video": {"top": {"original_key": TOP}}}
    for source in (1, 2):
        (write_recording(f"raw/{source}", source=source) / "meta/modality.json").write_text(json.dumps(modality))
    assert project.build().json("meta/modality.json") == modality
    assert project.build(drop_features=[TOP]).json("meta/modality.json")["video"] == {}

    (project.root / "raw/2/meta/modality.json").write_text(json.dumps({"state": {"arm": {"start": 0, "end": 9}}}))
    release = project.build()
    assert not (release.root / "meta/modality.json").exists()
    assert {"source.disagrees", "info.modality"} <= release.codes("warning")


def test_wall_clock_times_go_onto_the_grid_and_are_kept(project):
    def slow(table):
        return damage.replace_column(table, "timestamp", pa.array(table["timestamp"].to_numpy() * np.float32(1.1)))

    source = write_recording("raw/a", version="v2.1")
    damage.change_table(source, slow)

    release = project.build()

    rows = pq.read_table(release.root / DATA)
    assert np.array_equal(rows["timestamp"], (rows["frame_index"].to_numpy() / 30).astype(np.float32))
    measured = pq.read_table(release.root / "provenance/measured_times.parquet")
    assert measured["timestamp"].to_pylist() == pq.read_table(source / "data/chunk-000")["timestamp"].to_pylist()
    assert release.validation["max_timestamp_drift_s"] == pytest.approx(13 / 300, abs=1e-6)
    assert [f["episode"] for f in release.findings("warning") if f["code"] == "time.drift"] == [0, 1, 3]
    with pytest.raises(UserError, match=r"episode 3.*max_drift is 0.04 s"):
        project.build(max_drift=0.04)


def test_annotations_and_subtasks_are_renumbered_by_their_text(project):
    which = np.arange(47) % 2
    for source, tasks, subtasks in [
        (1, ("lift", "drop"), ["reach", "grasp"]),
        (2, ("wave", "lift"), ["open", "reach"]),
    ]:
        extra = {"annotation.human.goal": which, "subtask_index": which - (np.arange(47) == 0), "goal_id": which}
        root = write_recording(f"raw/{source}", source=source, tasks=tasks, cameras=(), extra=extra)
        write_tasks(root / "meta/subtasks.parquet", subtasks, word="subtask")

    def texts(release, column, table):
        known = pq.read_table(release.root / f"meta/{table}s.parquet")[table].to_pylist()
        return [
            known[number] if number >= 0 else None for number in pq.read_table(release.root / DATA)[column].to_pylist()
        ]

    with pytest.raises(UserError, match=r"`task_columns: \[annotation.human.goal\]`"):
        project.build()
    release = project.build(
        sources=[{"path": "raw/*", "task_columns": ["annotation.human.goal"]}], accept=["tasks.column"]
    )
    assert texts(release, "annotation.human.goal", "task")[45:50] == ["drop", "lift", "wave", "lift", "wave"]
    assert texts(release, "subtask_index", "subtask")[45:50] == ["grasp", "reach", None, "reach", "open"]
    assert pq.read_table(release.root / DATA)["goal_id"].to_pylist() == [*which, *which]

    release = project.build(sources=[{"path": "raw/*", "task_columns": ["goal_id"]}])
    assert texts(release, "goal_id", "task")[45:50] == ["drop", "lift", "wave", "lift", "wave"]


def test_a_feature_to_drop_that_no_source_has_gets_a_suggestion(project):
    write_recording("raw/a")
    with pytest.raises(UserError, match=f"did you mean `{TOP}`"):
        project.build(drop_features=["observation.image.top"])


def test_the_name_of_a_single_channel_counts(project):
    for source, name in enumerate(["gripper", "elbow"]):
        damage.set_feature(
            write_recording(f"raw/{name}", source=source, cameras=(), extra={"x": np.ones(47)}), "x", names=[name]
        )
    with pytest.raises(UserError, match="channel name of `x`"):
        project.build()


def test_a_folder_of_recordings_given_as_one_is_told_its_glob(project):
    write_recording("raw/a", cameras=())
    with pytest.raises(UserError, match=r"end the source's path with `/\*`"):
        project.build(sources=["raw"])


def test_sources_of_two_robots_are_not_told_to_drop_their_actions(project):
    write_recording("raw/a", cameras=())
    write_recording("raw/b", cameras=(), source=2, extra={"action": np.zeros((47, 9), np.float32)})
    with pytest.raises(UserError, match=r"pad\(action, 9\)") as refusal:
        project.build()
    assert "drop_features" not in str(refusal.value)
