"""The shipped layouts, on small files that are written as each recorder writes them."""

import json
import shutil
from pathlib import Path
from typing import get_args

import h5py
import numpy as np
import pytest
import yaml

from episeal.formats import format_of
from episeal.formats.arrays import HDF5
from episeal.formats.folders import layouts
from episeal.recipe.reading import LayoutName
from folders import state, write_images
from project import command
from recordings import STATE, png, read_episodes, read_items, read_stamp, stamped, write_video
from remedies import paste, refusal

pytestmark = pytest.mark.integration

ROWS, TASK = 6, "stack the cups"
IMAGES = "observation.images."


def write_json(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content))


def write_hdf5(path, arrays):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values


def pictures(episode, camera, rows=ROWS):
    return [stamped(0, episode, row, camera) for row in range(rows)]


def write_camera(path, episode, camera, fps, rows=ROWS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_video(Path(path), pictures(episode, camera, rows), fps=fps)


def jpegs(episode, camera, is_swapped):
    return [png(picture[..., ::-1] if is_swapped else picture, "JPEG") for picture in pictures(episode, camera)]


def unitree(episode, goal=TASK, cameras=2):
    folder = Path(f"raw/cups/episode_{episode:04}")
    for camera in range(cameras):
        write_images(folder / "colors", episode, [f"{row:06}_color_{camera}.jpg" for row in range(ROWS)], camera)

    def parts(row):
        values = {"left_arm": row[:2], "right_arm": row[2:4], "left_ee": [], "right_ee": row[4:], "body": []}
        return {part: {"qpos": own.tolist() if len(own) else [], "qvel": []} for part, own in values.items()}

    data = [
        {
            "idx": place,
            "colors": {f"color_{camera}": f"colors/{place:06}_color_{camera}.jpg" for camera in range(cameras)},
            "depths": {},
            "states": parts(row),
            "actions": parts(row + 1),
            "tactiles": None,
        }
        for place, row in enumerate(state(episode, ROWS))
    ]
    write_json(folder / "data.json", {"info": {"image": {"fps": 60}}, "text": {"goal": goal}, "data": data})
    return folder


def robotwin(episode):
    values = state(episode, ROWS)
    poses = {"left_endpose": values[:, :2], "left_gripper": values[:, 2], "right_endpose": values[:, 3:4]}
    arrays = {f"endpose/{name}": own for name, own in (poses | {"right_gripper": values[:, 4]}).items()}
    for camera, name in enumerate(("head", "left")):
        arrays[f"observation/{name}_camera/rgb"] = np.array(jpegs(episode, camera, is_swapped=True))
    write_hdf5(f"raw/cups/clean/data/episode{episode}.hdf5", arrays | {"joint_action/vector": values + 1})
    write_json(f"raw/cups/clean/instructions/episode{episode}.json", {"seen": [TASK, "pile them"], "unseen": ["no"]})


def agibot(episode):
    values, take = state(episode, ROWS), 648_640 + episode
    arrays = {"timestamp": 10**18 + np.arange(ROWS) * 33_333_333, "action/robot/velocity": np.zeros(0)}
    for group, own in (("state", values), ("action", values + 1)):
        arrays |= {f"{group}/joint/position": own[:, :3], f"{group}/effector/position": own[:, 3:]}
    write_hdf5(f"raw/proprio_stats/327/{take}/proprio_stats.h5", arrays | {"action/joint/index": [1, 2]})
    for camera, name in enumerate(("head", "hand_left")):
        write_camera(f"raw/observations/327/{take}/videos/{name}_color.mp4", episode, camera, fps=30)
    entries = [{"episode_id": 648_640 + number, "task_name": TASK if number else "another"} for number in range(11)]
    steps = [{"start_frame": 1, "end_frame": 3, "action_text": "Reach."}]
    entries[2]["label_info"] = {"action_config": [*steps, {"start_frame": 3, "end_frame": 5, "action_text": "Lift."}]}
    write_json("raw/task_info/task_327.json", entries)


def droid(episode):
    folder, values = Path(f"raw/IRIS/success/2023-07-07/Fri_Jul__7_09:42:{episode:02}_2023"), state(episode, ROWS)
    measured = {"joint_positions": values[:, :4], "gripper_position": values[:, 4], "cartesian_position": values}
    commanded = {"joint_position": values[:, :4], "gripper_position": values[:, 4]}
    commanded |= {"cartesian_position": values, "joint_velocity": values / 20 - 1}
    arrays = {f"observation/robot_state/{name}": own for name, own in measured.items()}
    arrays |= {f"action/{name}": own + 1 for name, own in commanded.items()}
    write_hdf5(folder / "trajectory.h5", arrays | {"observation/timestamp/skip_action": np.arange(ROWS) < 2})
    serials = {"wrist": f"9{episode}", "ext1": "22", "ext2": "33"}
    for camera, serial in enumerate(serials.values()):
        write_camera(folder / f"recordings/MP4/{serial}.mp4", episode, camera, fps=60, rows=ROWS - 1)
    roles = {f"{role}_cam_serial": serial for role, serial in serials.items()}
    write_json(folder / f"metadata_IRIS+7dfa+{episode}.json", roles | {"success": episode == 2, "current_task": TASK})


def robomind(episode, robot="h5_agilex_3rgb", split="train", is_bare=False):
    path, values = f"raw/{robot}/9_cups/success_episodes/{split}/{episode}/data/trajectory.hdf5", state(episode, ROWS)
    is_agilex = "agilex" in robot
    sides = {"_left": slice(3), "_right": slice(3, 5)} if is_agilex else {"": slice(5)}
    arms = {"puppet": values, "master": values + 1}
    write_hdf5(path, {f"{arm}/joint_position{side}": arms[arm][:, own] for arm in arms for side, own in sides.items()})
    with h5py.File(path, "a") as file:
        for camera, name in enumerate(("front", "left_wrist")):
            array = file.create_dataset(f"observations/rgb_images/camera_{name}", ROWS, h5py.vlen_dtype(np.uint8))
            for row, content in enumerate(pictures(episode, camera) if is_bare else jpegs(episode, camera, is_agilex)):
                array[row] = np.frombuffer(content, np.uint8)
    Path(f"raw/{robot}/RoboMIND_v1_2_instr.csv").write_text(
        f',task,instruction\n0,10_packplate,"pick up the plate,put it in the rack"\n1,9_cups,{TASK}\n'
    )


def pika(episode, task=TASK):
    folder = Path(f"raw/episode{episode}")
    stamps = [f"1714373556.{100_000 * row + 409:06}" for row in range(ROWS)]
    for camera, (name, suffix) in enumerate({"pikaGripperDepthCamera": "jpg", "left": "png"}.items()):
        write_images(folder / "camera/color" / name, episode, [f"{stamp}.{suffix}" for stamp in stamps], camera)
        write_json(folder / "camera/color" / name / "config.json", {"K": [1, 0, 0]})
    for stamp, row in zip(stamps, state(episode, ROWS), strict=True):
        for arm, own in (("puppet", row), ("master", row + 1)):
            for side, position in (("Left", own[:3]), ("Right", own[3:])):
                sample = {"position": position.tolist(), "velocity": [], "effort": []}
                write_json(folder / f"arm/jointState/{arm}{side}/{stamp}.json", sample)
        write_json(folder / f"gripper/encoder/pikaGripper/{stamp}.json", {"angle": row[3], "distance": row[4]})
    (folder / "arm/jointState/puppetLeft/sync.txt").write_text(f"{stamps[0]}.json\n")
    write_json(folder / "instructions.json", {"instructions": [task]})
    return folder


# The writer, the source, and the cameras in the order of their stamps.
RECORDERS = {
    "unitree": (unitree, {"path": "raw/cups/*", "fps": 30}, ["color_0", "color_1"]),
    "robotwin": (robotwin, {"path": "raw/*/clean", "fps": 15}, ["head", "left"]),
    "agibot": (agibot, {"path": "raw"}, ["head", "hand_left"]),
    "droid": (droid, {"path": "raw/*/success/*/*"}, ["wrist", "exterior_1", "exterior_2"]),
    "robomind": (robomind, {"path": "raw/h5_*", "fps": 30}, ["front", "left_wrist"]),
    "pika": (pika, {"path": "raw/*", "fps": 10}, ["gripper", "left"]),
}


def source(name, **keys):
    return [{key: value for key, value in (RECORDERS[name][1] | keys).items() if value is not None}]


def has_true_colours(release, camera):
    red, _, blue = read_items(release.root)[0][IMAGES + camera].mean(axis=(0, 1))
    return red > blue


def data_files(release):
    paths = [*release.root.glob("data/*/*"), *release.root.glob("videos/*/*/*"), release.root / "meta/info.json"]
    return {path.relative_to(release.root): path.read_bytes() for path in paths}


def test_the_recipe_knows_each_layout():
    assert list(layouts.known_layouts()) == list(get_args(LayoutName)) == sorted(RECORDERS)
    assert "The layouts are: agibot, droid" in command("layout", "aloha", status=2)


@pytest.mark.parametrize("name", RECORDERS)
def test_a_layout_is_recognised_and_its_printed_keys_give_the_same_data(project, name):
    write, _, cameras = RECORDERS[name]
    for episode in (2, 10):
        write(episode)
    release = project.build(sources=source(name))
    rows = ROWS - (name == "droid")
    expected = np.array([state(episode, ROWS)[:rows] for episode in (2, 10)])
    np.testing.assert_allclose(read_episodes(release.root, STATE), expected)
    np.testing.assert_allclose(read_episodes(release.root, "action"), expected + 1)
    for item in read_items(release.root):
        assert item["task"] == TASK
        for number, camera in enumerate(cameras):
            assert read_stamp(item[IMAGES + camera]) == [*item[STATE][:3], number]
    assert all(has_true_colours(release, camera) for camera in cameras)
    before, pasted = data_files(release), yaml.safe_load(command("layout", name))
    if name == "robomind":
        assert pasted["channel_order"] == "..."
        pasted["channel_order"] = "bgr"
    assert data_files(project.build(sources=source(name, **pasted))) == before


@pytest.mark.parametrize(
    ("name", "known"), [("unitree", "aimed at"), ("robotwin", "16.7"), ("robomind", "assume 30"), ("pika", "choice")]
)
def test_an_uncertain_rate_is_asked_for(project, name, known):
    RECORDERS[name][0](1)
    assert known in refusal(project, sources=source(name, fps=None))


@pytest.mark.parametrize(
    ("name", "path", "is_named", "right"),
    [
        ("unitree", "raw", False, "`/*/*`."),
        ("unitree", "raw/cups", True, "raw/cups/*"),
        ("droid", "raw", False, "`/*/*/*/*`."),
        ("agibot", "raw/observations/327/*", False, "go up 3 levels."),
        ("robotwin", "raw/**/*.hdf5", True, "raw/cups/clean"),
        ("robomind", "raw/**/*.hdf5", True, "raw/h5_agilex_3rgb"),
    ],
)
def test_a_path_at_another_level_is_told_the_right_one(project, name, path, is_named, right):
    RECORDERS[name][0](1)
    said = refusal(project, sources=source(name, path=path, layout=name if is_named else None))
    assert f" {right} " in f"{' '.join(said.split())} "


def test_agibots_segments_are_subtasks(project):
    for episode in (1, 2):
        agibot(episode)
    release = project.build(sources=source("agibot"), subtasks_as_tasks=True)
    expected = [TASK] * (ROWS + 1) + ["Reach."] * 2 + ["Lift."] * (ROWS - 3)
    assert [item["task"] for item in read_items(release.root)] == expected


def test_single_files_and_lookalikes_are_not_taken_for_a_layout(project):
    robotwin(1)
    assert format_of(Path("raw/cups/clean/data/episode1.hdf5")) is HDF5
    write_json("other/data.json", {})
    write_images("other/camera/color", 0, ["0.jpg"])
    write_hdf5("other/data/episode0.hdf5", {"a": [1]})
    write_hdf5("other/trajectory.h5", {"a": [1]})
    assert format_of(Path("other")) is None


@pytest.mark.parametrize(("name", "text"), [("unitree", "Pick up the red cup on the table."), ("pika", "null")])
def test_a_recorders_placeholder_is_no_task(project, name, text):
    RECORDERS[name][0](1, text)
    assert "placeholder" in refusal(project, sources=source(name))
    assert read_items(project.build(sources=source(name, task=text)).root)[0]["task"] == text


@pytest.mark.parametrize(("name", "lost"), [("unitree", "colors/*_color_1.jpg"), ("pika", "camera/color/left/*.png")])
def test_a_lost_camera_is_a_fault_even_in_the_only_episode(project, name, lost):
    write, _, cameras = RECORDERS[name]
    for path in write(1).glob(lost):
        path.unlink()
    assert "no file matches" in refusal(project, sources=source(name))
    release = project.build(sources=source(name, drop_features=[IMAGES + cameras[1]]))
    assert IMAGES + cameras[0] in release.info["features"]


def test_a_camera_that_another_episode_has_is_missed(project):
    for episode in (1, 2):
        agibot(episode)
    Path("raw/observations/327/648641/videos/hand_left_color.mp4").unlink()
    said = refusal(project, sources=source("agibot"))
    assert "absent in raw/327/648641" in said
    assert f"{IMAGES}hand_left" in said
    release = paste(project, said, "exclude")
    assert [row["record"] for row in release.sheet if row["status"] == "included"] == ["raw/327/648642"]


def test_two_arms_in_one_of_pikas_folders_are_refused(project):
    shutil.rmtree(pika(1) / "arm/jointState/puppetRight")
    assert "mixed into another folder" in refusal(project, sources=source("pika"))


def test_the_recipe_overrides_a_feature_and_the_colours(project):
    robotwin(1)
    features = {"action": {"file": "data/episode{take}.hdf5", "field": "endpose/left_endpose"}}
    keys = {"layout": "robotwin", "features": features, "channel_order": {f"{IMAGES}left": "rgb"}}
    release = project.build(sources=source("robotwin", **keys))
    assert release.info["features"]["action"]["shape"] == [2]
    assert has_true_colours(release, "head")
    assert not has_true_colours(release, "left")


def test_robotwins_targets_pair_with_the_next_rows_as_its_comment_says(project):
    robotwin(1)
    keys = yaml.safe_load(command("layout", "robotwin"))
    keys["features"][STATE] = keys["features"].pop("action")
    release = project.build(sources=source("robotwin", derive={"action": f"next({STATE})"}, last_row="drop", **keys))
    np.testing.assert_allclose(read_episodes(release.root, "action")[0], state(1, ROWS)[1:] + 1)


def test_robominds_path_gives_the_colours_the_split_and_a_task(project):
    robomind(1, "h5_ur_1rgb")
    robomind(2, "h5_ur_1rgb", split="val")
    Path("raw/h5_ur_1rgb/RoboMIND_v1_2_instr.csv").unlink()
    assert "Copy RoboMIND's list" in refusal(project, sources=source("robomind"))
    assert "`layout: robomind`" in refusal(project, sources=source("robomind", task="{task}"))
    release = project.build(sources=source("robomind", layout="robomind", task="{task}"))
    assert has_true_colours(release, "front")
    assert read_items(release.root)[0]["task"] == "9_cups"
    assert [row["split"] for row in release.sheet] == ["train", "val"]


def test_robominds_colours_are_asked_for_where_they_are_not_known(project):
    robomind(1, "h5_new_robot")
    assert "red and blue may be swapped" in refusal(project, sources=source("robomind"))
    robomind(1, "h5_ur_1rgb", is_bare=True)
    shipped = yaml.safe_load(command("layout", "robomind"))["features"]
    sized = {IMAGES + name: shipped[IMAGES + name] | {"size": [64, 64]} for name in ("front", "left_wrist")}
    keys = {"path": "raw/h5_ur_1rgb", "layout": "robomind", "features": sized}
    assert "red and blue may be swapped" in refusal(project, sources=source("robomind", **keys))
    assert has_true_colours(project.build(sources=source("robomind", channel_order="rgb", **keys)), "front")


def test_a_changed_layout_converts_its_records_again(project, monkeypatch):
    unitree(1)
    project.build(sources=source("unitree"))
    assert not project.stale()
    known = layouts.known_layouts()["unitree"]
    changed = layouts.KnownLayout(**known.model_dump() | {"text": known.text.replace(".actions.", ".states.")})
    monkeypatch.setitem(layouts.known_layouts(), "unitree", changed)
    assert list(project.stale().values()) == ["changed"]
    np.testing.assert_allclose(read_episodes(project.build().root, "action"), [state(1, ROWS)])
