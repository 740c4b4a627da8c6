"""For every key of a recipe: where it can be accepted and do nothing, and how the user then learns of it."""

import re
from pathlib import Path

import pytest
import yaml

from bags import words, write_bag
from edits import arrays, bag, buffers, campaign, edited, fields, images, meshes
from episeal.compile import pictures
from episeal.model.findings import UserError
from episeal.recipe.mistakes import RecipeError
from episeal.transforms.pipeline import Pipeline
from project import own_sections
from raw_files import write_aloha, write_buffer
from recordings import TOP, WRIST, write_recording


def blind():
    Path("idle.py").write_text("def idle(episode):\n    return {}\n")
    for source, name in enumerate("ab"):
        write_recording(f"raw/{name}", source=source, cameras=())
    Path("r.csv").write_text("episode_id,new_task,decision\na#0,,keep\na#1,wave,\n")
    return {"sources": [{"path": "raw/*"}]}


def blind_arrays():
    write_buffer("raw/a.zarr", pictures=None)
    return {"sources": [{"path": "raw/*", "fps": 10, "task": "push"}]}


def unstamped_bag():
    write_bag("raw/a.mcap", words("/grip", (0, 0.5), (50, 0.6), kind="Float64"))
    return {"sources": [{"path": "raw/*", "fps": 20, "task": "grip", "features": {"action": {"topic": "/grip"}}}]}


def two_rigs():
    write_recording("raw/a")
    write_recording("raw/b", source=2, cameras=(TOP, WRIST))
    return {"sources": [{"path": "raw/a"}, {"path": "raw/b", "drop_features": [WRIST]}]}


# The keys that a case is about, its scene and edits, and what a warning, a note or a refusal must then say.
CASES = [
    ("exclude", blind, {"exclude": ["c*"]}, "`exclude` has `c*`"),
    ("max_skipped", blind, {"max_skipped": 1}, "`max_skipped` does nothing"),
    ("carry", blind, {"sources/0/carry": ["operator"]}, "`carry` has `operator`, which publishes nothing"),
    ("accept", blind, {"sources/0/accept": "picture.depth_unmoved"}, "which no record raises"),
    ("accept", blind, {"accept": ["rows.value"]}, "is not a doubt that can be accepted"),
    ("drop_features", blind, {"sources/0/rename": {"action": "b"}, "sources/0/drop_features": "b"}, "be released"),
    ("seed", blind, {"seed": 1}, "`seed` does nothing"),
    ("take_seed", blind, {"take_seed": 1}, "`take_seed` does nothing"),
    ("take", blind, {"take": 9}, "but only"),
    ("episodes", blind, {"sources/0/episodes": "1-99"}, "`episodes` has `1-99`, but a ends with episode"),
    ("splits", blind, {"splits": {"train": 0.999, "val": 0.001}}, "no episode falls into the split `val`"),
    ("drop_features", blind, {"drop_features": ["acton"]}, "which no source has"),
    ("drop_features", two_rigs, {"sources/0/drop_features": [WRIST]}, f"`{WRIST}`, which is not the name of a feature"),
    ("rename", two_rigs, {"sources/0/rename": {WRIST: TOP}}, f"`{WRIST}`, which is not the name of a feature"),
    ("rename", two_rigs, {"sources/1/rename": {WRIST: "hand"}}, "as it is dropped"),
    ("function reads", blind, {"transform": {"function": "idle.py:idle", "reads": "acton"}}, "`reads` has `acton`"),
    ("reorder", blind, {"sources/0/reorder": {"state": ["0"]}}, "which is not a feature"),
    ("per_record", two_rigs, {"sources/0/per_record": {"b": {"task": "wave"}}}, "a record of the source `raw/b`"),
    ("per_record", blind, {"exclude": ["b"], "sources/0/per_record": {"b": {"task": "x"}}}, "its record is excluded"),
    ("task", blind, {"sources/0/task": "a", "sources/0/per_record": {"*": {"task": "b"}}}, "`task` is replaced"),
    ("tasks", blind, {"sources/0/task": "wave", "sources/0/tasks": {"pick the cube": "lift"}}, "not the task of any"),
    ("relabel", blind, {"sources/0/relabel": {1: "wave"}, "sources/0/episodes": [0]}, "`relabel` has episode 1"),
    ("episodes", blind, {"sources/0/episodes": [0, 9]}, "has no episode 9"),
    ("exclude_episodes", blind, {"sources/0/exclude_episodes": [9]}, "has no episode 9"),
    ("review", blind, {"review": "r.csv", "sources/0/episodes": [2]}, "the review sheet keeps a#0, which is left out"),
    ("review", blind, {"review": "r.csv", "sources/0/episodes": [2]}, "the review sheet relabels a#1"),
    ("review", blind, {"review": "r.csv", "exclude": ["a"]}, "about a do nothing"),
    ("max_drift", blind_arrays, {"max_drift": 1}, "`max_drift` does nothing"),
    ("images_to_video", two_rigs, {"images_to_video": True}, "`images_to_video` does nothing"),
    ("reencode", images, {"reencode": True}, "`reencode` does nothing"),
    ("encoding codec quality preset keyframe_interval", two_rigs, {"encoding/quality": 9}, "`encoding` does nothing"),
    ("check video", blind, {"check/video": "full"}, "there is no camera"),
    ("resize", two_rigs, {"resize": {"*": [8, 8], TOP: [16, 16]}}, "takes its value from another entry"),
    ("trim idle below", blind, {"trim": {"idle": "action", "below": 0}}, "removes no rows"),
    ("pauses", blind, {"trim": {"start": 0.1, "idle": "action", "below": 0, "pauses": 1}}, "`pauses` cuts nothing"),
    ("margin ends", blind, {"trim": {"start": 1, "margin": 1}}, "`margin` needs `idle`"),
    ("last_row", blind, {"last_row": "drop"}, "`last_row`"),
    ("resample", blind, {"resample": "nearest", "fps": 10}, "`resample` does nothing"),
    ("missing_cameras", two_rigs, {"missing_cameras": "black"}, "`missing_cameras` does nothing"),
    ("trim", blind, {"sources/0/trim": {"start": 0.1}, "trim": {"idle": "action", "below": 0}}, "removes no rows"),
    (
        "channel_order",
        two_rigs,
        {"channel_order": "bgr", "sources": [{"path": "raw/a", "channel_order": "rgb"}]},
        "`channel_order` does nothing",
    ),
    ("delay", blind, {"delay": 0.1}, "`delay` does nothing, as there is no camera"),
    ("turn", blind, {"turn": 90}, "`turn` does nothing"),
    ("crop", two_rigs, {"crop": {WRIST: [0, 0, 8, 8]}}, "which is not a camera"),
    (
        "derive transform",
        blind,
        {"sources/0/derive": {"x": "1"}, "sources/0/per_record": {"*": {"derive": {"x": "2"}}}},
        "`derive` has `x`, which is replaced",
    ),
    ("resize", blind, {"resize": {"*": [8, 8]}}, "which is not a camera"),
    ("hardware decoder", blind, {"hardware/decoder": "nvdec"}, "`decoder: nvdec` does nothing"),
    ("encoder", blind, {"hardware/encoder": "nvenc"}, "`encoder: nvenc` does nothing"),
    ("fps robot_type features task_columns", blind, {"sources/0/fps": 30}, "means nothing for a LeRobot folder"),
    (
        "control_space rate idle_filter include_failures looks fingers",
        blind_arrays,
        {"sources/0/rate": 5},
        "for a Zarr",
    ),
    (
        "batches episode_list",
        campaign,
        {"sources": [{"path": "raw/sim/data/a/*", "batches": "a"}]},
        "one simulator episode",
    ),
    ("flip", blind_arrays, {"sources/0/flip": "both"}, "`flip` does nothing"),
    ("channel_order", blind_arrays, {"sources/0/channel_order": "bgr"}, "`channel_order` does nothing"),
    ("episode_groups", arrays, {"sources/0/episode_groups": "*"}, "`episode_groups` does nothing"),
    ("scale", arrays, {"sources/0/features/action/scale": 2}, "`scale` is only for images"),
    ("flip", arrays, {"sources/0/features/action/flip": "both"}, "`flip` is only for images"),
    ("scale", arrays, {f"sources/0/features/{TOP}/scale": 255}, "its images are not floats"),
    ("names dtype", arrays, {"sources/0/features/dim/dtype": "uint8"}, "`dtype` does nothing for `dim`"),
    ("depth", two_rigs, {"depth": {"*depth": "mm"}}, "`*depth`, which is not a camera or a depth map"),
    ("depth", two_rigs, {"depth": {"*top": "mm"}}, "applies to no depth map"),
    ("rename", blind, {"sources/0/rename": {"action": "x"}, "rename": {"action": "y"}}, "not the name of a feature"),
    ("crop", two_rigs, {"sources/0/crop": {WRIST: [0, 0, 8, 8]}}, "which is not a camera"),
    ("drop_features", blind, {"transform": "idle.py:idle", "drop_features": ["x"]}, "which no source has"),
    ("shift_actions", blind_arrays, {"sources/0/shift_actions": False}, "`shift_actions` does nothing"),
    ("spare_frames", blind_arrays, {"sources/0/spare_frames": 1}, "`spare_frames` does nothing"),
    ("size", arrays, {"sources/0/features/action/size": [8, 8]}, "`size` is only for flat rows"),
    ("from_sheet", blind, {"sources/0/from_sheet": {"ranges": {0: [1, 2]}}}, "this comes from the review sheet"),
    ("records", blind, {"splits": {"val": {"records": ["a", "c"]}}}, "the split `val` has `c`, which is not a record"),
    ("per_task", blind, {"splits": {"val": {"per_task": 9}}}, "`per_task` takes all of them"),
    (
        "clock max_age",
        bag,
        {"sources/0/max_age": 1, "sources/0/features": {"action": {"topic": "/leader", "max_age": 2}}},
        "`max_age` does nothing",
    ),
    ("simulated_time", unstamped_bag, {"sources/0/simulated_time": True}, "neither /clock nor stamps"),
    ("task_topic", bag, {"sources/0/task_topic": "/task"}, "`task_topic` does nothing"),
    ("subtasks", blind, {"sources/0/subtasks": {"field": "steps", "optional": True}}, "`subtasks` does nothing"),
    ("subtasks_as_tasks", blind, {"subtasks_as_tasks": True}, "`subtasks_as_tasks` does nothing"),
    ("message_types", bag, {"sources/0/message_types": "Grip.msg"}, "`message_types` does nothing"),
    ("episode_markers episode_gap", bag, {"sources/0/episode_gap": 1}, "either `episode_markers` or `episode_gap`"),
    ("frames until_end", arrays, {"sources/0/features/action/until_end": True}, "`until_end` does nothing"),
    ("time", bag, {"sources/0/features/action/time": {"rate": 5}}, "`time` goes only with"),
    ("category", blind, {"sources/0/category": "a"}, "`category` means nothing"),
    ("field listing schema code_commit", blind, {"code_commit": "a"}, "means nothing for `kind: lerobot`"),
    ("subsets", fields, {"listing/subsets": {"far": {"city": "z"}}}, "the subset `far`"),
    ("columns", fields, {"listing/columns": {"path": "city"}}, "which episeal fills in itself"),
    ("picture_times", fields, {"field/picture_times": "other"}, "timestamps were not checked"),
    ("arrays", meshes, {"arrays": {"data/action": {"drop": True}}}, "`arrays` does nothing"),
    ("constant", buffers, {"arrays": {"data/goal": {"drop": True, "constant": True}}}, "which is dropped"),
    (
        "preprocessing extra_data normalization pc_points "
        "thinning lambda_points overlapping horizon deduplication_check",
        buffers,
        {"preprocessing/horizon": 4},
        "does nothing for a replay buffer",
    ),
    ("join_videos size_mb seconds", two_rigs, {"join_videos": {"seconds": 0.1}}, "`join_videos` does nothing"),
    ("pose_count min_distance weight_orient", meshes, {"preprocessing/pose_count": 9}, "without `thinning: count`"),
    ("relative", blind, {"exports": [{"format": "rlds", "relative": "elbow"}]}, "`relative` means nothing"),
    ("version", blind, {"exports": [{"format": "openpi", "version": "N1"}]}, "`version` means nothing"),
]
ALWAYS_USED = {
    "the release records it": "description license authors citation repo_id revision date name unit prefix date_key "
    "constants",
    "it says what to read, and a wrong value is refused": "datasets kind sources path from array slice episode_ends "
    "dataset axes step offset id group drop feature a b flags agreements cameras topic stop only file layout labels",
    "it is a limit or a rule, which holds also where nothing meets it": "on_error min_frames drop_duplicates archived "
    "tolerance clip invalid expected_records limit p99_limit min_fraction start end size fit value where keep_releases "
    "files checksum optional placeholders",
    "it is a target": "exports format",
}


def test_every_key_has_an_answer():
    answered = {key for keys in (*(case[0] for case in CASES), *ALWAYS_USED.values()) for key in keys.split()}
    assert {key for section in own_sections() for key in section.key_names()} == answered


@pytest.mark.parametrize(
    ("scene", "edits", "expected"), [case[1:] for case in CASES], ids=[case[0].split()[0] for case in CASES]
)
@pytest.mark.integration
def test_a_setting_that_does_nothing_is_named(project, scene, edits, expected):
    project.dataset |= scene()
    for path, value in edits.items():
        project.dataset = edited(project.dataset, path, value)
    try:
        project.build()
        told = [project.report.replace("<code>", "`").replace("</code>", "`")]
    except (UserError, RecipeError) as refusal:
        told = [str(refusal)]
    assert expected in "\n".join([*told, getattr(project, "said", "")])


def test_a_cameras_own_size_wins_over_a_glob_before_it(project):
    write_recording("raw/a", cameras=(TOP, WRIST), lengths=[4])
    features = project.build(resize={"*": [16, 16], WRIST: [32, 32]}).info["features"]
    assert features[TOP]["shape"] == [16, 16, 3]
    assert features[WRIST]["shape"] == [32, 32, 3]


def test_nothing_is_claimed_of_a_record_without_an_account_but_its_sizes_must_fit(project, monkeypatch):
    write_recording("raw/a", lengths=[4])
    monkeypatch.setattr(Pipeline, "account", property(lambda _: None, lambda *_: None), raising=False)
    assert "source.unused_setting" not in project.build(resize={"*": [16, 16], TOP: [32, 32]}).codes("warning")
    monkeypatch.setattr(pictures, "pattern_for", lambda entries, *_: next(iter(entries), None))
    with pytest.raises(UserError, match="not the one that `resize` gives it"):
        project.build(resize={"*": [16, 16], TOP: [48, 48]})


def test_a_setting_that_one_record_uses_is_not_named(project):
    project.dataset |= two_rigs() | {"sources": ["raw/*"], "missing_cameras": "black"}
    release = project.build(rename={WRIST: "observation.images.hand"}, flip={"*hand": "both"})
    assert "source.unused_setting" not in release.codes("warning")


def test_the_remedy_for_an_empty_split_works(project):
    write_recording("raw/a", cameras=())
    (warning,) = [
        one
        for one in project.build(splits={"train": 0.99, "val": 0.01}).findings("warning")
        if one["code"] == "split.empty"
    ]
    release = project.build(seed=int(re.search(r"`seed: (\d+)`", warning["remedy"])[1]))
    assert release.json("meta/splits/val.json")
    assert "split.empty" not in release.codes("warning")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("raw/*/*.hdf5", {"day/lost": "nowhere", "empty": "empty", "unmounted": "nowhere"}),
        (
            "raw/**/*.hdf5",
            {"day/lost": "nowhere", "empty": "empty", "linked": "does not follow", "unmounted": "nowhere"},
        ),
    ],
)
def test_what_a_glob_passes_over_is_listed(project, pattern, expected):
    write_aloha("raw/day/a.hdf5", size=(32, 32))
    write_aloha("disk/b.hdf5", 1, size=(32, 32))
    Path("raw/empty").mkdir()
    Path("raw/linked").symlink_to("../disk")
    for name in ("raw/unmounted", "raw/day/lost.hdf5"):
        Path(name).symlink_to("/absent")

    with pytest.raises(RecipeError, match="raw/unmounted is a link that leads nowhere") as refusal:
        project.build(sources=[{"path": pattern, "fps": 10, "task": "fold"}])
    line = yaml.safe_load(re.search("`(exclude: .*)`", str(refusal.value))[1])
    assert set(line["exclude"]) == expected.keys() - {"empty"}

    release = project.build(on_error="skip")

    listed = [one["message"] for one in release.findings("warning") if one["code"] == "source.passed_over"]
    for message, (name, why) in zip(listed, expected.items(), strict=True):
        assert re.match(f"`{name}` is .*{why}", message)
    assert "passed over: day/lost" in project.said
    assert "source.passed_over" in project.build(on_error="fail", **line).codes("warning")
    assert "source.passed_over" not in project.build(exclude=list(expected)).codes("warning")


def test_a_link_to_recordings_that_are_found_anyway_stops_nothing(project):
    write_aloha("raw/day/a.hdf5", size=(32, 32))
    Path("raw/latest").symlink_to("day")
    assert project.stale(sources=[{"path": "raw/**/*.hdf5", "fps": 10, "task": "fold"}]) == {"day/a": "new"}
