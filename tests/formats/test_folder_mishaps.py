"""Home-made recordings that could give a wrong release, lose an episode or publish too much."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

from episeal.cli.starter_recipe import start_project
from episeal.formats.folders.tables import read_table
from episeal.model.findings import BadInputError
from episeal.model.patterns import find
from folders import joint_columns, source, write_csv, write_episode, write_images
from recordings import STATE, TOP, WRIST, assert_stamps_agree, read_episodes, write_recording
from remedies import LINE, refusal, warnings


def only(**keys):
    return {STATE: keys, TOP: None, WRIST: None}


@pytest.mark.parametrize(("pattern", "own"), [("ep_{take}*.mp4", "ep_1_a1.mp4"), ("*{take}.mp4", "ep_1_a1.mp4")])
def test_a_star_takes_no_digit_of_a_wildcard(tmp_path, pattern, own):
    for name in (own, "ep_11_a11.mp4"):
        (tmp_path / name).touch()
    assert [match.name for match in find(tmp_path, pattern, {"take": "1"})] == [own]


def test_two_episodes_do_not_share_a_video(project):
    for day in ("mon", "tue"):
        write_episode(f"raw/{day}/1", 0, frames=2)
    features = {STATE: {"file": "{day}/{take}/joints.csv"}, TOP: None, WRIST: {"file": "mon/{take}/wrist.mp4"}}
    said = refusal(project, sources=source(features, path="raw"))
    assert "mon/1 and tue/1 would both take mon/1/wrist.mp4. Write `{day}`" in said


def test_a_folder_without_episodes_is_named(project):
    write_csv("raw/mon/ep_1.csv", joint_columns(1, 3))
    write_csv("raw/tue/Ep_2.CSV", joint_columns(2, 3))
    assert "first feature's `file` matches nothing" in refusal(project, sources=source(only(file="x_{take}.csv")))
    release = project.build(sources=source(only(file="ep_{take}.csv")))
    assert "`tue` is a folder" in warnings(release, "source.passed_over")[0]["message"]
    write_csv("raw/tue/ep_3.csv", joint_columns(3, 3))
    kept = yaml.safe_load((project.results / "recipes" / release.root.name / "recipe.yaml").read_text())
    assert project.build(**kept["datasets"][0]).root == release.root


def test_another_file_of_an_episode_is_no_episode(project):
    for take in (1, 10):
        write_csv(f"raw/ep_{take}.csv", joint_columns(take, 3))
        write_csv(f"raw/ep_{take}_force.csv", {"newtons": [take + 0.5, 1, 2]})
    features = only(file="ep_{take}.csv") | {"observation.force": {"file": "ep_{take}_force.csv"}}
    release = project.build(sources=source(features, path="raw"))
    assert [row["record"] for row in release.sheet] == ["raw/1", "raw/10"]
    assert [episode.flat[0] for episode in read_episodes(release.root, "observation.force")] == [1.5, 10.5]


def test_a_lost_first_image_is_no_spare_frame(project):
    write_episode("raw/a", 0, frames=4).joinpath("top/im_0.jpg").unlink()
    said = refusal(project, sources=source({WRIST: None}, spare_frames=1))
    assert "has 3 samples, and `observation.state` (joints.csv) has 4. Its first file has the number 1" in said
    write_images("raw/a/top", 0, ["im_1.jpg", "im_2.jpg", "im_3.jpg"])
    stated = {WRIST: None, TOP: {"file": "top/*.jpg", "time": {"rate": 10}}}
    assert_stamps_agree(project.build(sources=source(stated, spare_frames=1)).root)


def test_times_under_a_star_do_not_swap_images(project):
    times = [1.1, 1.15, 1.2, 1.25]
    write_csv("raw/a/joints.csv", {"t": times} | joint_columns(0, 4))
    write_images("raw/a/top", 0, [f"{time}.jpg" for time in times])
    time = {"file": "joints.csv", "field": "t", "unit": "s"}
    features = only(file="joints.csv", time=time) | {TOP: {"file": "top/*.jpg", "time": time}}
    assert "write `{time}` in place of `*`" in refusal(project, sources=source(features, fps=20))
    features[TOP]["file"] = "top/{time}.jpg"
    assert_stamps_agree(project.build(sources=source(features, fps=20)).root)


@pytest.mark.parametrize(("arm", "keys"), [([1, 2], {}), (1, {"names": ["a", "b"]})], ids=["vectors", "names"])
def test_keys_in_another_order_swap_no_channels(project, arm, keys):
    for name, row in (("a", {"arm": arm, "grip": 3}), ("b", {"grip": 3, "arm": arm})):
        Path("raw", name).mkdir(parents=True)
        Path("raw", name, "q.json").write_text(json.dumps([row] * (2 + (name == "b"))))
    assert "field: [arm, grip]" in LINE.findall(refusal(project, sources=source(only(file="q.json", **keys))))
    release = project.build(sources=source(only(file="q.json", field=["arm", "grip"], **keys)))
    assert [episode[0, -1] for episode in read_episodes(release.root, STATE)] == [3, 3]


@pytest.mark.parametrize("text", ["a,b\n0.5,1\n,\n0.7,3\n", 'a\n0.5\n""\n0.7\n'])
def test_a_row_of_missing_values_is_not_dropped(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(BadInputError, match="line 3 has only empty cells"):
        read_table(tmp_path, "a.csv")
    (tmp_path / "a.csv").write_text("a,b\r\r\n0.5,1\r\r\n0.7,3\r\r\n")
    assert len(read_table(tmp_path, "a.csv").rows) == 2


@pytest.mark.parametrize("digits", [2, 3])
def test_rounded_stamps_make_no_row_lag(project, digits):
    write_episode("raw/a", 0, frames=7)
    write_csv("raw/a/joints.csv", {"t": np.round(np.arange(7) / 30, digits)} | joint_columns(0, 7))
    features = {STATE: {"file": "joints.csv", "time": {"field": "t", "unit": "s"}}, WRIST: None}
    release = project.build(sources=source(features, fps=30))
    assert read_episodes(release.root, STATE)[0][:, 2].tolist() == list(range(7))
    assert_stamps_agree(release.root)


def test_the_faults_of_skipped_episodes_publish_nothing_of_their_files(project):
    for number, notes in enumerate([{"task": "wipe"}] * 3 + [{"task": {"by": "PRIVATE"}}, {"PRIVATE": 1}]):
        write_csv(f"raw/{number}/joints.csv", joint_columns(number, 3))
        Path(f"raw/{number}/notes.json").write_text(json.dumps(notes))
    Path("raw/1/joints.csv").rename("raw/1/PRIVATE.csv")
    write_csv("raw/2/joints.csv", {"a": [0.5, "PRIVATE", 1.5, 2.5]})
    sources = source(only(file="joints.csv"), task={"file": "notes.json", "field": "task"})
    release = project.build(sources=sources, on_error="skip", max_skipped=0.9)
    assert "PRIVATE" in project.report
    assert not [path for path in release.root.rglob("*") if path.is_file() and b"PRIVATE" in path.read_bytes()]


@pytest.mark.parametrize(("known", "left_out"), [("lerobot", "raw/ep_0/joints.csv"), ("hdf5", "raw/demos.hdf5")])
def test_init_names_the_kind_that_it_leaves_out(project, known, left_out):
    for episode in range(2):
        write_episode(f"raw/ep_{episode}", episode, frames=3)
    if known == "lerobot":
        write_recording("raw/earlier", cameras=())
    else:
        with h5py.File("raw/demos.hdf5", "w") as file:
            file["action"] = np.ones((3, 2))
    said = start_project(Path(), [Path("raw")])
    assert left_out in said.partition("leaves out files")[2]
