"""Episodes that the recipe describes file by file, with streams that pair by position."""

import io
import json
import pickle
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from PIL import Image

from folders import joint_columns, source, state, write_csv, write_episode, write_images
from project import parse_recipe
from recordings import JOINTS, STATE, TOP, WRIST, assert_stamps_agree, read_episodes, read_items, video_file
from remedies import refusal

NO_CAMERAS = {TOP: None, WRIST: None}
VALUES = state(0, 6)
ROWS = [dict(zip(JOINTS, row, strict=True)) for row in VALUES.tolist()]


def test_a_folder_is_an_episode_and_its_video_passes_through(project):
    for episode in (0, 2, 10):
        write_episode(f"raw/ep_{episode}", episode)
    release = project.build(sources=source())
    assert assert_stamps_agree(release.root, (TOP, WRIST)) == [(0, 0), (0, 2), (0, 10)]
    assert release.info["features"][STATE]["names"] == JOINTS
    assert release.validation["proof"] == {STATE: "copied", TOP: "encoded", WRIST: "copied"}
    assert video_file(release.root, WRIST).read_bytes() == Path("raw/ep_0/wrist.mp4").read_bytes()


def _hdf5(path):
    with h5py.File(path, "w") as file:
        file["arm/joints"], file["arm/gripper"] = VALUES[:, :4], VALUES[:, 4]


def _series(path):
    path.mkdir()
    for frame, row in enumerate(ROWS):
        (path / f"{frame}.json").write_text(json.dumps(row))


CONTAINERS = {
    "csv": ("a.csv", JOINTS, lambda path: write_csv(path, joint_columns(0, 6) | {"note": ["x"] * 6})),
    "parquet": ("a.parquet", None, lambda path: pq.write_table(pa.table(joint_columns(0, 6)), path)),
    "parquet lists": ("a.parquet", "q", lambda path: pq.write_table(pa.table({"q": VALUES.tolist()}), path)),
    "json": ("a.json", "data[*].a.b.q", lambda path: path.write_text(
        json.dumps({"data": [{"a.b": {"q": row}} for row in VALUES.tolist()]})
    )),
    "json lines": ("a.jsonl", None, lambda path: path.write_text("\n".join(map(json.dumps, ROWS)))),
    "json series": ("a/*.json", JOINTS, lambda path: _series(path.parent)),
    "npy": ("a.npy", None, lambda path: np.save(path, VALUES)),
    "npz": ("a.npz", "q", lambda path: np.savez_compressed(path, q=VALUES, other=[1])),
    "hdf5": ("a.h5", ["arm/joints", "arm/gripper"], _hdf5),
    "zarr": ("a.zarr", "q", lambda path: zarr.open_group(path, mode="w").create_array("q", data=VALUES)),
}  # fmt: skip


@pytest.mark.parametrize("kind", CONTAINERS)
def test_every_kind_of_file_gives_the_same_numbers(project, kind):
    file, field, write = CONTAINERS[kind]
    Path("raw/a").mkdir(parents=True)
    write(Path("raw/a", file))
    release = project.build(sources=source(NO_CAMERAS | {STATE: {"file": file, "field": field}}))
    np.testing.assert_array_equal(read_episodes(release.root, STATE), [VALUES], strict=True)


def test_two_arms_join_with_their_names_and_stay_copied(project):
    for side, value in (("left", 1), ("right", 2)):
        write_csv(f"raw/a/{side}_arm.csv", {"elbow": [value, 0], "gripper": [0, value]})
    release = project.build(sources=source(NO_CAMERAS | {STATE: [{"file": "left_arm.csv"}, {"file": "right_arm.csv"}]}))
    assert release.info["features"][STATE]["names"] == ["left_elbow", "left_gripper", "right_elbow", "right_gripper"]
    assert read_episodes(release.root, STATE)[0].tolist() == [[1, 0, 2, 0], [0, 1, 0, 2]]
    assert release.validation["proof"] == {STATE: "copied"}


def test_depth_keeps_its_values_and_an_array_of_images_is_a_camera(project):
    folder = write_episode("raw/a", 0, frames=4)
    (folder / "depth").mkdir()
    depths = np.random.default_rng(0).integers(0, 60_000, (4, 64, 64), np.uint16)
    for frame, depth in enumerate(depths):
        Image.fromarray(depth).save(folder / f"depth/{frame}.png")
    np.save(folder / "top.npy", [np.asarray(Image.open(folder / f"top/im_{frame}.jpg")) for frame in range(4)])
    features = {TOP: {"file": "top.npy"}, "observation.images.depth": {"file": "depth/*.png"}}
    release = project.build(sources=source(features), depth={"observation.images.depth": "mm"})
    assert_stamps_agree(release.root, (TOP, WRIST))
    np.testing.assert_array_equal([item["observation.images.depth"] for item in read_items(release.root)], depths)


def in_parallel_trees(split, take):
    write_csv(f"raw/joints/{split}/{take}.csv", joint_columns(take, 5))
    write_images(f"raw/images/{take}", take, [f"{frame}.png" for frame in range(5)])
    features = {STATE: {"file": "joints/{split}/{take}.csv"}, TOP: {"file": "images/{take}/*.png"}, WRIST: None}
    return source(features, path="raw", task="take {take}")


def test_wildcards_give_ids_splits_and_tasks_and_a_new_episode_converts_alone(project):
    in_parallel_trees("train", 10)
    sources = in_parallel_trees("val", 3)
    project.build(sources=sources)
    before = project.conversions()
    in_parallel_trees("train", 1)
    assert project.stale() == {"raw/train/1": "new"}
    release = project.build()
    assert project.conversions().items() > before.items()
    assert [(row["episode_id"], row["split"], row["tasks"]) for row in release.sheet] == [
        ("raw/train/1#0", "train", "take 1"),
        ("raw/train/10#0", "train", "take 10"),
        ("raw/val/3#0", "val", "take 3"),
    ]
    assert assert_stamps_agree(release.root) == [(0, 1), (0, 10), (0, 3)]
    Path("raw/images/10/4.png").unlink()
    assert project.stale() == {"raw/train/10": "changed"}


def test_an_episode_whose_first_file_is_gone_does_not_drop_out_silently(project):
    in_parallel_trees("train", 1)
    sources = in_parallel_trees("train", 2)
    first = project.build(sources=sources)
    Path("raw/joints/train/2.csv").unlink()
    assert "raw/train/2: raw/joints/train/2.csv" in refusal(project)
    assert project.build(sources=[sources[0] | {"archived": True}]).manifest["episodes"] == first.manifest["episodes"]


def test_files_of_an_episode_that_the_first_feature_lacks_are_listed(project):
    for take in (1, 2):
        write_episode(f"raw/{take}", take, frames=3)
    Path("raw/2/joints.csv").unlink()
    features = {STATE: {"file": "{take}/joints.csv"}, TOP: {"file": "{take}/top/*.jpg"}, WRIST: None}
    release = project.build(sources=source(features, path="raw"))
    assert "source.passed_over" in release.codes("warning")


def test_a_label_from_one_file_names_another_and_a_shared_table_gives_the_task(project):
    write_episode("raw/7", 0).joinpath("wrist.mp4").rename("raw/7/1234.mp4")
    Path("raw/7/meta.json").write_text('{"cameras": {"wrist": 1234}}')
    write_csv("raw/tasks.csv", {"take": [6, 7], "sentence": ["open it", "shut it, gently"]})
    sources = source(
        {STATE: {"file": "{take}/joints.csv"}, TOP: None, WRIST: {"file": "{take}/{serial}.mp4"}},
        path="raw",
        labels={"serial": {"file": "{take}/meta.json", "field": "cameras.wrist"}},
        task={"file": "tasks.csv", "field": "[take={take}].sentence"},
    )
    release = project.build(sources=sources)
    assert assert_stamps_agree(release.root, {WRIST: 1}) == [(0, 0)]
    assert release.sheet[0]["tasks"] == "shut it, gently"


def _cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def _without_last_row(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def _link_outside(folder):
    shutil.move(folder / "joints.csv", "elsewhere.csv")
    (folder / "joints.csv").symlink_to(Path("elsewhere.csv").absolute())


def _smaller_image(folder):
    Image.new("RGB", (32, 32)).save(folder / "top/im_3.jpg")


DAMAGE = {
    "lost image": (lambda folder: (folder / "top/im_5.jpg").unlink(), "11 of 12 files, and lacks one between top/im_4"),
    "lost last image": (lambda folder: (folder / "top/im_11.jpg").unlink(), "has 11 samples, and .* has 12"),
    "short table": (lambda folder: _without_last_row(folder / "joints.csv"), r"\(joints.csv\) has 11 samples"),
    "cut table": (lambda folder: _cut(folder / "joints.csv", -8), "line 13 has an empty cell in the column `gripper`"),
    "cut image": (lambda folder: _cut(folder / "top/im_3.jpg", 700), "top/im_3.jpg"),
    "cut video": (lambda folder: _cut(folder / "wrist.mp4", -200), "wrist.mp4: the file is truncated"),
    "smaller image": (_smaller_image, "top/im_3.jpg is 32x32"),
    "stray image": (lambda folder: shutil.copy(folder / "top/im_3.jpg", folder / "top/im_3 copy.jpg"), "several"),
    "absent video": (lambda folder: (folder / "wrist.mp4").rename(folder / "Wrist.MP4"), "there is Wrist.MP4"),
    "link": (_link_outside, "joints.csv: a link leads out of the source"),
}  # fmt: skip


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_a_fault_of_its_episode_alone(project, kind):
    write_episode("raw/a", 0)
    spoil, told = DAMAGE[kind]
    spoil(write_episode("raw/b", 1))
    with pytest.raises(Exception, match=told):
        project.build(sources=source())
    assert assert_stamps_agree(project.build(on_error="skip").root, (TOP, WRIST)) == [(0, 0)]


def test_a_damaged_episode_that_is_left_out_does_no_harm(project):
    write_episode("raw/a", 0)
    write_episode("raw/b", 1).joinpath("joints.csv").unlink()
    release = project.build(sources=source(per_record={"b": {"exclude_episodes": [0]}}))
    assert assert_stamps_agree(release.root) == [(0, 0)]


def test_spare_frames_are_cut_from_the_end_and_listed(project):
    _without_last_row(write_episode("raw/a", 0) / "joints.csv")
    release = project.build(sources=source(spare_frames=1))
    assert_stamps_agree(release.root, (TOP, WRIST))
    assert (release.info["total_frames"], "source.spare_frames" in release.codes("repair")) == (11, True)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def _saved(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("file", "content", "told"),
    [
        ("a.pkl", pickle.dumps(Trap()), "loads no pickle"),
        ("a.npy", pickle.dumps(Trap()), "loads no pickle"),
        ("a.npy", _saved(np.save, np.array([Trap()])), "loads no pickle"),
        ("a.npz", _saved(np.savez, q=np.array([Trap()])), "loads no pickle"),
        ("a.npy", _saved(np.save, VALUES)[:-20], "cannot be read"),
        ("a.json", b"[[1, 2], [3", "not valid JSON"),
        ("a.json", b"[[1, 2], [3], [4, 5]]", "has 1 values, and others have 2"),
        ("a.json", b"[[1, 2], [3, null]]", "is null"),
        ("a.csv", b"t,q\n1714373556409885123,0.5\n1714373556509885123,0.6", "integers that a float cannot hold"),
    ],
    ids=range(9),
)
def test_a_file_that_is_no_table_of_numbers_is_refused(project, file, content, told):
    Path("raw/a").mkdir(parents=True)
    Path("raw/a", file).write_bytes(content)
    assert told in refusal(project, sources=source(NO_CAMERAS | {STATE: {"file": file}}))
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("file", ["../a.csv", "/etc/a.csv", "a/../../b.csv", "~/a.csv"])
def test_no_pattern_leaves_the_source(file):
    with pytest.raises(Exception, match="leaves the source"):
        parse_recipe({"datasets": [{"name": "set", "sources": source({STATE: {"file": file}})}]})


def test_no_label_leads_a_pattern_out_of_the_source(project):
    write_episode("raw/a", 0).joinpath("which.txt").write_text("../b/joints")
    sources = source({STATE: {"file": "{which}.csv"}}, labels={"which": "which.txt"})
    assert "cannot be part of a file's name" in refusal(project, sources=sources)


def test_settings_that_could_do_nothing_are_refused(project):
    write_episode("raw/a", 0)
    assert "`max_age` does nothing" in refusal(project, sources=source(max_age=1))
    assert "{take}, which has no value" in refusal(project, sources=source({WRIST: {"file": "{take}.mp4"}}))
    assert "{thing}, which has no value" in refusal(project, sources=source(task="lift the {thing}"))


def test_a_gap_in_a_column_of_times_is_found_though_rows_pair_by_position(project):
    write_csv("raw/a/joints.csv", joint_columns(0, 12) | {"time": np.arange(12) / 10 + 5 * (np.arange(12) > 5)})
    sources = source(NO_CAMERAS | {STATE: {"file": "joints.csv", "field": JOINTS}})
    assert "`time` jumps by 5.1 s" in refusal(project, sources=sources)
