"""`episeal preview`: what it shows is what the next release holds, and it changes nothing else."""

import base64
import html
import io
import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bags
import damage
import edits
import folders
from episeal.preview.choosing import choose
from episeal.preview.page import picture_of
from episeal.preview.plots import plots_of
from episeal.preview.trial import tried
from episeal.storage import locks
from episeal.storage.results import Results
from episeal.video import decode
from project import command, snapshot
from raw_files import film, write_aloha
from recordings import DATA, STATE, TOP, png, read_items, read_stamp, video_file, write_recording
from rlds_files import image, write_rlds


def page():
    return Path("results/set/preview.html").read_text()


def lerobot():
    write_recording("raw/a", lengths=(5, 20), size=(32, 32))
    Path("r.csv").write_text("episode_id,keep_to,new_task,label.gain,subtasks\na#0,,,1,\na#1,17,wave,3,9: lift\n")
    Path("rig.py").write_text("def fix(episode):\n    return {'sum': episode['action'] + 1}\n")
    source = {"path": "raw/*", "transform": "rig.py:fix", "delay": {TOP: 2 / 30}, "flip": {"*": "vertical"}}
    derive = {"step": f"label.gain * (next({STATE}) - {STATE})", "action": "sin(sum)"}
    keys = {"fps": 15, "trim": {"start": 0.1}, "derive": derive, "last_row": "drop", "review": "r.csv"}
    return "a#1", {"sources": [source], "subtasks_as_tasks": True, **keys}


def pauses():
    arm = np.array([0, 1, 1, 1, 1, 1, 2, 3], np.float32)
    write_recording("raw/a", fps=10, lengths=[8], size=(32, 32), extra={"arm": arm})
    return "a#0", {"trim": {"idle": "arm", "below": 0, "pauses": 0.2}}


def embedded():
    write_recording("raw/a", storage="image", lengths=(5, 6), size=(32, 32))
    return "a#1", {"flip": {"*": "horizontal"}, "images_to_video": True, "trim": {"start": 0.1}}


def arrays():
    return "b#1", edits.arrays() | {"resize": {}}


def rlds():
    def steps(number):
        return {"observation/image": (image("uint8", 32, 32, 3), list(map(png, film(0, number, 3, size=(32, 32)))))}

    write_rlds("raw/cubes", steps=steps)
    return "cubes#2", {"sources": [{"path": "raw/*", "fps": 10}], "trim": {"start": 0.1}}


def bag():
    bags.write_bag("raw/a.mcap", bags.joints(range(0, 500, 10)) + bags.camera(range(0, 500, 50)))
    return "a#0", {"sources": bags.source("/top/image_raw/compressed"), "trim": {"start": 0.1}}


def episode_files():
    folders.write_episode("raw/a", 0, frames=8)
    return "a#0", {"sources": folders.source(), "fps": 5}


def campaign():
    return None, edits.campaign()


OTHER_SCENES = [
    pytest.param(scene, marks=pytest.mark.integration) for scene in (embedded, rlds, bag, episode_files, campaign)
]


@pytest.mark.parametrize("scene", [lerobot, pauses, arrays, *OTHER_SCENES])
def test_it_has_the_values_and_pictures_of_the_next_release(project, scene):
    asked, keys = scene()
    project.recipe(**keys)
    command("preview", "set", *filter(None, [asked]))
    with tried(choose("set", asked, None)) as trial:
        layout, episode = trial.after.recording.layout, trial.after.episode
        pictures = {
            name: [picture_of(trial.after, name, row) for row in range(episode.frames)] for name in layout.cameras
        }
    assert trial.id == (asked or trial.id)
    assert pictures

    release = project.build()
    listed = next(row for row in release.sheet if row["episode_id"] == trial.id)
    items = [item for item in read_items(release.root) if item["episode_index"] == int(listed["episode_index"])]
    ranges = listed.get("kept_ranges") or f"{listed['first_source_frame']}..{listed['last_source_frame']}"
    assert all(kept.replace("..", " to ") in page() for kept in ranges.split())
    assert layout.all_features.keys() == release.info["features"].keys()
    assert [item["task"] for item in items] == episode.rows["task_index"].to_pylist()
    for name in layout.measurements:
        assert [item[name] for item in items] == episode.rows[name].to_pylist()
        first = np.array([item[name] for item in items], float).reshape(len(items), -1)[:, 0]
        assert f"<br>{first.min():.4g}" in page() or name in trial.recorded_as
    for name, own in pictures.items():
        errors = np.array([[np.abs(item[name] - picture.astype(int)).mean() for item in items] for picture in own])
        assert errors.diagonal().max() < 12
        assert (errors.diagonal() <= errors.min(axis=1) + 0.5).all(), "each is nearest to its own row's"


def stamps_shown():
    pictures = re.findall(r'src="data:image/jpeg;base64,([^"]+)"', page())
    return [read_stamp(np.asarray(Image.open(io.BytesIO(base64.b64decode(one))))) for one in pictures]


def test_the_page_shows_both_sides_and_decodes_only_what_it_shows(project, monkeypatch):
    write_recording("raw/a", lengths=(4, 100), tasks=("a", "<b>wipe</b>"))
    derive = {"double": f"2 * {STATE}[2]"}
    keys = {"delay": {TOP: 0.1}, "resize": {"*": [32, 32]}, "trim": {"start": 0.2}, "derive": derive}
    project.recipe(**keys, drop_features=[STATE])
    decoded, pixels = [], decode.pixels
    monkeypatch.setattr(decode, "pixels", lambda *given, **named: decoded.append(1) or pixels(*given, **named))
    told = command("preview", "set", "a#1")
    assert "91 rows at 30 fps, from frames 6 to 96 of the source's 100" in told
    assert "Cut: 3 by `delay`, 6 by the dataset's `trim`" in told
    assert f"New: double\n  Changed: {TOP}\n  Dropped: {STATE}" in told
    assert [stamp[1:3] for stamp in stamps_shown()] == [[1, frame] for frame in (6, 36, 66, 96, 9, 39, 69, 99)]
    assert len(decoded) < 20
    assert "<br>12 to 192" in page()
    assert "<b>wipe" not in page()
    assert "<b>wipe</b>" in html.unescape(page())


def test_pauses_part_the_kept_frames_into_ranges(project):
    position = np.concatenate([np.arange(5), np.full(30, 5), np.arange(6, 11)]).astype(np.float32)
    write_recording("raw/a", lengths=[40], size=(32, 32), extra={"position": position})
    Path("r.csv").write_text("episode_id,subtasks\na#0,36: lift\n")
    whole = project.build()
    project.recipe(
        trim={"idle": "position", "below": 0.1, "pauses": 0.5}, derive={"twice": "2 * position"}, review="r.csv"
    )
    told = command("preview", "set")
    release = project.build()
    frames = [int(item[STATE][2]) for item in read_items(release.root)]
    assert frames == [*range(6), *range(34, 40)]
    assert "12 rows at 30 fps, from frames 0 to 5, 34 to 39 of the source's 40. Cut: 28 by `pauses`" in told
    assert [stamp[2] for stamp in stamps_shown()] == [0, 4, 35, 39]
    lines = re.findall(r'<polyline class="seen" points="([^"]+)"', page())
    assert [[int(point.split(",")[0]) for point in line.split()] for line in lines] == [frames[:6], frames[6:]]
    assert "subtask, from 0.267 s: lift" in page()
    assert "has other" not in command("diff", "set", whole.root.name, release.root.name)


def test_a_doubt_is_shown_on_the_page(project):
    position = np.concatenate([np.arange(5), np.full(30, 5), np.arange(6, 11)]).astype(np.float32)
    extra = {"position": position, "gripper": (np.arange(40) > 20).astype(np.float32)}
    write_recording("raw/a", cameras=(), lengths=[40], extra=extra)
    keys = {"trim": {"idle": "position", "below": 0.1, "pauses": 0.5}, "drop_features": ["action", STATE]}
    project.recipe(**keys, rename={"gripper": "action"})
    assert "fault trim.leap" in command("preview", "set", status=1)
    assert "trim.leap" in page()
    project.recipe(accept=["trim.leap"])
    assert "fault" not in command("preview", "set")


def test_a_long_plot_keeps_a_spike(project):
    spike = np.zeros(3000, np.float32)
    spike[1234] = 5
    write_recording("raw/a", cameras=(), lengths=[3000], extra={"force": spike})
    project.recipe()
    with tried(choose("set", None, None)) as trial:
        [line] = plots_of(trial.after, "force")[0].lines
    assert "1234,0" in line.split()
    assert len(line.split()) < 500


def test_it_changes_only_its_page_also_during_a_build(project):
    write_recording("raw/a", lengths=(5, 6), size=(32, 32))
    project.recipe()
    before = snapshot(project.root)
    command("preview", "set")
    assert snapshot(project.root).keys() - before.keys() == {"results/set/preview.html"}

    project.build()
    project.recipe(derive={"action": "2 * action"})
    with closing(locks.claim(Results("set"), "another run")):
        before = snapshot(project.root)
        assert "Changed: action" in command("preview", "set", "a")
        assert {name for name, _ in snapshot(project.root).items() ^ before.items()} == {"results/set/preview.html"}


def test_it_says_why_a_build_leaves_an_episode_out(project):
    write_recording("raw/a", cameras=(), lengths=(12, 12, 9, 14))
    Path("r.csv").write_text(f"episode_id,decision,drop_reason,fingerprint\na#0,drop,dark,{'0' * 16}-12\n")
    project.recipe(review="r.csv", where="frames > 10")
    assert command("preview", "set").startswith("set: a#1\n")
    told = command("preview", "set", "a#0")
    assert "leaves it out, as the review sheet drops it (dark)" in told
    assert "another episode's `fingerprint`" in told
    assert "`where` needs frames > 10" in command("preview", "set", "a#2")
    assert "leaves it out" not in command("preview", "set", "a#3")
    project.recipe(take=1, where='record == "b"')
    assert re.search("only a build can tell .* `where: record .* and `take`", command("preview", "set"))
    project.recipe(trim={"idle": STATE, "below": 1e6})
    assert "idle throughout" in command("preview", "set", "a#1")
    assert "None of its 12 frames is kept" in html.unescape(page())
    assert "<polyline" in page()


def refusal(*arguments):
    told = command("preview", *arguments, status=2)
    assert not Path("results/set/preview.html").exists()
    return told


def test_mistakes_and_faults_are_named(project):
    write_recording("raw/monday", size=(32, 32))
    write_recording("raw/tuesday", cameras=())
    damage.set_cell(Path("raw/monday", DATA), 13, "action", [np.nan] * 3)
    video_file("raw/monday", number=1).write_bytes(b"no video")
    project.recipe({"name": "later", "sources": ["results/set/release"]}, exclude=["tuesday"], resize={"*": [16, 16]})
    assert "did you mean `set`" in refusal("sett")
    assert "did you mean `monday`" in refusal("set", "mondy#1")
    assert "has 4 episodes, 0 to 3" in refusal("set", "monday#4")
    assert "leaves the record `tuesday` out" in refusal("set", "tuesday#0")
    assert re.search("monday#1 cannot be previewed.\n.*\n.*`action`", refusal("set", "monday#1"))
    assert "file-001.mp4" in refusal("set", "monday#2")
    assert "which is not built yet" in refusal("later")
    project.recipe(derive={"action": "2 * acton"})
    assert "did you mean `action`" in refusal("set")
    Path("other.yaml").write_text("datasets:\n- name: set\n  sources: [raw/nothing]")
    assert "other.yaml, line 3" in refusal("set", "--configfile", "other.yaml")

    project.recipe(derive={}, flip={"observation.images.tpo": "vertical"}, drop_features=["acton"])
    told = command("preview", "set")
    assert "`flip` has `observation.images.tpo`, which matches nothing in this record" in told
    assert "`drop_features` has `acton`" in told
    assert told.count("Note:") == 2


def test_sources_that_it_cannot_read(project):
    write_aloha("raw/a.hdf5", jpeg=True)
    project.recipe(sources=[{"path": "raw/*", "fps": 50, "task": "wipe"}])
    assert "`channel_order` to `rgb` or `bgr`" in refusal("set")
    shutil.rmtree("raw")
    write_recording("raw/a", cameras=())
    project.build(sources=[{"path": "raw/*", "archived": True}])
    shutil.rmtree("raw/a")
    assert "The source of a is archived and gone" in refusal("set")
    project.recipe(kind="zarr", sources=["raw/*"])
    assert "only `lerobot` datasets have a preview" in refusal("set")


def test_it_names_what_is_dropped_unread_or_reordered_by_a_source(project):
    info = json.loads(Path(write_recording("raw/a", lengths=[4], size=(32, 32)), "meta/info.json").read_text())
    source = {"path": "raw/a", "reorder": {STATE: info["features"][STATE]["names"][::-1]}}
    project.recipe(sources=[source], drop_features=["action", TOP])
    told = command("preview", "set")
    assert f"Reordered: {STATE}\n" in told
    assert set(re.search("Dropped: (.*)", told)[1].split(", ")) == {"action", TOP}
