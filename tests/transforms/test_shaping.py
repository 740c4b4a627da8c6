"""The recipe's changes to sources, the review sheet, splits and archived sources."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

import damage
from episeal.model.findings import UserError
from episeal.video import proved
from project import lines_of
from raw_files import write_aloha
from recordings import (
    JOINTS,
    STATE,
    TOP,
    WRIST,
    assert_stamps_agree,
    describe,
    read_items,
    read_stamp,
    read_video,
    video_file,
    write_recording,
)

pytestmark = pytest.mark.integration


def reversed_channels(root):
    damage.change_table(
        root,
        lambda t: damage.replace_column(t, STATE, pa.array([row[::-1] for row in t[STATE].to_pylist()], t[STATE].type)),
    )
    damage.set_feature(root, STATE, names=JOINTS[::-1])


@pytest.mark.parametrize(
    ("odd", "harm"),
    [
        ({"cameras": ("front",)}, id),
        ({}, reversed_channels),
        ({"size": (128, 128)}, id),
        ({"storage": "image", "size": (32, 32)}, id),
        ({"extra": {"debug": np.ones(47)}}, id),
        ({"fps": 60}, id),
    ],
)
def test_the_lines_that_a_refusal_prints_settle_it(project, odd, harm):
    write_recording("raw/a")
    write_recording("raw/b", source=2)
    harm(write_recording(project.root / "raw/odd", source=3, **odd))
    with pytest.raises(UserError) as refusal:
        project.build()
    lines = lines_of(refusal.value)

    release = project.build(sources=[{"path": "raw/*", "per_record": lines.pop("per_record", {})}], **lines)

    assert assert_stamps_agree(release.root) == [(source, episode) for source in (1, 2, 3) for episode in range(4)]
    assert [episode["origin"]["videos"][TOP]["made"] for episode in release.manifest["episodes"][:8]] == ["passed"] * 8


def test_a_lower_rate_keeps_every_nth_row_with_its_picture(project):
    write_recording("raw/a")
    write_recording("raw/b", source=2, storage="image", fps=20)
    write_recording("raw/c", source=3, fps=10)
    release = project.build(fps=10, images_to_video=True)
    assert len(assert_stamps_agree(release.root)) == 12
    first_episodes = [item for item in read_items(release.root) if item[STATE][1] == 0]
    assert [item[STATE][2] for item in first_episodes] == [*range(0, 12, 3), *range(0, 12, 2), *range(12)]
    with pytest.raises(UserError, match="its rate of 20 is not a whole multiple"):
        project.build(fps=15)


def test_only_video_in_another_codec_is_encoded_again(project):
    write_recording("raw/a")
    write_recording("raw/b", source=2, codec="libsvtav1")
    release = project.build(reencode=True)
    assert (
        release.validation["videos"][TOP].items()
        >= {"codecs": ["av1"], "shards_made": {"encoded": 4, "passed": 2}}.items()
    )
    assert len(assert_stamps_agree(release.root)) == 8


def test_raw_pictures_are_resized_and_thinned(project):
    write_aloha("raw/e.hdf5", size=(128, 128))
    release = project.build(sources=[{"path": "raw/*", "fps": 10, "task": "fold"}], fps=5, resize={"*.top": [32, 64]})
    assert [release.info["features"][camera]["shape"] for camera in (TOP, WRIST)] == [[32, 64, 3], [128, 128, 3]]
    assert (assert_stamps_agree(release.root, (TOP, WRIST)), release.info["total_frames"]) == ([(1, 0)], 5)


def test_episodes_are_chosen_and_a_bad_one_that_is_not_wanted_does_no_harm(project):
    write_recording("raw/a")
    damage.one_nan(write_recording("raw/b", source=2))
    damage.wrong_task(Path("raw/b"))
    source = {"path": "raw/*", "exclude_episodes": [1], "per_record": {"b": {"exclude_episodes": [0]}}}

    release = project.build(sources=[source], min_frames=10)

    assert assert_stamps_agree(release.root) == [(1, 0), (1, 3), (2, 3)]
    assert {row["episode_id"]: row["reason"] for row in release.sheet}[
        "a#2"
    ] == "it has fewer than 10 frames, the recipe's `min_frames`"
    assert [row["status"] for row in release.sheet[3:]] == ["filtered"] * 5
    assert {read_stamp(picture)[1] for picture in read_video(video_file(release.root))} == {0}
    assert project.stale(sources=[source | {"per_record": {"b": {"episodes": [3]}}}]) == {"b": "changed"}


def test_tasks_are_rewritten_and_annotations_follow(project):
    write_recording("raw/a", cameras=(), extra={"annotation.goal": np.repeat([0, 1, 0, 1], [12, 12, 9, 14])})
    source = {"path": "raw/a", "tasks": {"pick the cube": "lift the cube", "typo": "x"}, "relabel": {3: "close it"}}

    release = project.build(sources=[source])

    items = read_items(release.root)
    assert [item["task"] for item in items if item["frame_index"] == 0] == [
        "lift the cube",
        "open the drawer",
        "lift the cube",
        "close it",
    ]
    assert all(item["annotation.goal"] == item["task_index"] for item in items)
    assert release.manifest["episodes"][3]["origin"]["notes"] == {}
    assert "source.unused_setting" in release.codes("warning")
    recipe = yaml.safe_load((release.root / "provenance/recipe.yaml").read_text())
    assert recipe["sources"][0]["tasks"] == {"(old wording 1)": "lift the cube", "(old wording 2)": "x"}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"rename": {"acton": "x"}}, "did you mean `action`"),
        ({"rename": {"action": STATE}}, "two features one name"),
        ({"reorder": {STATE: ["elbow"]}}, "must name each channel"),
        ({"episodes": [9]}, "take has no episode 9"),
        ({"drop_features": ["acton"]}, "did you mean `action`"),
        ({"per_record": {"takes": {"episodes": [0]}}}, "did you mean `take`"),
    ],
)
def test_shaping_that_does_not_fit_is_refused(project, keys, expected):
    write_recording("raw/take", cameras=())
    with pytest.raises(UserError, match=expected):
        project.build(sources=[{"path": "raw/*"} | keys])


def test_a_review_relabels_and_drops_without_encoding(project, monkeypatch):
    for episode in range(3):
        write_aloha(f"raw/e{episode}.hdf5", episode)
    project.build(sources=[{"path": "raw/*", "fps": 10, "task": "fold"}])
    monkeypatch.delattr(proved, "encode")
    Path("review.csv").write_text("episode_id,new_task,decision\ne0#0,unfold,\ne1#0,,drop\ne2#0,,keep\n")
    assert project.stale(review="review.csv") == {"e0": "changed", "e1": "changed"}

    release = project.build()

    assert [(row["tasks"], row["status"]) for row in release.sheet] == [
        ("unfold", "included"),
        ("fold", "included"),
        ("", "filtered"),
    ]
    assert "1 removed, 0 changed, 1 relabelled, 1 renumbered" in project.said


@pytest.mark.parametrize(("on_disk", "typed"), [("e\u0301", "\u00e9"), ("\u00e9", "e\u0301")])
def test_an_id_with_an_accent_is_found_however_the_accent_is_written(project, on_disk, typed):
    for source, name in enumerate((f"caf{on_disk}", f"th{on_disk}")):
        write_recording(f"raw/{name}", lengths=[4, 5], cameras=(), source=source)
    Path("review.csv").write_text(f"episode_id,decision\ncaf{typed}#0,drop\n")
    release = project.build(exclude=[f"th{typed}"], review="review.csv")
    assert [(episode["record"], episode["frames"]) for episode in release.manifest["episodes"]] == [
        (f"caf{on_disk}", 5)
    ]


def test_a_mistyped_id_in_exclude_is_pointed_out(project):
    for name in ("monday", "tuesday"):
        write_recording(f"raw/{name}", cameras=())
    project.recipe(exclude=["mondya", "tuesday", "*-test"])
    notes = [line for line in project.run("-n").splitlines() if "`exclude`" in line]
    assert notes == [
        "set: `exclude` has `mondya`, which is not a record: did you mean `monday`?",
        "set: `exclude` has `*-test`, which matches no record so far.",
    ]


def test_exact_duplicates_are_dropped_and_listed(project):
    shutil.copytree(write_recording("raw/a"), "raw/b")
    release = project.build(drop_duplicates=True, sources=["raw/a", {"path": "raw/b", "relabel": {2: "another task"}}])
    assert assert_stamps_agree(release.root) == [(1, 0), (1, 1), (1, 2), (1, 3), (1, 2)]
    assert [(row["episode_id"], row["reason"]) for row in release.sheet[5:]] == [
        (f"b#{n}", f"it is a duplicate of a#{n}, and the recipe has `drop_duplicates`") for n in (0, 1, 3)
    ]
    (kept,) = (one for one in release.findings("warning") if one["code"] == "quality.duplicate")
    assert kept["message"] == "b#2 is a duplicate of a#2, with another task"
    assert "drop_duplicates" not in kept["remedy"]


def test_splits_are_stable_keep_duplicates_together_and_have_their_own_statistics(project):
    def splits(release):
        return {row["episode_id"]: row["split"] for row in release.sheet}

    write_recording("raw/m", cameras=(), lengths=[3] * 40)
    first = splits(project.build(splits={"train": 0.75, "val": 0.25}))
    write_recording("raw/a", source=2, cameras=(), lengths=[3] * 5)
    shutil.copytree("raw/m", "raw/z")

    release = project.build()

    assert 4 <= list(first.values()).count("val") <= 16
    assert first.items() < splits(release).items()
    assert [splits(release)[f"z#{n}"] for n in range(40)] == list(first.values())
    train = release.json("meta/splits/train.json")
    assert sorted(train + release.json("meta/splits/val.json")) == list(range(85))
    expected = describe(
        np.array([item["action"] for item in read_items(release.root) if item["episode_index"] in train])
    )
    for key, values in release.json("meta/splits/train.stats.json")["action"].items():
        assert values == pytest.approx(expected[key])
    assert splits(project.build(seed=1)) != splits(release)


def test_the_looks_of_an_episode_share_a_split(project, data):
    source = {"path": str(data / "sim/osc_looks"), "control_space": "joint_pos"}
    release = project.build(sources=[source], splits={"train": 0.5, "val": 0.5})
    assert len({(row["record"], row["split"]) for row in release.sheet if row["look"]}) == 5


def test_an_archived_source_ships_from_its_records(project):
    for source in (1, 2, 10):
        write_recording(f"raw/{source}", source=source)
    whole = project.build(sources=[{"path": "raw/*", "archived": True}]).root
    shutil.move("raw/2", "tape")

    assert project.build().root == whole
    assert "the sources of 2 are archived, and were not checked" in project.chore("audit")
    project.chore("prune")
    assert project.build(repo_id="lab/set").info["total_episodes"] == 12
    with pytest.raises(UserError, match="archived records must be converted again:\n  changed  2"):
        project.plan(max_drift=1)

    shutil.copytree("tape", "raw/2", copy_function=shutil.copyfile)
    assert project.stale(max_drift=None) == {}


def test_an_archived_record_keeps_its_place_after_a_build_with_absolute_paths(project):
    for source in (1, 2):
        write_recording(f"raw/{source}", source=source, cameras=())
    project.build(sources=[{"path": str(project.root / "raw/*"), "archived": True}])
    shutil.move("raw/2", "tape")
    release = project.build(sources=[{"path": "raw/*", "archived": True}])
    assert [row["record"] for row in release.sheet] == ["1"] * 4 + ["2"] * 4


def test_the_card_describes_and_credits(project):
    source = write_recording("raw/a", cameras=())
    (source / "LICENSE").write_text("MIT terms")
    (source / "README.md").write_text("---\ntags: [x]\nlicense: mit\n---\n")
    assert "license" not in yaml.safe_load((project.build().root / "README.md").read_text().split("---")[1])
    about = {"license": "cc-by-4.0", "authors": ["The <lab>"], "description": "Cubes.", "citation": "@misc{a,\n}"}

    release = project.build(sources=[{"path": "raw/a", "repo_id": "lab/raw"}], **about)

    card = (release.root / "README.md").read_text()
    assert yaml.safe_load(card.split("---")[1])["license"] == "cc-by-4.0"
    assert all(text in card for text in ("Cubes.", "The &#60;lab&#62;", "    @misc{a,\n    }", "lab/raw  | mit |"))
    assert (release.root / "provenance/licenses/a/LICENSE").read_text() == "MIT terms"
    assert json.loads((release.root / "croissant.json").read_text())["license"] == "cc-by-4.0"


def test_a_lower_rate_that_loses_a_flag_and_an_unused_rename_are_warnings(project):
    write_recording("raw/a", lengths=[6, 5], cameras=(), extra={"bumped": np.isin(np.arange(11), [5, 10])})
    release = project.build(fps=15, sources=[{"path": "raw/a", "rename": {"acton": "action"}}])
    assert [f["episode"] for f in release.findings("warning") if f["code"] == "time.thinned"] == [0]
    assert "source.unused_setting" in release.codes("warning")


def test_a_campaigns_channels_are_not_reordered_under_its_bake_record(project, data):
    names = ["gripper", *(f"panda_joint{n}" for n in range(1, 8))]
    with pytest.raises(UserError, match="cannot be reordered"):
        project.build(sources=[{"path": str(data / "sim/joint60"), "reorder": {STATE: names}}])
