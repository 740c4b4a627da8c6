"""Datasets as they really come: what follows from the data is repaired, and the rest refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import damage
from damage import change_table, replace_column, set_cell, set_feature, set_info
from episeal.model.findings import UserError
from recordings import (
    DATA,
    EPISODES,
    STATE,
    TOP,
    assert_stamps_agree,
    read_items,
    read_video,
    video_file,
    write_lines,
    write_recording,
    write_table,
    write_video,
)

pytestmark = pytest.mark.integration

TEXTS = ["pick the cube", "open the drawer"]
V2_VIDEO = f"videos/chunk-000/{TOP}/episode_000001.mp4"


def without(*columns, pattern="data/*/*.parquet"):
    return lambda root: change_table(
        root, lambda t: t.drop_columns([c for c in t.column_names if c.startswith(columns)]), pattern
    )


def shifted(column, by):
    return lambda root: change_table(root, lambda t: replace_column(t, column, pa.array(t[column].to_numpy() + by)))


def tasks_as(columns, index=None):
    metadata = {"pandas": json.dumps({"index_columns": index})} if index else None
    return lambda root: write_table(root / "meta/tasks.parquet", pa.table(columns, metadata=metadata))


def as_windows_saves(root):
    for path in [*root.glob("meta/*.json"), *root.glob("meta/*.jsonl")]:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n\r\n")


def tasks_of_the_other_version(root):
    (root / "meta/tasks.parquet").unlink()
    write_lines(root / "meta/tasks.jsonl", [{"task_index": i, "task": text} for i, text in enumerate(TEXTS)])


def leftovers_of_v2(root):
    old = write_recording(root.parent.parent / "old", version="v2.1")
    (old / "meta/info.json").unlink()
    shutil.copytree(old, root, dirs_exist_ok=True)


def gap_in_episode_numbers(root):
    for path in list(root.rglob("episode_000003.*")):
        path.rename(path.with_stem("episode_000007"))
    change_table(root, lambda t: replace_column(t, "episode_index", pa.array([7] * len(t))), "data/*/*7.parquet")
    path = root / "meta/episodes.jsonl"
    path.write_text(path.read_text().replace('"episode_index": 3', '"episode_index": 7'))


REPAIRED = {
    "totals": ("v3.0", lambda root: set_info(root, total_episodes=50, total_tasks=None), "info.totals"),
    "splits": ("v3.0", lambda root: set_info(root, splits={"train": "0:50"}), "info.splits"),
    "template with unknown fields": (
        "v3.0",
        lambda root: set_info(root, data_path="d/{shard}.parquet"),
        "info.template",
    ),
    "template that leaves the folder": (
        "v3.0",
        lambda root: set_info(root, video_path="../../{video_key}.mp4"),
        "info.template",
    ),
    "template that reaches into objects": (
        "v2.1",
        lambda root: set_info(root, data_path="{episode_index.real}"),
        "info.template",
    ),
    "template of absurd width": (
        "v2.1",
        lambda root: set_info(root, data_path="{episode_index:099999999999d}"),
        "info.template",
    ),
    "no templates": ("v2.0", lambda root: set_info(root, data_path=None, video_path=None), "info.template"),
    "wrong chunk size": ("v2.1", lambda root: set_info(root, chunks_size=2), "info.template"),
    "no pointers": ("v3.0", without("data/", "videos/", "dataset_", pattern=EPISODES), "episodes.pointer"),
    "row range": ("v3.0", lambda root: set_cell(root / EPISODES, 2, "dataset_from_index", 0), "episodes.pointer"),
    "start time summed in floats": ("v3.0", lambda root: damage.move_window(root, 1, 0.01), "episodes.pointer"),
    "codec": ("v3.0", lambda root: set_feature(root, TOP, info={"video.codec": "av1"}), "feature.type"),
    "type": ("v3.0", lambda root: set_feature(root, "action", dtype="float64"), "feature.type"),
    "floats declared as flags": ("v3.0", lambda root: set_feature(root, "action", dtype="bool"), "feature.shape"),
    "times declared as integers": ("v3.0", lambda root: set_feature(root, "timestamp", dtype="int64"), "feature.shape"),
    "rate as text": ("v3.0", lambda root: set_info(root, fps="30"), "info.number"),
    "no room in a chunk": ("v2.1", lambda root: set_info(root, chunks_size=0), "info.number"),
    "pointers as floats": (
        "v3.0",
        lambda root: change_table(
            root, lambda t: replace_column(t, "data/file_index", t["data/file_index"].cast("float64")), EPISODES
        ),
        "episodes.pointer",
    ),
    "absurd length": (
        "v2.1",
        lambda root: (path := root / "meta/episodes.jsonl").write_text(path.read_text().replace(": 9", ": 1e30")),
        None,
    ),
    "Finder's episode table": (
        "v3.0",
        lambda root: (root / "meta/episodes/chunk-000/._file-000.parquet").write_text(""),
        "file.stray",
    ),
    "no axis names": ("v2.1", lambda root: set_feature(root, TOP, names=None), "feature.type"),
    "shape": ("v3.0", lambda root: set_feature(root, "action", shape=[7]), "feature.shape"),
    "picture size": ("v3.0", lambda root: set_feature(root, TOP, shape=[480, 640, 3]), "feature.shape"),
    "scalar as a list": (
        "v3.0",
        lambda root: change_table(
            root, lambda t: replace_column(t, "index", pa.array([[i] for i in t["index"].to_pylist()]))
        ),
        "feature.shape",
    ),
    **{
        f"no {name}, {version}": (version, without(name), "feature.derived")
        for name in ("timestamp", "frame_index", "index", "episode_index", "task_index")
        for version in ("v2.1", "v3.0")
    },
    "stray column": (
        "v3.0",
        lambda root: change_table(root, lambda t: t.append_column("__index_level_0__", t["index"])),
        "feature.undeclared",
    ),
    "frames counted from one": ("v3.0", shifted("frame_index", 1), "rows.index"),
    "Unix times": ("v3.0", shifted("timestamp", np.float64(1.7e9)), "time.off_grid"),
    "no statistics": ("v3.0", lambda root: (root / "meta/stats.json").unlink(), "stats.missing"),
    "broken statistics": ("v2.1", lambda root: damage.truncate(root / "meta/episodes_stats.jsonl"), "stats.wrong"),
    "tasks as a plain column": ("v3.0", tasks_as({"task_index": [0, 1], "task": TEXTS}), "tasks.layout"),
    "tasks without numbers": ("v3.0", tasks_as({"text": TEXTS}), "tasks.layout"),
    "tasks out of order": ("v3.0", damage.SILENT_IN_LEROBOT["task rows out of order"][0], "tasks.layout"),
    "tasks of the other version": ("v3.0", tasks_of_the_other_version, "tasks.layout"),
    "unused task": ("v3.0", tasks_as({"task_index": [0, 1, 2], "task": [*TEXTS, "x"]}, ["task"]), "tasks.unused"),
    "episodes out of order": ("v3.0", lambda root: damage.swap_rows(root / EPISODES, 0, 3), "episodes.order"),
    "gap in episode numbers": ("v2.0", gap_in_episode_numbers, "episodes.order"),
    "leftovers of v2.1": ("v3.0", leftovers_of_v2, "file.stray"),
    "Finder's leftovers": (
        "v3.0",
        lambda root: (root / "data/chunk-000/._file-000.parquet").write_bytes(b"\0\5"),
        "file.stray",
    ),
    "a file manager's copy": (
        "v2.1",
        lambda root: shutil.copy(
            root / "data/chunk-000/episode_000001.parquet", root / "data/chunk-000/episode_000001 (1).parquet"
        ),
        "file.stray",
    ),
    "unnamed task index": (
        "v3.0",
        tasks_as(
            {"task_index": [0, 1], "__index_level_0__": pa.array(TEXTS, pa.large_string())}, ["__index_level_0__"]
        ),
        None,
    ),
    "variable lists": (
        "v3.0",
        lambda root: change_table(root, lambda t: replace_column(t, STATE, t[STATE].cast(pa.large_list(pa.float32())))),
        None,
    ),
    "no lengths or tasks listed": ("v3.0", without("length", "tasks", pattern=EPISODES), None),
    "saved on Windows": ("v2.1", as_windows_saves, None),
}


@pytest.mark.parametrize("oddity", REPAIRED)
def test_an_oddity_is_repaired_and_listed(project, oddity):
    version, harm, code = REPAIRED[oddity]
    write_recording("raw/clean", source=2)
    harm(write_recording(project.root / "raw/odd", version=version))

    release = project.build()

    assert code in release.codes("repair") if code else not release.codes("repair")
    assert assert_stamps_agree(release.root) == [(source, episode) for source in (2, 1) for episode in range(4)]
    assert all(item["task"] == TEXTS[int(item[STATE][1]) % 2] for item in read_items(release.root))


def rate_without_a_witness(root):
    set_info(root, fps=10)
    with damage.editing_json(root / "meta/info.json") as info:
        del info["features"][TOP]


def ragged(root):
    change_table(root, lambda t: replace_column(t, "action", t["action"].cast(pa.list_(pa.float32()))))
    set_cell(root / DATA, 14, "action", [1.0])


def refilm_v2(change, **options):
    return lambda root: write_video(root / V2_VIDEO, change(read_video(root / V2_VIDEO)), **options)


def drop_last_entry(root):
    with damage.editing_rows(root / EPISODES) as entries:
        entries.pop()


REFUSED = {
    "Lance": ("v3.0", lambda root: set_info(root, storage_format="lance"), "storage_format is `lance`"),
    "unknown version": ("v3.0", lambda root: set_info(root, codebase_version="v1.6"), "codebase_version"),
    "no rate": ("v3.0", lambda root: set_info(root, fps=0), "fps: Input should be greater than 0"),
    "broken JSON": ("v3.0", lambda root: damage.truncate(root / "meta/info.json"), "meta/info.json: not valid JSON"),
    "JSON nested too deep": ("v3.0", lambda root: (root / "meta/info.json").write_text("[" * 10**6), "recursion limit"),
    "UTF-16": (
        "v2.1",
        lambda root: (root / "meta/tasks.jsonl").write_text("{}", encoding="utf-16"),
        "Save the file as UTF-8",
    ),
    "no info": ("v3.0", lambda root: (root / "meta/info.json").unlink(), "this folder is not a recording"),
    "camera without files": ("v2.1", lambda root: shutil.rmtree(root / "videos"), rf"drop_features: \[{TOP}\]"),
    "one video absent": (
        "v2.1",
        lambda root: (root / V2_VIDEO).unlink(),
        f"episode 1, {V2_VIDEO}: the episode's video file is absent",
    ),
    "one data file absent": ("v3.0", lambda root: (root / DATA).unlink(), "the episode's data file is absent"),
    "column absent": ("v3.0", without("action"), r"drop_features: \[action\]"),
    "names for another width": (
        "v3.0",
        lambda root: set_feature(root, "action", shape=[4], names=list("abcd")),
        "has 4 names",
    ),
    "camera that leaves the folder": (
        "v3.0",
        lambda root: set_feature(root, "../x", dtype="video", shape=[1]),
        "cannot be the name",
    ),
    "ragged rows": ("v3.0", ragged, "episode 1.*rows of unequal length"),
    "null": ("v3.0", lambda root: set_cell(root / DATA, 14, "action", [1.0, None, 2.0]), "holds a null"),
    "rows out of order": ("v3.0", lambda root: damage.swap_rows(root / DATA, 3, 4), "`frame_index` goes from 2 to 4"),
    "length": ("v3.0", lambda root: set_cell(root / EPISODES, 3, "length", 15), "has 14 rows, but its length is 15"),
    "episode listed twice": (
        "v3.0",
        lambda root: set_cell(root / EPISODES, 3, "episode_index", 2),
        "two different entries",
    ),
    "episode not listed": ("v3.0", drop_last_entry, "episodes.unlisted"),
    "one number for two tasks": ("v3.0", tasks_as({"task_index": [0, 0], "task": TEXTS}, ["task"]), "task 0 is both"),
    "window of a discarded take": (
        "v3.0",
        lambda root: set_cell(root / EPISODES, 3, f"videos/{TOP}/to_timestamp", 1.0),
        "21 frames for 14 rows",
    ),
    "a picture too many": ("v2.1", refilm_v2(lambda p: [*p, p[-1]]), "13 frames for 12 rows"),
    "a picture too few": ("v3.0", lambda root: damage.refilm(root, lambda p: p[:-1]), "the file has 23 frames"),
    "another picture size": ("v2.1", refilm_v2(lambda p: [x[:32] for x in p]), "the video is 64x32"),
    "another video rate": ("v2.1", refilm_v2(list, fps=25), "frame 1 is at 0.0400 s"),
    "coarse time base": ("v2.1", refilm_v2(list, container_options={"video_track_timescale": "1000"}), "video.times"),
    "mp4 without its index": ("v3.0", lambda root: damage.truncate(video_file(root), 0.01), "file.unreadable"),
    "rate without a witness": ("v3.0", rate_without_a_witness, "give 30 rows a second, but fps is 10"),
}


@pytest.mark.parametrize("oddity", REFUSED)
def test_what_changes_meaning_is_refused_with_cause_and_remedy(project, oddity):
    version, harm, expected = REFUSED[oddity]
    harm(write_recording(project.root / "raw/odd", version=version))
    with pytest.raises(UserError, match=expected) as refusal:
        project.build()
    assert "Remedy: " in str(refusal.value)
    assert project.record("odd")["status"] != "converted"


def test_an_embedded_picture_that_does_not_decode_is_found(project):
    root = write_recording("raw/a", storage="image")
    set_cell(root / DATA, 14, TOP, {"bytes": b"\x89PNG broken", "path": None})
    project.build()
    with pytest.raises(UserError, match=f"episode 1, {DATA}: `{TOP}` in row 2 does not decode"):
        project.build(check={"video": "full"})


def test_language_columns_pass_through(project):
    event = {"role": "user", "content": "stop", "style": None, "camera": None, "tool_calls": ['{"name": "say"}']}
    for source, cell in ((1, [event]), (2, [])):
        root = write_recording(f"raw/{source}", source=source, cameras=())
        change_table(
            root, lambda table, cell=cell: table.append_column("language_events", pa.array([cell] * len(table)))
        )
        set_feature(root, "language_events", dtype="language", shape=[1], names=None)
        set_info(root, tools=[{"name": "say"}])

    release = project.build()

    assert pq.read_table(release.root / DATA)["language_events"].to_pylist() == [[event]] * 47 + [[]] * 47
    assert release.info["tools"] == [{"name": "say"}]


def test_a_folder_that_links_to_itself_is_listed_once(project):
    Path(write_recording("raw/a", cameras=()), "meta/loop").symlink_to("..")
    assert project.build().info["total_episodes"] == 4
