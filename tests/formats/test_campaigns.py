"""Simulator campaigns, against the values that the original converter gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import damage
import edits
from episeal.compile.compiler import compile_pipeline
from episeal.formats import open_recording
from episeal.formats.reading import Reading
from episeal.model.columns import to_numpy
from episeal.model.findings import Findings, UserError
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.video import proved
from project import faults
from recordings import STATE, read_items, read_video, write_video

pytestmark = pytest.mark.integration

FRONT, WRIST = "observation.images.front", "observation.images.wrist"
SUCCESSES = ["batch_a/ep_0000", "batch_a/ep_0002", "batch_b/ep_0000", "batch_b/ep_0001", "probe_c/ep_0000"]


def frame_number(picture):
    return sum(1 << bit for bit in range(8) if picture[8, 8 * bit + 4].mean() > 128)


@pytest.fixture
def campaign(project, data):
    """A copy that may be damaged."""
    shutil.copytree(data / "sim/osc_looks", "osc_looks", copy_function=shutil.copyfile)
    for folder in Path("osc_looks").rglob("*/"):
        folder.chmod(0o755)
    return Path("osc_looks/data")


def converted(path, source):
    read = open_recording(Reading(path, source, Findings(), may_pass_video=False))
    pipeline = compile_pipeline(read, source, Dataset(name="set", sources="."), Findings())
    return pipeline.edit(pipeline.name(next(read.episodes())))


def build(project, **source):
    return project.build(sources=[{"path": "osc_looks", "control_space": "joint_pos"} | source])


@pytest.mark.parametrize("name", ["osc_looks", "osc_idle", "joint60"])
def test_numbers_equal_the_expected_ones_bit_for_bit(data, name):
    expected = np.load(data / f"sim/expected_{name}.npz")
    cases = {key.rpartition("/")[0] for key in expected}
    assert len(cases) >= 12
    for case in cases:
        batch, episode, space, rate = case.split("/")
        for idle in {False, f"{case}/idle_keep" in expected}:
            keep = expected[f"{case}/idle_keep"] if idle else slice(None)
            source = Source(path=".", control_space=space, rate=rate, idle_filter=idle, include_failures=True)
            found = converted(data / "sim" / name / "data" / batch / episode, source)
            for feature, key in ((STATE, "state"), ("action", "action"), ("raw_command", "raw_command")):
                if (feature, space) != ("raw_command", "raw_cmd"):
                    assert to_numpy(found.rows[feature]).tobytes() == expected[f"{case}/{key}"][keep].tobytes(), case
            assert list(map(frame_number, found.videos[FRONT].read())) == expected[f"{case}/video_frame"][keep].tolist()
            assert found.notes.get("dropped_ticks") == (np.flatnonzero(~keep).tolist() if idle else None)


@pytest.mark.parametrize(
    ("bake", "source"),
    [
        ("w2", {"path": "osc_looks", "control_space": "joint_pos", "looks": "base"}),
        (
            "idle",
            {"path": "osc_idle", "control_space": "joint_vel", "rate": 5, "idle_filter": True, "robot_type": "myrobot"},
        ),
        ("target", {"path": "joint60", "rate": 15}),
    ],
)
def test_metadata_equals_the_originals(project, data, bake, source):
    expected = {
        name: json.loads((data / f"sim/expected_bakes/{bake}/{name}.json").read_text())
        for name in ("bake", "info", "modality")
    }

    release = project.build(sources=[source | {"path": str(data / "sim" / source["path"])}])

    ours, theirs = release.json("meta/bake.json"), expected["bake"]
    assert list(ours)[: len(theirs)] == list(theirs)
    assert sorted(ours["episodes"]) == sorted(theirs["episodes"])
    # The original's bake.json misses a robot type that was given for info.json.
    theirs["robot_type"] = expected["info"]["robot_type"]
    for key in theirs.keys() - {"episodes", "workers", "created", "video_encoder", "video_files"}:
        assert ours[key] == theirs[key], key
    annotation = {"annotation": {"human.task_description": {"original_key": "task_index"}}}
    assert release.json("meta/modality.json") == expected["modality"] | annotation
    for key in ("fps", "robot_type", "total_episodes", "total_frames", "total_tasks"):
        assert release.info[key] == expected["info"][key]

    def described(info):
        return [(name, f["dtype"], f["shape"], f["names"]) for name, f in info["features"].items()]

    assert described(release.info) == described(expected["info"])


@pytest.mark.parametrize(("rate", "made"), [(15, "passed"), (5, "encoded")])
def test_looks_come_one_after_another_under_the_same_cameras(project, campaign, rate, made):
    release = build(project, rate=rate)

    listed = [(row["look"], row["record"].removeprefix("osc_looks/")) for row in release.sheet if row["look"]]
    assert listed == [(look, episode) for look in ("base", "draw1", "draw2") for episode in SUCCESSES]
    assert [(row["status"], row["reason"]) for row in release.sheet[15:]] == [("filtered", "it did not succeed")]
    assert release.validation["videos"][FRONT]["shards_made"] == {made: 15}
    assert release.json("meta/bake.json")["looks"]["count"] == 3
    assert "quality.duplicate" not in release.codes("warning")
    for item in read_items(release.root):
        assert item["task"] == "put the peg in the box. Leave it there."
        assert frame_number(item[FRONT]) == frame_number(item[WRIST]) == item["frame_index"] * 15 // rate
        assert item[FRONT][20:28].mean() == pytest.approx(60 + 80 * (item["episode_index"] // 5), abs=12)
        assert (item[FRONT][40:].mean(axis=(0, 1)).argmax(), item[WRIST][40:].mean(axis=(0, 1)).argmax()) == (0, 2)


def test_a_stated_encoding_applies_to_renders_too(project, campaign):
    project.recipe(encoding={"codec": "hevc"})
    assert build(project, looks=["draw2"], batches=["probe_c"]).validation["videos"][FRONT]["codecs"] == ["hevc"]


def test_selection_by_batch_list_and_success(project, campaign):
    def chosen(**source):
        sheet = build(project, looks="base", **source).sheet
        assert len({row["record"] for row in sheet}) == 6
        return [row["record"].removeprefix("osc_looks/") for row in sheet if row["status"] == "included"]

    Path("osc_looks/set.json").write_text(json.dumps({"episodes": ["data/batch_b/ep_0001", "data/batch_a/ep_0000"]}))
    assert chosen(batches=["probe_c", "batch_b"]) == [SUCCESSES[4], *SUCCESSES[2:4]]
    assert chosen(episode_list="set.json") == [SUCCESSES[3], SUCCESSES[0]]
    assert chosen(episode_list=["batch_a/ep_0001"], include_failures=True) == ["batch_a/ep_0001"]


def test_a_broken_episode_that_is_filtered_out_does_no_harm(project, campaign):
    (campaign / "batch_a/ep_0001/traj.npz").write_text("broken")
    (campaign / "batch_b/ep_0000/meta.json").write_text("broken")
    shutil.rmtree(campaign / "batch_a/ep_0002/imgs")
    assert build(project, batches=["batch_a"]).info["total_episodes"] == 3


def test_the_idle_filter_takes_bodies_of_both_shapes(project, data):
    def dropped(scene):
        episode = shutil.copytree(
            data / "sim/osc_idle/data/batch_a/ep_0000", str(len(list(Path().iterdir()))), copy_function=shutil.copyfile
        )
        arrays = dict(np.load(f"{episode}/traj.npz"))
        np.savez(f"{episode}/traj.npz", **scene(arrays.pop("scene/parts")), **arrays)
        source = Source(path=".", control_space="joint_pos", idle_filter=True)
        return converted(Path(episode), source).notes["dropped_ticks"]

    stacked = dropped(lambda parts: {"scene/parts": parts})
    assert stacked == dropped(
        lambda parts: {"scene/a": parts[:, 0], "scene/b": parts[:, 1], "scene/held": parts[:, 0, :3] > 0}
    )
    assert set(stacked) < set(dropped(lambda _: {}))


def rename_fingers(campaign):
    for path in campaign.rglob("render_*.json"):
        path.write_text(path.read_text().replace("panda_finger_joint", "gripper_"))


def test_fingers_are_a_setting(project, campaign):
    franka = read_items(build(project, looks="base").root)
    rename_fingers(campaign)
    same = read_items(build(project, looks="base", fingers={"gripper_1": 0.04, "gripper_2": 0.04}).root)
    assert [item[STATE] for item in same] == [item[STATE] for item in franka]


def other_gains(campaign):
    with damage.editing_json(campaign / "batch_b/ep_0000/meta.json") as meta:
        meta["controller"]["leaves"][0]["cfg"]["kp_null"] = 99


def refilm(change):
    def harm(campaign):
        path = campaign / "batch_a/ep_0000/imgs/wrist.mp4"
        write_video(path, change(read_video(path)), fps=15)

    return harm


@pytest.mark.parametrize(
    ("harm", "source", "expected"),
    [
        (id, {"rate": 7.5}, "it must be one of 1, 3, 5, 15"),
        (id, {"control_space": None}, "joint_target needs `robot/joint_target`(.|\n)*control_space: joint_pos"),
        (id, {"looks": ["draw9"]}, "no look `draw9`"),
        (id, {"batches": ["batch_x"]}, "no batch `batch_x`"),
        (id, {"episode_list": ["batch_a/ep_0042"]}, "lacks batch_a/ep_0042"),
        (rename_fingers, {}, "fingers: {gripper_1: 0.04, gripper_2: 0.04}"),
        (other_gains, {}, r"controller.leaves\[0\].cfg.kp_null: 10.0 in .*; 99.0 in osc_looks/batch_b/ep_0000"),
        (refilm(lambda p: p[:-1]), {"rate": 5, "episode_list": SUCCESSES[:1], "looks": "base"}, "has 31 frames"),
        (refilm(lambda p: [*p, p[0]]), {"rate": 5, "episode_list": SUCCESSES[:1], "looks": "base"}, "has 33 frames"),
        (
            lambda campaign: damage.truncate(campaign / "batch_a/ep_0000/traj.npz"),
            {},
            "traj.npz: the archive of numbers cannot be read",
        ),
    ],
)
def test_refusals_come_before_any_encoding(project, campaign, monkeypatch, harm, source, expected):
    monkeypatch.delattr(proved, "encode")
    harm(campaign)
    with pytest.raises(UserError, match=expected):
        build(project, **source)


def test_control_dt_is_no_difference(project, campaign):
    with damage.editing_json(campaign / "batch_b/ep_0000/meta.json") as meta:
        del meta["controller"]["leaves"][0]["control_dt"]
    assert "source.controller" in build(project, looks="base").codes("warning")


def test_one_episode_is_regenerated_alone_and_a_vanished_one_is_missed(project, campaign):
    release = build(project, rate=5, looks="base")
    damage.flip_bit(next(release.root.rglob("file-001.mp4")))
    said = project.run("results/set/records/osc_looks/batch_a/ep_0002.json", "--force", "--cores", "1")
    assert "gave the same bytes as were sealed; repaired" in said
    assert faults(release.root) == set()
    shutil.rmtree(campaign / "batch_b")
    with pytest.raises(UserError, match="vanished:\n  osc_looks/batch_b/ep_0000"):
        project.plan()


def test_an_episode_that_loses_its_renders_does_not_shrink_the_release(project, campaign):
    build(project, looks="base")
    shutil.rmtree(campaign / "batch_a/ep_0000/imgs")
    with pytest.raises(UserError, match="ep_0000 has lost files"):
        build(project, looks="base")


def test_two_looks_that_name_one_video_each_get_their_own_frames(project):
    project.dataset |= edits.campaign()
    for path in Path("raw").rglob("render_top_draw1.json"):
        with damage.editing_json(path) as render:
            render["video"] = "top.mp4"
    release = project.build()
    assert len(list(release.root.rglob("*.mp4"))) == len(release.manifest["episodes"])
