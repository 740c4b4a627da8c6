"""`trim.pauses`: idle rows inside an episode are cut, and all that belongs to a row goes or stays with it."""

from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import bags
import damage
import episeal
from episeal.assemble import data_packing
from episeal.checks import expected_rows
from episeal.checks.glitches import find_glitches
from episeal.cli.starter_recipe import start_project
from episeal.cli.surveying import Group, look_into, trim_advice
from episeal.model.episode import Episode
from episeal.model.findings import Findings
from episeal.model.layout import Feature, Layout
from episeal.recipe.transforms import Trim
from episeal.statistics.motion import Motions, Signals
from episeal.transforms import base, pipeline, rows, segments
from episeal.transforms.idle import kept_ranges
from raw_files import film, who, write_hdf5
from recordings import (
    STATE,
    TOP,
    assert_stamps_agree,
    read_episodes,
    read_items,
    read_stamp,
    read_video,
    video_file,
    write_recording,
)
from remedies import paste, refusal, warnings


def walk(*lengths):
    """Return positions that rest, move, rest and so on, for these numbers of steps."""
    steps = np.concatenate([np.full(length, place % 2) for place, length in enumerate(lengths)])
    return np.append(0, steps.cumsum()).astype(np.float32)[:, None]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [(20, 66)]),
        ({"pauses": 1}, [(20, 26), (45, 66)]),
        ({"pauses": 0.99}, [(20, 26), (45, 51), (60, 66)]),
        ({"pauses": 1, "margin": 0.2}, [(18, 28), (43, 68)]),
        ({"pauses": 0.1, "margin": 1}, [(10, 76)]),
        ({"pauses": 1, "ends": []}, [(0, 26), (45, 86)]),
        ({"pauses": 1, "start": 3}, [(45, 66)]),
        ({"pauses": 1, "below": 10}, []),
    ],
)
def test_kept_ranges(keys, expected):
    trim = Trim.model_validate({"idle": "x", "below": 0.5} | keys)
    ranges = kept_ranges(walk(20, 5, 20, 5, 10, 5, 20), 10, trim)
    assert [(run.start, run.stop) for run in ranges] == expected


def test_the_proof_and_the_transform_choose_the_same_rows():
    random = np.random.default_rng(0)
    for _ in range(200):
        values = walk(*random.integers(1, 12, random.integers(2, 8)))
        keys = {"pauses": random.integers(1, 9) / 10, "margin": random.integers(0, 4) / 10, "ends": []}
        trim = Trim.model_validate({"idle": "x", "below": 0.5} | keys)
        expected = expected_rows._without_pauses(np.arange(len(values)), 10, trim, values)
        assert np.concatenate(kept_ranges(values, 10, trim)).tolist() == expected.tolist()


ARM = walk(2, 3, 11, 4, 1)  # it moves from frame 2 to 5, and from 16 to 20
TRIM = {"idle": "arm", "below": 0.5, "pauses": 0.5}
KEPT = [2, 3, 4, 5, 16, 17, 18, 19, 20]
FRAMES = len(ARM)


def record(extra=None, **keys):
    """The second episode has no pause."""
    columns = {"arm": np.concatenate([ARM, walk(0, FRAMES - 1)])}
    columns |= {name: np.concatenate([values, values]) for name, values in (extra or {}).items()}
    return write_recording("raw/a", fps=10, lengths=[FRAMES] * 2, extra=columns, **keys)


def kept_frames(release):
    return read_episodes(release.root, STATE)[0][:, 2].tolist()


def first(release, name):
    return read_episodes(release.root, name)[0].ravel().tolist()


@pytest.mark.parametrize(
    ("storage", "made"),
    [
        ({"gop": 2}, "cut"),
        ({"gop": 2, "codec": "libsvtav1", "version": "v2.1"}, "cut"),
        ({"gop": 11}, "encoded"),
        ({"storage": "image"}, None),
    ],
)
def test_rows_and_pictures_go_together_and_are_accounted_for(project, storage, made):
    record(**storage)
    release = project.build(trim=TRIM, derive={"ahead": f"next({STATE})[2]"}, last_row="hold")

    assert kept_frames(release) == KEPT
    assert first(release, "ahead") == [*KEPT[1:], 20]
    assert_stamps_agree(release.root)
    assert [row["kept_ranges"] for row in release.sheet] == ["2..5 16..20", "0..21"]
    assert episeal.open(release.root).origin(0)["kept_ranges"] == [[2, 5], [16, 20]]
    assert release.validation["pauses_cut_s"] == 1
    assert "Pauses cut out of episodes: 0.02 minutes" in project.report
    if made:
        clips = [episode["origin"]["videos"][TOP]["made"] for episode in release.manifest["episodes"]]
        assert clips[0] == made
        assert clips[1] != "encoded"
        stamps = [read_stamp(one) for file in release.root.rglob("*.mp4") for one in read_video(file)]
        assert [frame for _, episode, frame, _ in stamps if episode == 0] == KEPT


@pytest.mark.parametrize(
    ("keys", "sheet", "frames", "ranges"),
    [
        ({"fps": 5}, ",", [2, 4, 16, 18, 20], "2..4 16..20"),
        ({"fps": 20, "resample": "nearest"}, ",", np.repeat(KEPT, 2).tolist(), "2..5 16..20"),
        ({}, "0,18", [0, 1, *KEPT[:-2]], "0..5 16..18"),
        ({}, "8,", [*range(8, 21)], "8..20"),
        ({"derive": {"ahead": "next(arm)"}, "last_row": "drop"}, ",", KEPT[:-1], "2..5 16..19"),
        ({"sources": [{"path": "raw/a", "trim": TRIM | {"margin": 0.3}}]}, ",", KEPT, "2..5 16..20"),
        ({"sources": [{"path": "raw/a", "trim": TRIM}], "trim": {"start": 0.5}}, ",", KEPT[5:], "17..20"),
        ({"sources": [{"path": "raw/a", "derive": {"arm": "2 * arm"}}]}, ",", KEPT, "2..5 16..20"),
    ],
)
def test_with_the_other_keys_that_choose_rows(project, keys, sheet, frames, ranges):
    record()
    Path("r.csv").write_text(f"episode_id,keep_from,keep_to\na#0,{sheet}\n")
    release = project.build(**{"trim": TRIM, "review": "r.csv"} | keys)
    assert (kept_frames(release), release.sheet[0]["kept_ranges"]) == (frames, ranges)
    assert_stamps_agree(release.root)


def test_a_sources_formula_may_not_look_further_into_a_pause_than_the_release_rests(project):
    record(cameras=())

    def sources(rows, **keys):
        return [{"path": "raw/a", "derive": {"goal": "next(" * rows + "arm" + ")" * rows}, "last_row": "hold"} | keys]

    release = project.build(sources=sources(1), trim=TRIM)
    arm = first(release, "arm")
    assert first(release, "goal") == [*arm[1:], arm[-1]]
    assert "derive.before_rate" in refusal(project, sources=sources(2))
    assert first(project.build(sources=sources(2, trim=TRIM), trim=None), "goal") == [*arm[2:], arm[-1], arm[-1]]


def test_a_sources_function_may_not_look_into_a_pause(project):
    record(cameras=())
    Path("rig.py").write_text(
        "def goal(episode):\n    return {'goal': episode['arm'][[*range(1, len(episode['arm'])), -1]]}\n"
    )
    source = {"path": "raw/a", "transform": "rig.py:goal"}
    assert "derive.before_rate" in refusal(project, sources=[source], trim=TRIM)
    release = project.build(sources=[source | {"trim": TRIM}], trim=None)
    assert first(release, "goal")[:-1] == first(release, "arm")[1:]


def test_a_delayed_camera_stays_as_far_ahead(project):
    record()
    release = project.build(trim=TRIM, delay=0.1)
    assert [read_stamp(item[TOP])[2] - 1 for item in read_items(release.root)[: len(KEPT)]] == KEPT


def test_the_row_before_a_pause_stands_for_its_steps(project):
    frame = np.arange(FRAMES)
    extra = {"next.reward": np.isin(frame, [3, 8, 9]).astype(np.float32), "next.success": frame == 10}
    record(extra | {"next.observation.frame": frame + 1.0, "is_touching": frame == 10}, cameras=())
    release = project.build(trim=TRIM)
    assert first(release, "next.reward") == [0, 1, 0, 2, 0, 0, 0, 0, 0]
    assert first(release, "next.success") == [0, 0, 0, 1, 0, 0, 0, 0, 0]
    assert first(release, "next.observation.frame") == [*KEPT[1:], 21]
    assert ["is_touching" in one["message"] for one in warnings(release, "trim.flag_lost")] == [True]


def test_language_follows(project):
    root = record(cameras=())

    def entry(content, style, camera=None, **time):
        return {"role": "user", "content": content, "style": style, **time, "camera": camera, "tool_calls": None}

    starts = {"reach": 0.0, "wait": 0.7, "grasp": 1.2, "lift": 1.8}
    persistent = [entry(text, "subtask", timestamp=time) for text, time in starts.items()]
    events = [[] for _ in range(2 * FRAMES)]
    events[7] = [entry("go on", "interjection"), entry("where is it?", "vqa", TOP)]
    for name, cells in {"language_persistent": [persistent] * 2 * FRAMES, "language_events": events}.items():
        damage.change_table(root, lambda table, name=name, cells=cells: table.append_column(name, pa.array(cells)))
        damage.set_feature(root, name, dtype="language", shape=[1], names=None)

    items = read_items(project.build(trim=TRIM).root)

    found = {one["content"]: round(one["timestamp"], 6) for one in items[0]["language_persistent"]}
    assert found == {"reach": 0, "grasp": 0.4, "lift": 0.6}
    assert [(row, one["content"]) for row, item in enumerate(items) for one in item["language_events"]] == [
        (4, "go on")
    ]


@pytest.mark.parametrize(("keys", "grasp", "lift"), [({}, 4, 6), ({"fps": 5}, 2, 3)])
def test_a_subtask_in_a_pause_starts_after_it_and_only_the_later_of_two_stays(project, keys, grasp, lift):
    record(cameras=())
    Path("r.csv").write_text('episode_id,subtasks\na#0,"0: reach\n7: wait\n12: grasp\n18: lift"\n')

    release = project.build(trim=TRIM, review="r.csv", subtasks_as_tasks=True, **keys)

    items = [item for item in read_items(release.root) if item["episode_index"] == 0]
    starts = {one["content"]: one["timestamp"] for one in items[0]["language_persistent"]}
    assert starts == {"reach": 0, "grasp": items[grasp]["timestamp"], "lift": items[lift]["timestamp"]}
    assert [item["task"] for item in items] == ["reach"] * grasp + ["grasp"] * (lift - grasp) + ["lift"] * (
        len(items) - lift
    )


def test_segments_follow():
    metadata = {"subtask_names": list("abc"), "subtask_start_frames": [0, 7, 12], "subtask_end_frames": [6, 11, 21]}
    metadata |= {"subtask_start_times": [0, 0.7, 1.2], "subtask_end_times": [0.7, 1.2, 2.2]}
    source = Episode(0, pa.table({"x": range(FRAMES)}), metadata=metadata)
    edited = replace(source, rows=source.rows.take(KEPT), kept_rows=np.array(KEPT), pauses={"source": (range(6, 16),)})
    followed = segments.follow_rows(source, edited, 10, Findings()).metadata
    assert list(followed.values()) == [["a", "c"], [0, 4], [3, 8], [0, 0.4], [0.4, 0.9]]


def write_arrays(state, action=None, **others):
    arrays = {"state": state, "action": state if action is None else action} | others
    write_hdf5("raw/a.hdf5", arrays)
    features = {STATE: "state", "action": "action"} | {name: name for name in others}
    return [{"path": "raw/a.hdf5", "fps": 10, "task": "wave", "channel_order": "rgb", "features": features}]


def test_arrays_of_pictures_and_depth(project):
    depth = np.arange(FRAMES, dtype=np.uint16)[:, None, None] * np.ones((8, 8), np.uint16)
    sources = write_arrays(who(1, 0, FRAMES), arm=ARM, top=film(1, 0, FRAMES), top_depth=depth)
    release = project.build(sources=sources, trim=TRIM)
    assert [read_stamp(picture)[2] for picture in read_video(video_file(release.root, "top"))] == KEPT
    assert read_episodes(release.root, "top_depth")[0][:, 0, 0].tolist() == KEPT


@pytest.mark.parametrize(("gop", "made"), [(2, "cut"), (11, "encoded")])
def test_depth_video_keeps_its_exact_values(project, gop, made):
    root = write_recording("raw/a", fps=10, lengths=[FRAMES], extra={"arm": ARM})
    maps = np.random.default_rng(0).integers(0, 4096, (FRAMES, 64, 64), np.uint16)
    with av.open(str(video_file(root)), "w") as output:
        options = f"lossless=1:keyint={gop}:min-keyint={gop}:open-gop=0:bframes=0:scenecut=0:log-level=none"
        stream = output.add_stream("libx265", rate=10, options={"x265-params": options, "preset": "ultrafast"})
        stream.height, stream.width, stream.pix_fmt = 64, 64, "gray12le"
        for one in [*(av.VideoFrame.from_ndarray(one, format="gray12le") for one in maps), None]:
            output.mux(stream.encode(one))
    damage.set_feature(root, TOP, shape=[64, 64, 1], info={"is_depth_map": True})

    release = project.build(trim=TRIM)

    with av.open(str(video_file(release.root))) as video:
        assert np.array_equal([frame.to_ndarray() for frame in video.decode(video=0)], maps[KEPT])
    assert release.manifest["episodes"][0]["origin"]["videos"][TOP]["made"] == made


def test_sample_times_of_a_bag(project):
    times = range(0, 50 * FRAMES, 50)
    resting = bags.words("/arm", *zip(times, ARM[:, 0].tolist(), strict=True), kind="Float64")
    bags.write_bag("raw/a.mcap", bags.joints(times) + bags.camera(times) + resting)
    sources = bags.source("/top/image_raw/compressed", features={"arm": {"topic": "/arm"}})
    release = project.build(sources=sources, trim=TRIM)
    table = pq.read_table(release.root / "provenance/sample_times.parquet", filters=[("stream", "=", TOP)])
    assert ((table["time_ns"].to_numpy() - bags.START) / bags.MS / 50).tolist() == KEPT


def test_a_gap_in_a_pause_goes_with_it(project):
    creeping = walk(0, 20, 30, 20) + np.linspace(0, 1.5, 71, dtype=np.float32)[:, None]
    root = write_recording("raw/a", fps=10, cameras=(), lengths=[71], extra={STATE: creeping.repeat(5, axis=1)})
    times = (np.arange(71) / 10 + 5 * (np.arange(71) > 35)).astype(np.float32)
    damage.change_table(root, lambda table: damage.replace_column(table, "timestamp", [times]))
    release = project.build(trim=TRIM | {"idle": STATE})
    assert release.sheet[0]["kept_ranges"] == "0..20 50..70"
    assert not {"time.gap", "quality.spike"} & release.codes("warning")


def test_motion_in_a_pause_stops_the_build(project):
    steps = np.diff(walk(0, 10, 20, 10), axis=0).clip(min=0.2) * np.where(np.arange(40) < 35, 1, -1)[:, None]
    state = np.append(0, steps.cumsum())[:, None]
    sources = write_arrays(state, np.append(steps, steps[-1:], axis=0))
    for trim in ({"idle": STATE, "below": 3}, {"idle": "action", "below": 0}):  # it creeps, under a steady command
        message = refusal(project, sources=sources, trim=trim | {"pauses": 1, "ends": []})
        assert f"`{STATE}` moves by" in message
    assert "trim.leap" in paste(project, message, "accept").codes("warning")


def grasping(noise=0.0):
    """The gripper closes in the middle of the pause, and the state does not show it."""
    state = walk(15, 20, 40, 20, 15) + np.random.default_rng(0).normal(0, noise, (111, 2))
    return state, np.column_stack([state, (np.arange(111) >= 55) & (np.arange(111) < 85)])


def test_a_grasp_in_a_pause_stops_the_build(project):
    sources = write_arrays(*grasping())
    assert "`action` moves by 1 in channel 2" in refusal(project, sources=sources, trim=TRIM | {"idle": STATE})
    assert project.build(trim=TRIM | {"idle": "action"}).sheet[0]["kept_ranges"] == "15..35 54..55 75..95"


@pytest.mark.parametrize(
    ("feature", "closed", "travel"),
    [
        ("action", range(45, 60), 1),
        (STATE, range(45, 60), 0.04),
        ("action.gripper", range(45, 60), 1),
        ("action.gripper", range(55, 85), 1),
    ],
)
def test_a_grasp_that_leaves_no_leap_stops_the_build(project, feature, closed, travel):
    arm = walk(15, 20, 40, 20, 15) / 10
    gripper = travel * np.isin(np.arange(111), closed)[:, None].astype(np.float32)
    arrays = {STATE: arm, "action": arm}
    arrays[feature] = np.hstack([arm, gripper]) if feature in arrays else gripper
    sources = write_arrays(arrays.pop(STATE), **arrays)

    message = refusal(project, sources=sources, trim=TRIM | {"idle": STATE})

    assert f"`{feature}` moves in channel" in message
    assert "frames 35 and 75" in message


def test_noise_and_flicker_of_a_gripper_are_no_grasp(project):
    arm, blip = walk(15, 20, 40, 20, 15), np.arange(111)[:, None] == 50
    noise = np.random.default_rng(0).normal(0, 0.1, (111, 1))
    sources = write_arrays(arm, gripper=noise, finger=2047.0 + blip, jaw=0.001 * blip, gripper_effort=1.0 * blip)
    assert project.build(sources=sources, trim=TRIM | {"idle": STATE}).sheet[0]["kept_ranges"] == "15..35 75..95"


@pytest.mark.parametrize(
    ("has_gripper", "idle", "ranges"), [(False, STATE, "13..37 73..97"), (True, "action", "13..37 52..57 73..97")]
)
def test_init_and_the_report_suggest_a_trim_that_does_what_they_say(project, has_gripper, idle, ranges):
    state, action = grasping(noise=0.01)
    extra = {STATE: state, "action": action if has_gripper else state}
    damage.set_feature(write_recording("raw/a", fps=10, cameras=(), lengths=[111], extra=extra), STATE, names=None)
    start_project(Path("new"), [Path("raw")])
    effect, line = (one.strip(" #") for one in Path("new/config/config.yaml").read_text().splitlines()[-4:-2])
    project.build()
    assert line in project.report
    assert effect.partition(". ")[2] in project.report

    keys = yaml.safe_load(line)
    release = project.build(**keys)

    assert (keys["trim"]["idle"], release.sheet[0]["kept_ranges"]) == (idle, ranges)
    assert f"{release.validation['pauses_cut_s']:.1f} s" in effect
    assert "Idle rows" not in project.report


def test_the_report_finds_each_advising_episode_in_its_data_file(project, monkeypatch):
    monkeypatch.setattr(data_packing, "DATA_FILE_EPISODES", 2)
    state, _ = grasping(noise=0.01)
    for source, first in enumerate((0, 3, 7, 9)):
        extra = {STATE: state[first:], "action": state[first:]}
        write_recording(f"raw/{source}", source=source, fps=10, cameras=(), lengths=[111 - first], extra=extra)
    start_project(Path("new"), [Path("raw")])
    effect = Path("new/config/config.yaml").read_text().splitlines()[-4].partition(". ")[2]

    release = project.build()

    assert len(list(release.root.glob("data/*/*"))) == 2
    assert "In 4 episodes" in effect
    assert effect in project.report


@pytest.mark.integration
@pytest.mark.parametrize("recording", ["cr5-lab", "cr5-banana", "cr5-flash-drive"])
def test_the_suggestion_keeps_every_grasp_of_a_real_arm(data, recording):
    root = data / "real" / recording
    trim = trim_advice(Group([look_into(root)])).trim
    for values, action in zip(read_episodes(root, trim.idle), read_episodes(root, "action"), strict=True):
        kept = {row for run in kept_ranges(values, 10, trim) for row in run}
        assert len(kept) < len(values)
        assert all({row, row + 1} <= kept for row in np.flatnonzero(np.diff(action[:, -1])).tolist())


def test_two_joins_are_not_a_spike():
    state = np.linspace(0, 1, 40)[:, None] + np.isin(np.arange(40), [20, 21])[:, None]
    layout = Layout(fps=10, features={STATE: Feature(dtype="float64", shape=[1])})
    motions = Motions([{STATE: state}], Signals.of(layout), 10)
    assert [len(list(find_glitches(motions, layout, [joins]))) for joins in ([], [20, 22])] == [1, 0]


def shifted(runs):
    return [runs[0], *(range(run.start - 1, run.stop) for run in runs[1:])]


BUGS = {
    "its choice of rows": (rows, "between_pauses", lambda right: lambda *given: shifted(right(*given))),
    "the frames of": (base, "_narrowed", lambda right: lambda *given: right(*given)._replace(offsets=())),
    "the values of `next.reward`": (rows, "at_another_rate", lambda _: lambda _name, _role, values, kept: values[kept]),
    "its kept ranges": (pipeline, "with_kept_ranges", lambda right: lambda one: right(replace(one, pauses={"": ()}))),
}


@pytest.mark.parametrize("difference", BUGS)
def test_the_proof_finds_a_planted_bug(project, monkeypatch, difference):
    record({"next.reward": np.ones(FRAMES, np.float32)})
    module, name, spoil = BUGS[difference]
    monkeypatch.setattr(module, name, spoil(getattr(module, name)))
    assert f"differs from its source in {difference}" in refusal(project, trim=TRIM)


@pytest.mark.integration
def test_every_export_has_the_kept_rows(project):
    record()
    project.build(trim=TRIM, exports=["lerobot-v2.1", "lerobot", "tsfile", "rlds", "openpi", "gr00t"])
    for form in project.dataset["exports"]:
        export = project.export(form)
        assert [row["kept_ranges"] for row in export.sheet] == ["2..5 16..20", "0..21"], form
    assert kept_frames(project.export("lerobot-v2.1")) == KEPT
    video = min(project.export("lerobot-v2.1").root.rglob("*.mp4"))
    assert [read_stamp(picture)[2] for picture in read_video(video)] == KEPT
