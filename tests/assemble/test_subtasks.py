"""Subtasks from the sheet and from sources reach the rows that they were given for, and the exports."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bags
import damage
from episeal.convert import part
from episeal.exports import subtasks as exported
from episeal.formats.bags import reader as bag_reader
from episeal.model.findings import ProofError, UserError
from episeal.transforms import subtasks as transform
from raw_files import write_buffer
from recordings import EPISODES, STATE, TOP, read_items, write_recording
from remedies import refusal

TASK = "pick the cube"
STEPS = {0: "wait quietly", 3: "reach", 4: "hover", 7: "grasp", 11: "retreat"}


def write_sheet(**cells):
    with Path("r.csv").open("w", newline="") as file:
        rows = [
            (name.replace("_", "#"), "\n".join(f"{at}: {text}" for at, text in own.items()))
            for name, own in cells.items()
        ]
        csv.writer(file).writerows([("episode_id", "subtasks"), *rows])


def recording(name="a", source=1, cameras=(), **keys):
    keys = {"fps": 10, "lengths": (12, 12), "tasks": (TASK,), "size": (32, 32)} | keys
    return write_recording(f"raw/{name}", source=source, cameras=cameras, **keys)


def with_columns(root, **cells):
    rows = pq.read_table(root / EPISODES).to_pylist()
    pq.write_table(pa.Table.from_pylist([row | cells for row in rows]), root / EPISODES)


def active(item):
    begun = [one for one in item["language_persistent"] if one["timestamp"] <= item["timestamp"]]
    subtasks = sorted((one["timestamp"], one["content"]) for one in begun if one["style"] == "subtask")
    return subtasks[-1][1] if subtasks else None


def starts(release, episode=0):
    first = next(item for item in read_items(release.root) if item["episode_index"] == episode)
    return {round(one["timestamp"] * release.info["fps"]): one["content"] for one in first["language_persistent"]}


def at_frame(steps, frame):
    return next((steps[start] for start in sorted(steps, reverse=True) if start <= frame), None)


def holds(release, word):
    for path in filter(Path.is_file, release.root.rglob("*")):
        content = str(pq.read_table(path).to_pylist()).encode() if path.suffix == ".parquet" else path.read_bytes()
        if word.encode() in content:
            return path.name
    return None


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"trim": {"start": 0.4, "end": 0.1}, "fps": 5},
        {"fps": 27, "resample": "nearest", "trim": {"start": 0.1}},
        {"delay": -0.2},
    ],
)
def test_each_row_has_the_subtask_of_its_source_frame(project, keys):
    recording(cameras=(TOP,) * ("delay" in keys))
    recording("b", 2, cameras=(TOP,) * ("delay" in keys), lengths=(9,))
    write_sheet(a_1=STEPS)
    release = project.build(review="r.csv", **keys)
    items = read_items(release.root)
    expected = [at_frame(STEPS, item[STATE][2]) if item["episode_index"] == 1 else None for item in items]
    assert list(map(active, items)) == expected
    assert set(starts(release, 1).values()) == set(expected) - {None}
    assert {item["task"] for item in items} == {TASK}


def test_they_follow_a_cut_pause(project):
    recording(extra={"x": np.tile(np.float32([0, 1, 2, 3, 3, 3, 3, 3, 3, 4, 5, 6]), 2)})
    write_sheet(a_1={2: "reach", 5: "dawdle", 6: "grasp", 10: "lift"})
    release = project.build(review="r.csv", trim={"idle": "x", "below": 0.1, "pauses": 0.2})
    frames = [item[STATE][2] for item in read_items(release.root) if item["episode_index"] == 1]
    assert frames == [0, 1, 2, 3, 8, 9, 10, 11]
    assert starts(release, 1) == {2: "reach", 4: "grasp", 6: "lift"}
    assert "language.left_out" in release.codes("warning")
    assert holds(release, "dawdle") is None


def test_a_frame_that_does_not_exist_is_refused_with_its_row(project):
    recording()
    write_sheet(a_0=STEPS, a_1={12: "late"})
    said = refusal(project, review="r.csv", on_error="skip")
    assert "r.csv, row 3, a#1: `subtasks` has frame 12, and the source's last frame is 11" in said


def test_editing_one_converts_nothing_and_moves_no_split_or_duplicate(project):
    shutil.copytree(recording(cameras=(TOP,), lengths=[12] * 4), "raw/copy")
    write_sheet()
    keys = {"splits": {"train": 0.5, "val": 0.5}, "resize": {TOP: [16, 16]}, "drop_duplicates": True}
    places = [(row["status"], row["split"]) for row in project.build(review="r.csv", **keys).sheet]
    conversions = project.conversions()
    for steps in (STEPS, {5: "lift"}):
        write_sheet(**{f"a_{number}": steps for number in range(4)})
        release = project.build(subtasks_as_tasks=True)
        assert starts(release) == steps
        assert [(row["status"], row["split"]) for row in release.sheet] == places
    assert project.conversions() == conversions
    assert [item["task"] for item in read_items(release.root)[:12]] == [TASK] * 5 + ["lift"] * 7


def test_a_release_with_black_cameras_keeps_them_as_a_source(project):
    recording(cameras=(TOP,))
    recording("b", 2)
    write_sheet(b_0=STEPS)
    shutil.copytree(project.build(review="r.csv", missing_cameras="black").root, "first")
    write_sheet()
    release = project.build(sources=["first"], missing_cameras=None, trim={"start": 0.3}, subtasks_as_tasks=True)
    tasks = [item["task"] for item in read_items(release.root) if item["episode_index"] == 2]
    assert tasks == [at_frame(STEPS, frame) for frame in range(3, 12)]


@pytest.mark.parametrize(
    "keys",
    [{"fps": 27}, {"fps": 5}, {"fps": 7, "trim": {"start": 0.1}}, {"sources": [{"path": "first", "subtasks": False}]}],
)
def test_those_of_a_sources_language_follow_a_new_rate_or_are_turned_off(project, keys):
    recording(lengths=(12,))
    write_sheet(a_0=STEPS)
    shutil.copytree(project.build(review="r.csv").root, "first")
    write_sheet()
    items = read_items(
        project.build(**{"sources": ["first"], "resample": "nearest" if "fps" in keys else None} | keys).root
    )
    expected = [at_frame(STEPS, item[STATE][2]) if "fps" in keys else None for item in items]
    assert list(map(active, items)) == expected
    assert {one["content"] for one in items[0]["language_persistent"]} == set(expected) - {None}


def test_they_stay_with_the_episode_that_they_were_written_for(project):
    recording()
    write_sheet(a_0=STEPS)
    project.build(review="r.csv")
    shutil.rmtree("raw/a")
    recording(source=2)
    assert "r.csv, row 2: a#0 " in refusal(project)


def segments(steps):
    ends = [*list(steps)[1:], 12]
    return [
        {"start_frame": at, "end_frame": end, "action_text": steps[at]} for at, end in zip(steps, ends, strict=True)
    ]


def test_agibots_segments_are_read_and_the_words_of_cut_ones_are_nowhere(project):
    with_columns(recording(), action_config=segments(STEPS))
    write_sheet(a_1={0: "loiter", 2: "push"})
    release = project.build(review="r.csv", trim={"start": 0.3, "end": 0.1})
    assert [starts(release, 0), starts(release, 1)] == [{0: "reach", 1: "hover", 4: "grasp"}, {0: "push"}]
    assert holds(release, "hover")
    assert [holds(release, word) for word in ("quietly", "retreat", "loiter")] == [None] * 3
    write_sheet()
    for keys in ({"subtasks": False}, {"drop_features": ["action_config"]}):
        assert "language_persistent" not in project.build(sources=[{"path": "raw/a"} | keys]).info["features"]


def test_segments_that_the_sheet_replaces_are_nowhere(project):
    for name, source, text in (("a", 1, "mistaken"), ("b", 2, "right")):
        root = recording(name, source, lengths=(12,))
        with_columns(root, action_config=segments({0: text}), sub_tasks=[{"start": 0, "end": 12, "text": text}])
    write_sheet()
    assert holds(project.build(review="r.csv"), "mistaken")
    write_sheet(a_0={0: "push"})
    for sealed in (project.build(exports=["openpi"]), project.export("openpi")):
        assert holds(sealed, "mistaken") is None
    assert [line.get("action_config") for line in lines(sealed, "episodes")] == [None, segments({0: "right"})]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([{"start": 12, "text": "late"}], "has frame 12, and the source's last frame is 11"),
        ([{"start": 2, "text": "one"}, {"start": 2, "text": "other"}], "two subtasks start at frame 2"),
        ([{"start": 0.5, "text": "seconds"}], "segment 0 of `steps` needs a whole"),
    ],
)
def test_a_sources_unusable_subtask_is_a_fault(project, steps, expected):
    with_columns(recording(), steps=steps)
    assert expected in refusal(project, sources=[{"path": "raw/a", "subtasks": {"field": "steps"}}])


def test_a_file_beside_arrays_gives_them(project):
    write_buffer("raw/a.zarr", (4, 12), pictures=None)
    Path("raw/steps_1.txt").write_text("5: lift\n0: reach\n")
    source = {"path": "raw/*.zarr", "fps": 10, "task": "push"}
    release = project.build(sources=[source | {"subtasks": {"file": "steps_{episode}.txt", "optional": True}}])
    assert [starts(release, 0), starts(release, 1)] == [{}, {0: "reach", 5: "lift"}]
    assert "need a `file`" in refusal(project, sources=[source | {"subtasks": {"topic": "/step"}}])


@pytest.fixture
def bag(project):
    cues = bags.words("/cue", (100, True), (300, False), (500, True), (700, False), kind="Bool")
    steps = [(90, "reach"), (140, "reach"), (160, "slip"), (190, "grasp"), (290, "drop"), (560, "lift"), (600, "")]
    bags.write_bag("raw/a.mcap", bags.joints(range(0, 800, 10)) + cues + bags.words("/step", *steps))
    project.recipe(sources=bags.source(episode_markers="/cue", subtasks={"topic": "/step"}))


@pytest.mark.usefixtures("bag")
def test_a_topic_gives_them_to_the_rows_that_follow_within_one_episode(project):
    release = project.build()
    assert [starts(release, 0), starts(release, 1)] == [{0: "reach", 2: "grasp"}, {2: "lift"}]
    bags.write_bag(
        "raw/b.mcap", bags.joints(range(5, 300, 10)) + bags.words("/cue", (0, True), (200, False), kind="Bool")
    )
    assert "add `optional: true`" in refusal(project)
    optional = bags.source(episode_markers="/cue", subtasks={"topic": "/step", "optional": True})
    assert starts(project.build(sources=optional), 2) == {}


def test_the_sheet_replaces_only_the_subtasks_of_a_sources_language(project):
    def entry(content, style, timestamp):
        return {"role": "assistant", "content": content, "style": style, "timestamp": timestamp}

    cells = [[entry("a plan", "plan", 0.0), entry("lift it", "task_aug", 0.0), entry("old", "subtask", 0.5)]] * 24
    root = recording()
    damage.change_table(root, lambda table: table.append_column("language_persistent", pa.array(cells)))
    damage.set_feature(root, "language_persistent", dtype="language", shape=[1], names=None)
    recording("b", 2)
    write_sheet(a_1={2: "new"})
    items = read_items(project.build(review="r.csv", subtasks_as_tasks=True).root)
    assert [item["task"] for item in items] == [TASK] * 5 + ["old"] * 7 + [TASK] * 2 + ["new"] * 10 + [TASK] * 24
    assert [one["content"] for one in items[12]["language_persistent"]] == ["a plan", "new"]
    assert "holds more than subtasks" in refusal(project, exports=["lerobot-v2.1"])


def lines(export, name):
    return list(map(json.loads, (export.root / f"meta/{name}.jsonl").read_text().splitlines()))


def test_exports_hold_them_as_gr00t_does(project):
    recording()
    exports = [{"format": "gr00t", "horizon": 4}, "openpi", "lerobot", "tsfile", "rlds"]
    for cells in ({"a_1": {2: "reach", 7: "grasp"}}, {"a_0": {0: "grasp"}, "a_1": {2: "reach", 7: "grasp"}}):
        write_sheet(**cells)
        project.build(review="r.csv", exports=exports)
        export = project.export("gr00t")
        texts = {line["task_index"]: line["task"] for line in lines(export, "tasks")}
        rows = pq.read_table(export.root / "data/chunk-000/episode_000001.parquet")
        numbers = rows["annotation.human.subtask"].to_pylist()
        assert list(map(texts.get, numbers)) == [TASK] * 2 + ["reach"] * 5 + ["grasp"] * 5
        exports = exports[:2]
    for name in ("gr00t", "openpi"):
        segments = [tuple(one.values()) for one in lines(project.export(name), "episodes")[1]["sub_tasks"]]
        assert segments == [(0, 2, TASK), (2, 7, "reach"), (7, 12, "grasp")]


def plant(monkeypatch, module, name, change):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: change(right, *arguments))


BUGS = {
    "a row late": ("starts_among", lambda right, subtasks, frames: right(subtasks, frames - 1)),
    "trim ignored": ("starts_among", lambda right, subtasks, frames: right(subtasks, np.arange(len(frames)))),
    "a cut one stays": ("starts_among", lambda right, subtasks, frames: right(subtasks, frames) | {99: "retreat"}),
    "between rows": ("with_subtasks", lambda right, rows, starts, fps: right(rows, starts, fps * 1.001)),
    "tasks late": ("texts_of_rows", lambda right, rows, fps: [None, *right(rows, fps)[:-1]]),
}


@pytest.mark.parametrize("bug", BUGS)
def test_the_proof_finds_a_planted_bug(project, monkeypatch, bug):
    recording()
    write_sheet(a_0=STEPS)
    plant(monkeypatch, transform, *BUGS[bug])
    with pytest.raises((ProofError, UserError), match="a#0 differs from its source and the review sheet"):
        project.build(review="r.csv", trim={"start": 0.2, "end": 0.1}, subtasks_as_tasks=True)


def test_the_proof_finds_wrong_steps_between_source_frames(project, monkeypatch):
    recording()
    write_sheet(a_0=STEPS)
    plant(monkeypatch, part, "step_pattern", lambda right, rows: [1])
    with pytest.raises((ProofError, UserError), match="in its subtasks"):
        project.build(review="r.csv", fps=5)


@pytest.mark.usefixtures("bag")
def test_the_proof_finds_a_topics_subtasks_a_row_late(project, monkeypatch):
    plant(monkeypatch, bag_reader, "subtasks_at", lambda right, moments, *others: right(moments - 50_000_000, *others))
    with pytest.raises((ProofError, UserError), match="in its subtasks"):
        project.build()


@pytest.mark.parametrize(("form", "expected"), [("gr00t", "its tasks are not"), ("openpi", "`sub_tasks` are not")])
def test_the_proof_finds_a_bug_in_an_export(project, monkeypatch, form, expected):
    recording()
    write_sheet(a_0=STEPS)
    plant(monkeypatch, exported, "texts_of_rows", lambda right, rows, fps: [None, *right(rows, fps)[:-1]])
    assert expected in refusal(project, review="r.csv", exports=[{"format": form, "horizon": 4}])
