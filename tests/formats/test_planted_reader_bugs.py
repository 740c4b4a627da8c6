"""With one of these bugs in a reader, the build refuses. docs/releases.md says which kinds it cannot see."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest

import bags
import edits
import folders
from episeal import formats
from episeal.alignment import spans
from episeal.formats.arrays import conventions, side_streams, sidecar_videos, tree
from episeal.formats.arrays import reader as arrays
from episeal.formats.bags import cues
from episeal.formats.bags import reader as bag
from episeal.formats.folders import by_position, samples
from episeal.formats.folders.stream_reader import StreamReader
from episeal.formats.lerobot import cameras, labels, rows
from episeal.formats.lerobot import reader as lerobot
from episeal.formats.rlds import reader as rlds
from episeal.formats.sim import reader as sim
from episeal.model.findings import UserError
from episeal.recipe.reading import ReaderSettings
from raw_files import film, write_aloha, write_buffer, write_demos, write_real_robot
from recordings import TOP, WRIST, png, write_recording, write_video
from rlds_files import TEXT, image, write_rlds

REFUSED = r"proof\.rows|proof\.pictures|tasks\.mismatch|rows\.length|video\.length"
SOURCES = {"sources": [{"path": "raw/*", "fps": 10, "task": "wipe"}]}


# Scenes. Their episodes are equally long where they can be, so that no length gives a mix-up away.


def lerobot_v3(version="v3.0"):
    write_recording("raw/a", version=version, cameras=(TOP, WRIST), lengths=(6, 6), size=(32, 32))
    return {"sources": ["raw/*"]}


def lerobot_v2():
    return lerobot_v3("v2.1")


def demos():
    write_demos("raw/a.hdf5", "robomimic", numbers=(0, 1), frames=4)
    return {"sources": [{"path": "raw/*", "task": "wipe"}]}


def aloha():
    write_aloha("raw/a.hdf5", frames=4, jpeg=True)
    return edits.edited(SOURCES, "sources/0/channel_order", "rgb")


def buffer():
    write_buffer("raw/a.zarr", (4, 4))
    return SOURCES


def buffer_with_videos():
    write_real_robot("raw/a", (4, 4))
    return SOURCES


def records():
    def steps(number):
        images = {
            f"observation/{name}": (image("uint8", 32, 32, 3), list(map(png, film(5, number, 3, camera, (32, 32)))))
            for camera, name in enumerate(("image", "wrist_image"))
        }
        return images | {"language_instruction": (TEXT, ["reach", "reach", f"lift cube {number}"])}

    write_rlds("raw/a", {"train": [2]}, steps)
    return {"sources": [{"path": "raw/*", "fps": 10}]}


def bagged():
    tasks = bags.words("/task", (0, "reach"), (700, "grasp"))
    bags.write_bag("raw/a.mcap", bags.joints(range(0, 1000, 10)) + bags.camera(range(0, 1000, 50)) + tasks)
    return {"sources": bags.source("/top/image_raw/compressed", task=None, task_topic="/task")}


def episode_folders():
    for number in range(2):
        folders.write_episode(f"raw/{number}", number, frames=4)
    return {"sources": folders.source()}


def store_with_side_cars():
    write_buffer("raw/a.zarr", (4, 4), pictures=None)
    for number in range(2):
        write_video(Path(f"raw/a.zarr/top/{number}.mp4"), film(3, number, 4), fps=10)
        folders.write_csv(f"raw/a.zarr/force/{number}.csv", {"force": range(number, number + 4)})
    features = {TOP: {"file": "top/{episode}.mp4"}, "observation.force": {"file": "force/{episode}.csv"}}
    return edits.edited(SOURCES, "sources/0/features", features)


def timed_folders():
    episode_folders()
    return {"sources": folders.source({TOP: {"file": "top/*.jpg", "time": {"rate": 10}}})}


# Ways to plant a bug


def after(owner, name, change):
    """Changes what a function returns."""

    def plant(monkeypatch):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **keys: change(original(*given, **keys)))

    return plant


def before(owner, name, change):
    """Changes what a method is given. `change` takes the reader too, and returns the other arguments."""

    def plant(monkeypatch):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda self, *given, **keys: original(self, *change(self, *given), **keys))

    return plant


def late(items):
    items = list(items)
    return [items[0], *items[:-1]]


def late_rows(values):
    return values.take(late(range(len(values))))


def without_first(episodes):
    return itertools.islice(episodes, 1, None)


def without_first_frame(render):
    return render.model_copy(update={"frame_indices": render.frame_indices[1:]})


def swapped_cameras(episode):
    return dataclasses.replace(
        episode, videos=dict(zip(episode.videos, reversed(episode.videos.values()), strict=True))
    )


def shifted_texts(table):
    return table._replace(texts=dict(zip(table.texts, reversed(table.texts.values()), strict=True)))


def starts_one_row_early(cut):
    return [dataclasses.replace(span, rows=range(max(span.rows.start - 1, 0), span.rows.stop)) for span in cut]


def of_the_first_span(reader, _span, *rest):
    return reader.convention.spans[0], *rest


def rows_one_step_early(monkeypatch):
    check = sim.check_trajectory

    def early(trajectory, render):
        check(trajectory, render)
        trajectory.update({name: np.array(late(values)) for name, values in trajectory.items()})

    monkeypatch.setattr(sim, "check_trajectory", early)


LEROBOT = {
    "a lost episode": after(lerobot._Reader, "some_episodes", without_first),
    "a lost first row": after(lerobot._Reader, "_stored", lambda stored: stored[1:]),
    "a lost last row": after(lerobot._Reader, "_stored", lambda stored: stored[:-1]),
    "values one row late": after(rows, "value_column", late_rows),
    "rows of the neighbour": before(lerobot._Reader, "_stored", lambda reader, _place: [reader.data.places[0]]),
    "tasks of the neighbour": after(lerobot._Reader, "_tasks", lambda tasks: ["pick the cube"] * len(tasks)),
    "a shifted task table": after(labels, "read_label_table", shifted_texts),
    "swapped cameras": after(lerobot._Reader, "_episode", swapped_cameras),
}
ARRAYS = {
    "a lost episode": after(arrays._Reader, "episodes", without_first),
    "a lost first row": after(arrays._Reader, "_rows_of", lambda found: found[1:]),
    "a lost last row": after(arrays._Reader, "_rows_of", lambda found: found[:-1]),
    "values one row late": after(tree.Array, "read", lambda found: np.array(late(found)) if found.ndim == 2 else found),
    "pictures one frame late": after(arrays._Reader, "_pictures", late),
}
FOLDERS = {
    "a lost episode": after(StreamReader, "episodes", without_first),
    "values one row late": after(samples.Numbers, "take", late_rows),
    "images one frame late": before(samples.ImageFiles, "take", lambda _images, positions: [late(positions)]),
    "a video one frame late": before(samples.Video, "take", lambda _video, positions: [late(positions)]),
    "swapped cameras": after(StreamReader, "_episode", swapped_cameras),
}
BUGS = {
    lerobot_v3: LEROBOT
    | {
        "the window of the neighbour": after(
            cameras.CameraFiles, "_window", lambda at: at._replace(start=6 - at.start)
        ),
        "a window one frame late": after(cameras.CameraFiles, "_window", lambda at: at._replace(start=at.start + 1)),
    },
    lerobot_v2: LEROBOT
    | {"the video of another episode": after(cameras.CameraFiles, "_file_of", lambda name: name.replace("1.", "0."))},
    demos: ARRAYS
    | {
        "pictures of another episode": before(arrays._Reader, "_pictures", of_the_first_span),
        "rows of the neighbour": before(arrays._Reader, "_below", of_the_first_span),
    },
    aloha: {
        "swapped cameras": after(arrays._Reader, "_episode", swapped_cameras),
        "blocks one frame late": after(tree.Array, "blocks", lambda blocks: (np.array(late(rows)) for rows in blocks)),
    },
    buffer: ARRAYS
    | {
        "a row of the neighbour": after(conventions, "cut_at_ends", starts_one_row_early),
        "pictures of another episode": before(
            arrays._Reader, "_pictures", lambda _reader, span, path, _rows: (span, path, range(4))
        ),
    },
    buffer_with_videos: {
        "the video of another episode": before(
            sidecar_videos.SidecarVideos,
            "video",
            lambda _videos, camera, form, _number, *rest: (camera, form, 0, *rest),
        ),
    },
    records: {
        "a lost episode": after(rlds._Reader, "episodes", without_first),
        "a lost step of the action": before(
            rlds._Reader, "_length", lambda _reader, stored: [stored | {"action": stored["action"][1:]}]
        ),
        "a lost picture": after(rlds, "_colours", without_first),
        "pictures one frame late": after(rlds, "_colours", late),
        "tasks one row late": after(rlds._Reader, "_own_tasks", late),
    },
    edits.campaign: {
        "a lost look": after(sim._Reader, "_episodes", without_first),
        "a lost first row": after(sim._Reader, "_render", without_first_frame),
        "values one row late": rows_one_step_early,
        "the video of another look": before(sim._Reader, "_video", lambda _reader, look, *rest: (1 - look, *rest)),
    },
    episode_folders: FOLDERS | {"a lost last row": after(by_position, "common_length", lambda length: length - 1)},
    timed_folders: FOLDERS
    | {"a lost first row": after(spans, "covered", lambda cover: cover._replace(start=cover.start + 100 * bags.MS))},
    store_with_side_cars: {
        "values one row late": FOLDERS["values one row late"],
        "the files of another episode": before(
            side_streams.SideStreams, "take", lambda _files, _number, rows: (0, rows)
        ),
    },
    bagged: {
        "pictures one tick late": before(bag._Reader, "_images", lambda _reader, tap, times: (tap, late(times))),
        "tasks one tick late": before(cues.Tasks, "at", lambda _tasks, moments: [moments - 50 * bags.MS]),
        "a lost first row": after(spans, "covered", lambda cover: cover._replace(start=cover.start + 50 * bags.MS)),
    },
}
# The proof cannot see these. If one is refused, move it into BUGS, and correct docs/releases.md.
UNSEEN = {
    "HDF5: an episode that is never listed": (
        demos,
        after(arrays, "convention_of", lambda found: dataclasses.replace(found, spans=found.spans[1:])),
    ),
}
QUICK = {
    (lerobot_v3, "the window of the neighbour"),
    (demos, "a lost last row"),
    (buffer, "a row of the neighbour"),
    (records, "a lost episode"),
}
CASES = [
    pytest.param(
        scene, plant, id=f"{scene.__name__}: {bug}", marks=() if (scene, bug) in QUICK else pytest.mark.integration
    )
    for scene, bugs in BUGS.items()
    for bug, plant in bugs.items()
]


@pytest.mark.parametrize(("scene", "plant"), CASES)
def test_a_bug_in_a_reader_is_refused(project, monkeypatch, scene, plant):
    project.dataset |= scene()
    plant(monkeypatch)
    with pytest.raises(UserError, match=REFUSED):
        project.build()


@pytest.mark.integration
@pytest.mark.parametrize("scene", BUGS)
def test_those_scenes_build_without_a_bug(project, scene):
    assert project.build(**scene()).manifest["episodes"]


@pytest.mark.integration
@pytest.mark.parametrize("bug", UNSEEN)
def test_a_release_admits_to_what_the_proof_cannot_see(project, monkeypatch, bug):
    scene, plant = UNSEEN[bug]
    project.dataset |= scene()
    plant(monkeypatch)
    not_checked = project.build().validation["not_checked"]
    assert "whether the reader found all episodes, and read each one correctly" in not_checked


def test_every_reader_has_a_planted_bug(tmp_path, monkeypatch):
    planted = set()
    for scene in (scene for scene, bugs in BUGS.items() if bugs):
        (tmp_path / scene.__name__).mkdir()
        monkeypatch.chdir(tmp_path / scene.__name__)
        source = scene()["sources"][0]
        keys = source if isinstance(source, dict) else {}
        settings = ReaderSettings.model_validate({"features": keys.get("features")})
        found = (formats.format_for(path, settings) for path in Path("raw").rglob("*"))
        planted |= {known.description for known in found if known}
    assert planted == {known.description for known in formats.own_formats()}
