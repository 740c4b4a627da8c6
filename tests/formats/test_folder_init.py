"""`episeal init --from` on folders that no layout describes."""

import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from test_layouts import RECORDERS

from episeal.cli.starter_recipe import start_project
from episeal.cli.unknown_folders import recipe as folder_recipe
from episeal.formats import format_of
from episeal.model.findings import UserError
from folders import EPOCH_NS, joint_columns, source, state, write_csv, write_episode, write_images
from recordings import STATE, TOP, WRIST, stamped, write_video


def initialised():
    said = start_project(Path(), [Path("raw")])
    (found,) = yaml.safe_load(Path("config/config.yaml").read_text())["datasets"][0]["sources"]
    return found, said


def film(path, episode, frames, fps=10):
    write_video(Path(path), [stamped(0, episode, frame, 1) for frame in range(frames)], fps=fps)


def write_json(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content))


def nested(episode, frames):
    write_episode(f"raw/day{episode % 2}/ep_{episode:04}", episode, frames)


def parallel(episode, frames):
    split = "val" if episode == 2 else "train"
    content = {"texts": ["wipe"], "success": 1, "states": state(episode, frames).tolist()}
    write_json(f"raw/notes/{split}/{episode}.json", content | {"action.pose": state(episode, 3 * frames - 1).tolist()})
    for camera in range(3):
        film(f"raw/videos/{split}/{episode}/{camera}.mp4", episode, frames)


def flat(episode, frames):
    commands = {f"cmd_{name}": values for name, values in joint_columns(episode, frames).items()}
    write_csv(f"raw/run{episode}_log.csv", {"t": np.arange(frames) / 10} | joint_columns(episode, frames) | commands)
    film(f"raw/run{episode}_top.mp4", episode, frames, fps=30)


def in_words(episode, frames):
    name = ["wipe", "stack", "pour"][episode]
    film(f"raw/{name}.mp4", episode, frames)
    np.savez(f"raw/{name}.npz", qpos=state(episode, frames), actions=state(episode, frames), intrinsics=np.eye(3))


def stamped_files(episode, frames):
    folder, seconds = Path(f"raw/2025-01-3{episode}_12-00"), 1714373556.25 + np.arange(2 * frames) / 20
    write_images(folder / "camera/top", episode, [f"{time:.3f}.jpg" for time in seconds[::2]])
    for time, row in zip(seconds, state(episode, 2 * frames), strict=True):
        write_json(folder / f"arm/{time:.3f}.json", {"position": row.tolist()})
    film(folder / "wrist.mp4", episode, frames)
    write_csv(folder / "wrist_times.csv", {"stamp": 1714373556250 + 100 * np.arange(frames)})
    (folder / "task.txt").write_text("wipe\n")


def trees(episode, frames):
    for tree in ("state", "action"):
        write_csv(f"raw/{tree}/{episode}.csv", joint_columns(episode, frames))
    write_images(f"raw/top/{episode}", episode, [f"{frame:03}.png" for frame in range(frames)])


def arrays_beside_video(episode, frames):
    film(f"raw/demo_{episode}/wrist.mp4", episode, frames)
    with h5py.File(f"raw/demo_{episode}/log.h5", "w") as file:
        file["q"], file["time_ns"] = state(episode, frames), EPOCH_NS + 10**8 * np.arange(frames)


CAMERAS = [f"observation.images.{number}" for number in range(3)]
LAYOUTS = {
    nested: ("raw/*/ep_*", 10, ["joints", TOP, WRIST]),
    parallel: ("raw", 10, [STATE, "action_pose", *CAMERAS]),
    flat: ("raw", 10, ["log", "action", TOP]),
    in_words: ("raw", 10, [STATE, "action", "observation.images.camera"]),
    stamped_files: ("raw", 10, ["arm_position", "observation.images.camera_top", WRIST]),
    trees: ("raw", None, ["action", STATE, TOP]),
    arrays_beside_video: ("raw/demo_*", 10, ["log_q", WRIST]),
}


@pytest.mark.parametrize("write", LAYOUTS)
@pytest.mark.integration
def test_the_recipe_builds_once_its_blanks_are_filled(project, write):
    for episode in range(3):
        write(episode, 6 + episode)

    found, said = initialised()

    path, fps, features = LAYOUTS[write]
    assert "raw has 3 episodes" in said
    assert (found["path"], list(found["features"])) == (path, features)
    assert found["fps"] == fps
    release = project.build(sources=[found | {"fps": 10, "task": found["task"] or "wipe"}])
    assert (release.info["total_episodes"], release.info["total_frames"]) == (3, 21)


def test_names_stay_text_and_pickles_stay_shut(project):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung").absolute(),)

    columns = ["no", "017", "a: b", "# c", "d\n- e", "[f]"]
    for episode in range(2):
        write_csv(f"raw/ep_{episode}/a: #b.csv", dict.fromkeys(columns, np.arange(20) / 3))
        Path(f"raw/ep_{episode}/more.pkl").write_bytes(pickle.dumps(Trap()))
        np.save(f"raw/ep_{episode}/objects.npy", np.array([Trap()]))

    found, said = initialised()

    assert list(found["features"].values()) == [{"file": "a: #b.csv", "field": columns}]
    assert said.count("pickle") == 2
    assert "the name `action`" in said
    assert not Path("sprung").exists()


def test_only_a_sample_of_many_episodes_is_opened(project, monkeypatch):
    for episode in range(300):
        write_csv(f"raw/ep_{episode}/joints.csv", joint_columns(episode, 20))
    opened, content_of = [], folder_recipe.content_of
    monkeypatch.setattr(folder_recipe, "content_of", lambda *given: opened.append(given) or content_of(*given))
    assert "raw has 300 episodes" in initialised()[1]
    assert len(opened) == 5


def test_a_longer_name_is_no_further_episode(project):
    for episode in range(2):
        write_csv(f"raw/ep_{episode}.csv", joint_columns(episode, 20))
        write_csv(f"raw/ep_{episode}_force.csv", {"force": np.arange(20) / 3})
        write_csv(f"raw/ep_{episode}_notes.csv", {"remark": ["slow", "fine"]})
    found, said = initialised()
    exclude = yaml.safe_load(Path("config/config.yaml").read_text())["datasets"][0]["exclude"]
    assert exclude == ["*_notes"]
    assert "raw has 2 episodes" in said
    assert project.build(sources=[found | {"fps": 10, "task": "wipe"}], exclude=exclude).info["total_episodes"] == 2


@pytest.mark.parametrize("name", RECORDERS)
def test_a_known_layout_is_named_with_the_keys_that_it_asks_for(project, name):
    write, keys, _ = RECORDERS[name]
    for episode in range(2):
        write(episode)
    found, said = initialised()
    assert found["layout"] == name
    assert ("fps" in found) == ("Fill in fps" in said) == ("fps" in keys)
    assert "does not open" not in Path("config/config.yaml").read_text()


def test_folders_called_ep_are_no_campaign(project):
    assert format_of(write_episode("raw/data/monday/ep_0000", 0, frames=3)) is None
    with pytest.raises(UserError, match="episeal init --from"):
        project.build(sources=[{"path": "raw/data/monday/*"}])
    assert project.build(sources=source(path="raw/data/monday/*")).info["total_frames"] == 3
