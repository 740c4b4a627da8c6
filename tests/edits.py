"""Small projects of every kind and format, and at least one edit for every key of a recipe."""

import copy
import shutil
from pathlib import Path

import numpy as np

import bags
import damage
import folders
from episeal.demo.painting import write_painted_boxes
from field_files import FIELD, field_values, write_field
from raw_files import actions, film, who, write_buffer, write_campaign, write_demos, write_hdf5
from recordings import DATA, JOINTS, STATE, TOP, WRIST, write_recording

SMALL = {"lengths": (6, 8, 5), "size": (32, 32)}


def robots():
    for source, name in enumerate("ab"):
        extra = {"spare": np.arange(19) % 2}
        write_recording(f"raw/{name}", source=source, cameras=(TOP, WRIST), extra=extra, **SMALL)
    shutil.copytree("raw/a", "raw/copy")
    write_recording("raw/bad", source=3, cameras=(TOP, WRIST), extra=extra, **SMALL)
    damage.set_cell(Path("raw/bad", DATA), 7, "action", [np.nan] * 3)
    damage.change_table(
        Path("raw/b"), lambda rows: damage.replace_column(rows, "timestamp", [rows["timestamp"].to_numpy() * 1.02])
    )
    Path("review.csv").write_text("episode_id,new_task,decision\na#1,,drop\n")
    check = {
        "flags": {"up": {"feature": "action"}, "down": {"feature": STATE}},
        "agreements": {"same": {"a": {"feature": "action"}, "b": {"feature": STATE, "slice": [0, 3]}}},
        "cameras": {"top": {"age": {"feature": "action"}}},
    }
    return {"sources": [{"path": "raw/*"}], "on_error": "skip", "splits": {"train": 0.5, "val": 0.5}, "check": check}


def transformed():
    write_recording("raw/a", cameras=(TOP, WRIST), **SMALL)
    write_recording("raw/b", source=2, **SMALL)
    for factor in (1, 2):
        Path(f"rig{factor}.py").write_text(f"def fix(episode):\n    return {{'sum': episode['action'] + {factor}}}\n")
    derive = {"step": {"value": f"next({STATE})[2]"}}
    keys = {"trim": {"idle": "action", "below": 45}, "derive": derive, "last_row": "hold", "missing_cameras": "black"}
    return {"sources": [{"path": "raw/*", "transform": "rig1.py:fix"}]} | keys


def images():
    write_recording("raw/a", storage="image", **SMALL)
    return {"sources": [{"path": "raw/*"}]}


def arrays():
    for source, name in enumerate("ab"):
        content = {"command": actions(source, 8), "joints": who(source, 0, 8), "cam": film(source, 0, 8, size=(32, 32))}
        content["levels"] = content["cam"].astype(np.float32) / 2
        write_hdf5(f"raw/{name}.h5", content | {"ends": np.array([4, 8])})
    features = {"action": {"from": [{"array": "command"}]}, "dim": {"from": "levels", "scale": 2}, TOP: {"from": "cam"}}
    source = {"path": "raw/*", "fps": 20, "task": "wipe", "features": features, "episode_ends": "ends"}
    return {"sources": [source], "fps": 10, "resize": {"*": [16, 16], "*top": [24, 24]}, "drop_features": ["joints"]}


def odd_arrays():
    content = {"action": actions(0, 4), "flat": film(0, 0, 4, size=(32, 32)).reshape(4, -1), "late": actions(1, 5)}
    write_hdf5("raw/a.h5", content | {"depth": np.ones((4, 8, 8), np.uint16)})
    return {
        "sources": [
            {"path": "raw/*", "fps": 10, "task": "wipe", "spare_frames": 1, "features": {TOP: {"from": "flat"}}}
        ]
    }


def libero():
    write_demos("raw/a.h5", "libero", [0, 1], frames=4)
    return {"sources": [{"path": "raw/*"}]}


def bag():
    messages = bags.joints(range(0, 400, 10), delay=25) + bags.joints(range(5, 200, 10), topic="/leader")
    messages += [("/clock", "rosgraph_msgs/msg/Clock", ms, {"clock": bags.stamp(ms - 9000)}) for ms in range(0, 450, 5)]
    bags.write_bag("raw/a.mcap", messages + bags.words("/cue", (20, "a"), (110, "b")) + bags.words("/task", (0, "nod")))
    Path("Grip.msg").write_text("float32 width")
    return {"sources": bags.source(episode_markers={"topic": "/cue"}, features={"action": {"topic": "/leader"}})}


def annotated():
    write_buffer("raw/a.zarr", (4, 12), pictures=None)
    Path("raw/steps_1.json").write_text('{"fine": "0: reach\\n3: lift", "coarse": [{"start": 1, "text": "move"}]}')
    subtasks = {"file": "steps_{episode}.json", "field": "fine", "optional": True}
    return {"sources": [{"path": "raw/*.zarr", "fps": 10, "task": "push", "subtasks": subtasks}]}


def episode_files():
    folder = folders.write_episode("raw/a", 0, frames=6)
    folders.write_csv(
        folder / "fast.csv", {"t": np.arange(12) * 50, "late": np.arange(12) * 50 + 20, "q": np.arange(12)}
    )
    folders.write_csv(folder / "other.csv", {"t": np.arange(12) * 60, "q": np.arange(12) / 2})
    (folder / "meta.json").write_text('{"goal": "wipe", "step": "lift", "good": true}')
    (folder / "other.json").write_text('{"goal": "dry"}')
    features = {
        "action": {"from": [{"file": "fast.csv", "field": "q", "time": {"field": "t", "unit": "ms"}}]},
        TOP: None,
    }
    return {"sources": folders.source(features, task={"file": "meta.json", "field": "goal"})}


def campaign():
    write_campaign(Path("raw/sim"))
    return {"sources": [{"path": "raw/sim"}]}


def fields():
    for number, name in enumerate("abc"):
        write_field(f"raw/v1/{name}", field_values(number), {"scene_id": name, "city": "x"})
    return {"kind": "fields", "sources": [{"path": "raw/*/*"}], "field": FIELD, "splits": {"train": 0.5, "val": 0.5}}


def buffers():
    write_buffer("raw/a.zarr", pictures=None, extra={"data/goal": np.ones((16, 2))})
    return {"kind": "zarr", "sources": [{"path": "raw/*"}]}


def meshes():
    write_painted_boxes(Path("raw/boxes"), 0, 2)
    return {"kind": "zarr", "sources": [{"path": "raw/*"}], "preprocessing": {"pc_points": 64}}


# Each edit is the path of a key, and a value that takes effect in that scene.
EDITS = {
    robots: [
        ("description", "Blocks."),
        ("license", "mit"),
        ("authors", ["The lab"]),
        ("citation", "@misc{set}"),
        ("repo_id", "lab/set"),
        ("date", "2026-03-04"),
        ("kind", "zarr"),
        ("exclude", ["copy"]),
        ("only", ["a", "b"]),
        ("keep_releases", 2),
        ("on_error", "fail"),
        ("max_skipped", 0),
        ("drop_features", [WRIST]),
        ("max_drift", 0.001),
        ("review", "review.csv"),
        ("drop_duplicates", True),
        ("min_frames", 6),
        ("fps", 15),
        ("resize", {TOP: [16, 16]}),
        ("reencode", True),
        ("splits", {"val": 0.5, "train": 0.5}),
        ("splits", {"val": {"records": ["b"]}, "test": {"per_task": 1}}),
        ("where", "frames > 5"),
        ("accept", ["picture.depth_unmoved"]),
        ("sources/0/from_sheet", {"kinds": {"label.x": "flag"}}),
        ("seed", 1),
        ("take", "50%"),
        ("take_seed", 1),
        ("take", {"per_task": 1}),
        ("sources/0/take", 1),
        ("where", 'record != "b"'),
        ("sources/0/episodes", "0-1"),
        ("join_videos", True),
        ("join_videos", {"size_mb": 0.005, "seconds": 0.7}),
        ("exports", ["lerobot-v2.1"]),
        ("exports", [{"format": "openpi", "horizon": 3}]),
        ("exports", [{"format": "gr00t", "version": "N1.7", "horizon": 3}]),
        ("exports", [{"format": "lerobot", "relative": ["elbow"]}]),
        ("check/video", "full"),
        ("check/flags", {"down": {"feature": STATE}, "up": {"feature": "action"}}),
        ("check/flags/down/names", ["source"]),
        ("check/flags/up/slice", [0, 1]),
        ("check/flags/down/min_fraction", 1),
        ("check/agreements/same/a/feature", STATE),
        ("check/agreements/same/b/slice", [1, 4]),
        ("check/agreements/same/a", "action * 2"),
        ("check/agreements/same/kind", "angles"),
        ("check/agreements/same/limit", 0),
        ("check/cameras/top/age/unit", "ms"),
        ("check/cameras/top/age/limit", 0),
        ("check/cameras/top/age/p99_limit", 0),
        ("sources/0/path", "raw/[ab]"),
        ("sources/0/name", "lab"),
        ("sources/0/repo_id", "lab/raw"),
        ("sources/0/revision", "abc"),
        ("sources/0/license", "mit"),
        ("sources/0/archived", True),
        ("sources/0/carry", ["nothing"]),
        ("sources/0/episodes", [0, 2]),
        ("sources/0/exclude_episodes", [0]),
        ("sources/0/drop_features", ["spare"]),
        ("sources/0/rename", {WRIST: "observation.images.hand"}),
        ("sources/0/reorder", {STATE: JOINTS[::-1]}),
        ("sources/0/task", "tidy up"),
        ("sources/0/tasks", {"pick the cube": "lift the cube"}),
        ("sources/0/relabel", {2: "wave"}),
        ("sources/0/per_record", {"b": {"exclude_episodes": [1]}}),
        ("sources/0/task_columns", ["spare"]),
    ],
    transformed: [
        ("trim/start", 0.04),
        ("trim/end", 0.04),
        ("trim/idle", STATE),
        ("trim/below", 0),
        ("trim/margin", 0.04),
        ("trim/ends", ["start"]),
        ("trim/pauses", 0.02),
        ("derive/step/value", "next(action)[0]"),
        ("derive/step/names", ["ahead"]),
        ("derive/step/dtype", "int32"),
        ("last_row", "drop"),
        ("transform", "rig2.py:fix"),
        ("transform", {"function": "rig2.py:fix", "files": ["rig1.py"]}),
        ("transform", {"function": "rig2.py:fix", "reads": ["action"]}),
        ("resample", "nearest"),
        ("missing_cameras", None),
        ("rename", {"sum": "total"}),
        ("reorder", {STATE: JOINTS[::-1]}),
        ("delay", {TOP: 0.04}),
        ("sources/0/delay", -0.04),
        ("flip", "both"),
        ("turn", 90),
        ("channel_order", "bgr"),
        ("crop", {TOP: [0, 0, 16, 32]}),
        ("resize", {TOP: {"size": [16, 32], "fit": "pad"}}),
        ("sources/0/trim", {"start": 0.04}),
        ("sources/0/transform", "rig2.py:fix"),
        ("sources/0/derive", {"action": "action * 2"}),
        ("sources/0/per_record", {"b": {"turn": 180}}),
    ],
    images: [("images_to_video", True), ("name", "set")],
    arrays: [
        ("sources/0/fps", 40),
        ("sources/0/drop_features", ["dim"]),
        ("sources/0/robot_type", "arm"),
        ("sources/0/flip", "both"),
        ("sources/0/channel_order", "bgr"),
        ("sources/0/episode_ends", "command"),
        ("sources/0/episode_groups", "takes/*"),
        (
            "sources/0/features",
            {TOP: {"from": "cam"}, "dim": {"from": "levels", "scale": 2}, "action": {"from": [{"array": "command"}]}},
        ),
        ("sources/0/features/action/from/0/array", "joints"),
        ("sources/0/features/action/from/0/slice", [0, 2]),
        ("sources/0/features/action/names", list("abcd")),
        ("sources/0/features/action/dtype", "float32"),
        ("sources/0/features/dim/flip", "vertical"),
        ("sources/0/features/dim/channel_order", "bgr"),
        ("sources/0/features/dim/scale", 1),
        ("resize", {"*top": [24, 24], "*": [16, 16]}),
        ("encoding/codec", "h264"),
        ("encoding/quality", 20),
        ("encoding/preset", 10),
        ("encoding/keyframe_interval", 1),
        ("hardware/encoder", "cpu"),
        ("hardware/decoder", "nvdec"),
    ],
    odd_arrays: [
        ("sources/0/spare_frames", 0),
        (f"sources/0/features/{TOP}/size", [32, 32]),
        ("depth", {"depth": "mm"}),
    ],
    libero: [("sources/0/shift_actions", False)],
    annotated: [
        ("subtasks_as_tasks", True),
        ("sources/0/subtasks", False),
        ("sources/0/subtasks/file", "steps_0.json"),
        ("sources/0/subtasks/field", "coarse"),
        ("sources/0/subtasks/optional", False),
    ],
    bag: [
        ("sources/0/clock", "receive"),
        ("sources/0/simulated_time", True),
        ("sources/0/max_age", 0.001),
        ("sources/0/episode_markers/topic", "/task"),
        ("sources/0/episode_markers/field", "text"),
        ("sources/0/episode_markers/start", "b"),
        ("sources/0/episode_markers/stop", "b"),
        ("sources", bags.source(episode_gap=0.5)),
        ("sources/0/task_topic", "/task"),
        ("sources/0/subtasks/topic", "/cue"),
        ("sources/0/message_types", "Grip.msg"),
        ("sources/0/features/action/topic", "/joint_states"),
        ("sources/0/features/action/field", "effort"),
        ("sources/0/features/action/frames", ["base", "tool"]),
        ("sources/0/features/action/clock", "receive"),
        ("sources/0/features/action/max_age", 0.001),
        ("sources/0/features/action/until_end", True),
    ],
    episode_files: [
        ("sources/0/layout", "unitree"),
        ("sources/0/labels", {"good": {"file": "meta.json", "field": "good"}}),
        ("sources/0/labels", {"good": {"file": "meta.json", "field": "good"}, "odd": {"file": "no", "optional": True}}),
        ("sources/0/task/file", "other.json"),
        ("sources/0/task/field", "step"),
        ("sources/0/task/placeholders", ["wipe"]),
        (f"sources/0/features/{STATE}/file", "other.csv"),
        (f"sources/0/features/{STATE}/field", JOINTS[::-1]),
        (f"sources/0/features/{STATE}/time", {"rate": 20}),
        (f"sources/0/features/{STATE}", {"file": "absent.csv", "optional": True}),
        ("sources/0/features/action/from/0/file", "other.csv"),
        ("sources/0/features/action/from/0/time/file", "other.csv"),
        ("sources/0/features/action/from/0/time/field", "late"),
        ("sources/0/features/action/from/0/time/unit", "s"),
    ],
    campaign: [
        ("sources/0/control_space", "joint_vel"),
        ("sources/0/rate", 5),
        ("sources/0/idle_filter", True),
        ("sources/0/include_failures", True),
        ("sources/0/batches", ["b", "a"]),
        ("sources/0/episode_list", ["a/ep_0000"]),
        ("sources/0/looks", ["base"]),
        ("sources/0/fingers", {"panda_finger_joint1": 0.08}),
    ],
    fields: [
        ("field/dataset", "mask"),
        ("field/unit", "dBW"),
        ("field/step", 0.005),
        ("field/offset", 20000),
        ("field", FIELD | {"step": 0.02, "tolerance": 0.011}),
        ("field", FIELD | {"offset": 10000, "clip": True}),
        ("field/invalid", float(field_values(0).flat[0])),
        ("field/axes", ["timestamps_s"]),
        ("field/picture_times", "other"),
        ("listing/path", "{version}/{sample_id}"),
        ("listing/columns", {"town": "city"}),
        ("listing/id", "x-{record}"),
        ("listing/prefix", "rss"),
        ("listing/date_key", "made"),
        ("listing/group", ["city"]),
        ("listing/subsets", {"first": {"scene_id": "a"}}),
        ("listing/expected_records", 9),
        ("listing/constants", {"qa": "a"}),
        ("sources/0/constants", {"qa": "b"}),
    ],
    buffers: [
        ("schema", "3dcov-train-v1"),
        ("code_commit", "abc"),
        ("sources/0/category", "mine"),
        ("arrays", {"data/action": {"dtype": "float32"}}),
        ("arrays", {"data/goal": {"constant": True}}),
        ("arrays", {"data/goal": {"drop": True}}),
    ],
    meshes: [
        ("preprocessing/extra_data", []),
        ("preprocessing/weight_orient", 0.5),
        ("preprocessing/normalization", "none"),
        ("preprocessing/scale", 100),
        ("preprocessing/pc_points", 32),
        ("preprocessing/seed", 1),
        ("preprocessing/thinning", "position"),
        ("preprocessing/min_distance", 0.2),
        ("preprocessing", {"pc_points": 64, "thinning": "count", "pose_count": 50}),
        ("preprocessing/lambda_points", 3),
        ("preprocessing/overlapping", 0),
        ("preprocessing/horizon", 4),
        ("preprocessing/deduplication_check", "all"),
    ],
}


def edited(dataset, path, value):
    dataset = copy.deepcopy(dataset)
    *parents, last = (int(key) if key.isdecimal() else key for key in path.split("/"))
    place = dataset
    for key in parents:
        place = place[key] if isinstance(place, list) else place.setdefault(key, {})
    place[last] = copy.deepcopy(value)
    return dataset


def nudge(name):
    with damage.editing_rows(Path("raw", name, DATA)) as rows:
        rows[0]["action"][0] += 1


def write_sheet(*rows):
    Path("review.csv").write_text("\n".join(["episode_id,new_task,decision", *rows]))


FILE_EDITS = {
    robots: [
        lambda: write_sheet("a#0,wave,", "b#2,,drop"),
        lambda: write_sheet("a#1,,drop", "copy#1,,keep"),
        lambda: write_sheet("bad#1,,keep"),
        lambda: Path("review.csv").write_text("episode_id,keep_from,set_split,label.x\na#1,2,val,3\n"),
        lambda: Path("review.csv").write_text("episode_id,decision,drop_reason\na#1,drop,dark\n"),
        lambda: Path("review.csv").write_text('episode_id,subtasks\na#1,"0: reach\n3: lift"\n'),
        lambda: nudge("a"),
        lambda: nudge("copy"),
        lambda: Path("raw/a/LICENSE").write_text("Free."),
        lambda: Path("raw/a/data/chunk-000/._file-000.parquet").touch(),
        lambda: Path("raw/empty").mkdir(exist_ok=True),
        lambda: shutil.copytree("raw/b", "raw/0", dirs_exist_ok=True),
    ],
    annotated: [lambda: Path("raw/steps_0.json").write_text('{"fine": "2: push", "coarse": []}')],
    transformed: [
        lambda: shutil.copy("rig2.py", "rig1.py"),
        lambda: shutil.copytree("raw/b", "raw/c", dirs_exist_ok=True),
    ],
    arrays: [lambda: shutil.copy("raw/a.h5", "raw/b.h5"), lambda: shutil.copy("raw/b.h5", "raw/c.h5")],
    campaign: [lambda: shutil.copytree("raw/sim/data/b/ep_0000", "raw/sim/data/a/ep_0007", dirs_exist_ok=True)],
    fields: [lambda: Path("raw/v1/a/metadata.json").write_text('{"scene_id": "z", "city": "y"}')],
    buffers: [lambda: write_buffer("raw/a.zarr", (4, 12), pictures=None, extra={"data/goal": np.ones((16, 2))})],
}
