"""Sampling, clocks, and where a bag's episodes start and end."""

import math
import random
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from bags import JOINTS, MS, START, STATE, TOP, camera, header, joints, source, words, write_bag
from episeal.alignment import sampling
from episeal.alignment.simulation import SimulatedClock
from episeal.cli.starter_recipe import start_project
from episeal.formats.bags import reader
from episeal.model.timing import Cover, TimedStream
from episeal.recipe.loading import read_datasets
from recordings import read_episodes, read_items, read_stamp
from remedies import paste, refusal, warnings

pytestmark = pytest.mark.integration

CAMERA = "/top/image_raw/compressed"
EVERY_10_MS = range(0, 1000, 10)


def times_of(release, episode=0):
    return read_episodes(release.root, STATE)[episode][:, 0].tolist()


def shown(release, name=TOP):
    return [256 * read_stamp(item[name])[1] + read_stamp(item[name])[2] for item in read_items(release.root)]


def commands(*times):
    return [("/command", "std_msgs/msg/Float64MultiArray", ms, {"data": [ms, 1]}) for ms in times]


def test_rows_follow_the_first_cameras_stamps_and_the_release_names_each_sample(project):
    taken = [7, 52, 111, 149, 203, 262, 300, 351]
    write_bag(
        "raw/a.mcap", joints(range(0, 500, 4)) + camera(taken) + camera(range(0, 500, 30), topic="/side", delay=5)
    )
    release = project.build(sources=source(CAMERA, "/side"), trim={"start": 0.05})
    assert shown(release) == taken[1:7]
    assert shown(release, "observation.images.side") == [60, 120, 150, 210, 270, 300]
    assert read_episodes(release.root, STATE)[0].tolist() == [[ms, ms + 0.1] for ms in (52, 108, 148, 200, 260, 300)]
    named = pq.read_table(release.root / "provenance/sample_times.parquet").to_pandas().groupby("stream")
    assert ((named.get_group(STATE).time_ns - START) / MS).tolist() == times_of(release)
    assert ((named.get_group(TOP).tick_ns - START) / MS).tolist() == [57, 107, 157, 207, 257, 307]
    assert [one["delay"] for one in release.manifest["episodes"][0]["origin"]["streams"]] == [0.001, 0.08, 0.005]
    assert "Largest age" in (project.results / "report.html").read_text()


@pytest.mark.parametrize("seed", range(20))
def test_sampling_agrees_with_a_search_of_every_sample(seed):
    draw = random.Random(seed)
    kinds = [draw.random() < 0.5 for _ in range(3)]
    times = [sorted({0, 1000, *draw.sample(range(1000), 30)}) for _ in kinds]
    streams = [TimedStream(str(n), "", "", "", np.array(times[n]) * MS, 1, is_camera=kinds[n]) for n in range(3)]
    aligned = sampling.align(streams, Cover(0, 1000 * MS), 50)
    for row, tick in enumerate(range(0, 1001, 20)):
        moment = min(times[kinds.index(True)], key=lambda one: abs(one - tick)) if any(kinds) else tick
        for own, is_camera, positions in zip(times, kinds, aligned.positions, strict=True):
            nearest = min(own, key=lambda one: abs(one - moment))
            assert own[positions[row]] == (nearest if is_camera else max(one for one in own if one <= moment))


@pytest.mark.parametrize("bug", ["late sample", "late image", "other value", "other image", "missing row"])
def test_the_proof_finds_a_planted_bug(project, monkeypatch, bug):
    write_bag("raw/a.mcap", joints(range(0, 300, 10)) + camera(range(0, 300, 30)))
    align, column, images = sampling.align, reader._Reader._column, reader.PictureStream.of

    def shifted(*arguments):
        aligned = align(*arguments)
        aligned.positions[bug == "late image"][2] += 1
        return aligned

    plants = {
        "other value": (reader._Reader, "_column", lambda self, name, at: column(self, name, [at[0] + 1])),
        "other image": (
            reader.PictureStream,
            "of",
            lambda read, places, said: images(read, places, said | {"times": said["times"][::-1]}),
        ),
        "missing row": (sampling, "_ticks", lambda span, _: np.arange(span.start, span.end - 60 * MS, 50 * MS)),
    }
    monkeypatch.setattr(*plants.get(bug, (sampling, "align", shifted)))
    assert "(proof.rows)" in refusal(project, sources=source(CAMERA))


def test_publishers_that_share_a_topic_each_have_their_own_time(project):
    write_bag("raw/a.bag", joints(EVERY_10_MS) + joints(range(0, 1001, 70), names=["finger"]))
    features = {STATE: {"topic": "joint_states", "names": ["finger", "waist"]}}
    rows = read_episodes(project.build(sources=source(features=features)).root, STATE)[0]
    assert rows[:4].tolist() == [[0.2, 0], [0.2, 50], [70.2, 100], [140.2, 150]]
    write_bag("raw/b.bag", joints(EVERY_10_MS) + joints([0, 70, 140, 980], names=["finger"]))
    assert f"`{STATE}: finger` (/joint_states) is up to" in refusal(project)


def test_a_stale_sample_is_a_fault_of_its_episode(project):
    write_bag("raw/a.mcap", joints(EVERY_10_MS))
    write_bag("raw/b.mcap", joints([*range(0, 300, 10), *range(600, 1000, 10)]))
    told = refusal(project, sources=source())
    assert "is up to 0.260 s old in 4 rows, from 0.40 s on" in told
    assert [row["status"] for row in project.build(on_error="skip", max_skipped=0.6).sheet] == ["included", "skipped"]
    assert times_of(project.build(sources=source(max_age=0.26)), 1)[5:13] == [250, *[290] * 6, 600]


def test_the_stream_that_cuts_an_episode_short_is_named(project):
    write_bag("raw/a.mcap", joints(range(0, 2000, 10)) + commands(0, 120) + camera(range(0, 600, 50)))
    action = {"topic": "/command", "max_age": math.inf, "clock": "receive", "until_end": True}
    told = refusal(project, sources=source(CAMERA, features={"action": action}))
    (warning,) = warnings(paste(project, told, "accept"), "time.cut_short")
    assert CAMERA in warning["message"]


def test_a_camera_that_ends_before_the_state_begins_is_refused(project):
    write_bag("raw/a.mcap", camera(range(0, 200, 50)) + joints(range(500, 1000, 10)))
    features = {TOP: {"topic": CAMERA, "until_end": True}}
    assert "has no image after the other streams" in refusal(project, sources=source(features=features))


def test_a_command_without_stamps_is_held_and_never_changes_the_clock_in_silence(project):
    write_bag("raw/a.mcap", joints(EVERY_10_MS, delay=20) + commands(0, 120, 400))
    action = {"topic": "/command", "max_age": math.inf}
    release = project.build(sources=source(features={"action": action}))
    assert {"time.receive", "time.uncovered"} <= release.codes("warning")
    assert "Give each of those features `clock: receive`" in refusal(
        project, sources=source(clock="header", features={"action": action})
    )
    release = project.build(sources=source(features={"action": action | {"clock": "receive", "until_end": True}}))
    assert times_of(release) == list(range(0, 1000, 50))
    assert read_episodes(release.root, "action")[0][:, 0].tolist() == [0] * 3 + [120] * 5 + [400] * 12
    assert not [code for code in release.codes("warning") if code.startswith("time.")]
    assert project.stale() == {}


def restamped(stamp_of):
    return [(*message[:3], message[3] | stamp_of(message[2])) for message in joints(EVERY_10_MS)]


@pytest.mark.parametrize(
    ("messages", "told"),
    [
        (joints(EVERY_10_MS, offset=203_600), "there is an offset of 203.600 s"),
        (restamped(lambda _: {"header": {}}), "100 of its 100 messages have no timestamp"),
        (restamped(lambda ms: header(min(ms, 500))), "its timestamp is frozen for 0.49 s"),
        (restamped(lambda ms: header(ms + 3000 * (ms > 600))), "its clock jumps or drifts by 3.00 s"),
        (restamped(lambda ms: header(ms % 600)), "steps back 1 time"),
    ],
)
def test_bad_stamps_are_refused_by_topic_and_receive_time_works(project, messages, told):
    write_bag("raw/a.mcap", messages + joints(EVERY_10_MS, topic="/leader"))
    features = {"action": {"topic": "/leader"}}
    said = refusal(project, sources=source(clock="header", features=features))
    assert told in said
    assert "/joint_states" in said
    assert times_of(project.build(sources=source(clock="receive", features=features))) == list(range(0, 1000, 50))


def test_a_small_offset_and_swapped_messages_are_reported(project):
    messages = joints(EVERY_10_MS) + joints(EVERY_10_MS, topic="/leader", delay=600)
    messages[5] = (*messages[5][:2], 75, messages[5][3])
    write_bag("raw/a.mcap", messages)
    told = refusal(project, sources=source(features={"action": {"topic": "/leader", "names": JOINTS}}))
    release = paste(project, told, "clock")
    assert {"time.offset", "time.reordered"} <= release.codes("warning")
    assert times_of(release) == list(range(0, 1000, 50))


@pytest.mark.parametrize(
    ("cues", "markers"),
    [
        (
            words("/cue", (0, False), (100, True), (150, True), (300, False), (500, True), (700, False), kind="Bool"),
            "/cue",
        ),
        (
            words("/cue", (100, "start"), (200, "note"), (300, "stop"), (500, "start"), (700, "stop")),
            {"topic": "/cue", "start": "start", "stop": "stop"},
        ),
    ],
)
def test_markers_cut_episodes_and_a_topic_gives_their_tasks(project, cues, markers):
    write_bag("raw/a", joints(EVERY_10_MS) + cues + words("/task", (20, "open"), (505, "close")))
    release = project.build(sources=source(episode_markers=markers, task_topic="/task", task=None))
    assert [times_of(release, number) for number in (0, 1)] == [[100, 150, 200, 250], [500, 550, 600, 650]]
    assert [row["tasks"] for row in release.sheet] == ["open", "close"]


def test_a_missing_stop_marker_is_reported_and_a_wrong_value_gets_the_real_ones(project):
    write_bag("raw/a", joints(EVERY_10_MS) + words("/cue", (100, "go"), (300, "go"), (500, "end")))
    markers = {"topic": "/cue", "start": "go", "stop": "end"}
    told = refusal(project, sources=source(episode_markers=markers))
    assert len(warnings(paste(project, told, "accept"), "time.markers")) == 1
    assert "It sends: go, end" in refusal(project, sources=source(episode_markers=markers | {"start": "begin"}))


def test_gaps_cut_episodes_and_the_bags_metadata_gives_the_task(project):
    times = [*range(0, 200, 10), *range(3005, 3200, 10)]
    write_bag("raw/a", joints(times), metadata={"lerobot.operator_prompt": "stack"})
    release = project.build(sources=source(episode_gap=1, task=None))
    assert [times_of(release, number) for number in (0, 1)] == [[0, 50, 100, 150], [3005, 3055, 3105, 3155]]
    assert [row["tasks"] for row in release.sheet] == ["stack"] * 2


def test_a_camera_that_resumes_first_takes_no_joints_from_before_the_gap(project):
    images = camera([*range(0, 200, 50), *range(2995, 3200, 50)])
    write_bag("raw/a.mcap", joints([*range(0, 200, 10), *range(3000, 3200, 10)]) + images)
    assert times_of(project.build(sources=source(CAMERA, episode_gap=1)), 1) == [3040, 3040, 3090, 3140]


def test_a_status_that_is_sent_again_and_again_gives_one_episode_and_no_later_task(project):
    status = words("/cue", *((ms, "rec" if 100 <= ms < 400 or ms >= 700 else "idle") for ms in range(0, 1000, 50)))
    write_bag("raw/a.mcap", joints(EVERY_10_MS) + status + words("/task", (690, "close")))
    keys = {"episode_markers": {"topic": "/cue", "start": "rec", "stop": "idle"}, "task_topic": "/task", "task": None}
    keys["accept"] = ["time.markers"]
    assert "episode 0: the episode has no task" in refusal(project, sources=source(**keys))
    release = project.build(sources=source(**keys, relabel={0: "open"}))
    assert [(row["tasks"], row["frames"]) for row in release.sheet] == [("open", "6"), ("close", "6")]


def test_a_text_that_repeats_seldom_starts_an_episode_each_time(project):
    cues = words("/cue", *((ms, "next") for ms in range(0, 12_000, 3000)), (12_000, "done"))
    write_bag("raw/a.mcap", joints(range(0, 12_000, 50)) + cues)
    release = project.build(sources=source(episode_markers={"topic": "/cue", "start": "next"}))
    assert release.info["total_episodes"] == 4


def test_values_that_flow_only_during_episodes_and_a_camera_that_one_bag_lacks(project):
    cues = words("/cue", (0, True), (200, False), (3000, True), (3200, False), kind="Bool")
    write_bag("raw/a.mcap", joints([*range(5, 200, 10), *range(3005, 3200, 10)]) + cues)
    write_bag("raw/b.mcap", joints(range(0, 200, 10)) + cues[:2] + camera(range(0, 200, 50)))
    sources = source(CAMERA, episode_markers="/cue", per_record={"a": {"drop_features": [TOP]}})
    assert times_of(project.build(sources=sources, missing_cameras="black"), 1) == [3005, 3055, 3105, 3155]


@pytest.mark.parametrize("change", [{"episode_gap": 0.5}, {"episode_gap": 2.4}, {"fps": 10}])
def test_decisions_stop_the_build_when_a_bag_is_cut_or_sampled_differently(project, change):
    starts = (0, 2700, 3900, 8000, 12000)
    write_bag("raw/a", joints([start + ms for start in starts for ms in range(0, 500, 10)]))
    Path("r.csv").write_text("episode_id,decision,keep_from\na#0,keep,2\na#2,drop,\n")
    keys = {"episode_gap": 2, "max_age": 3}
    project.build(sources=source(**keys), review="r.csv")
    project.build(trim={"start": 0.1})

    for _ in range(2):
        assert "r.csv, row 2: a#0 " in refusal(project, sources=source(**keys | change))
    assert project.build(sources=source(**keys)).info["total_episodes"] == 3


def test_a_bag_without_the_task_topic_builds_with_the_task_that_the_remedy_asks_for(project):
    write_bag("raw/a", joints(EVERY_10_MS) + words("/task", (0, "open")))
    write_bag("raw/b", joints(range(0, 900, 10)))
    keys = {"task_topic": "/task", "task": None}
    assert "give them a `task` under `per_record`" in refusal(project, sources=source(**keys))
    release = project.build(sources=source(**keys, per_record={"b": {"task": "push"}}))
    assert [row["tasks"] for row in release.sheet] == ["open", "push"]


HELD = {"action": {"topic": "/command", "max_age": math.inf}}


def actions_of(release):
    return read_episodes(release.root, "action")[0][:, 0].tolist()


def test_a_command_without_stamps_does_not_make_a_late_camera_lag(project):
    write_bag("raw/a.mcap", joints(EVERY_10_MS) + camera(range(0, 1000, 50), delay=120) + commands(*EVERY_10_MS))
    release = project.build(sources=source(CAMERA, features=HELD))
    assert shown(release) == times_of(release) == actions_of(release) == list(range(0, 1000, 50))


def test_a_held_command_that_would_cut_off_much_needs_until_end(project):
    write_bag("raw/a.mcap", joints(range(0, 4000, 10), delay=0) + commands(0, 500))
    assert "`until_end: true` to hold" in refusal(project, sources=source(features=HELD))
    for until_end, rows in ((True, 80), (False, 11)):
        features = {"action": HELD["action"] | {"until_end": until_end}}
        assert len(times_of(project.build(sources=source(features=features)))) == rows


def simulation(wall_of, *, tick=10, lag=0, has_wall_stamps=False):
    """Two simulated seconds, which start at 7 s. `wall_of` says when the recorder got each millisecond."""
    messages = []
    for ms in range(0, 2001, 10):
        now = header(ms + 7000 - START // MS)
        found = [(topic, kind, fields if has_wall_stamps else fields | now) for topic, kind, _, fields in joints([ms])]
        if has_wall_stamps:
            found[0][2].update(header(wall_of(ms)))
        if tick and ms % tick == 0:
            found.append(("/clock", "rosgraph_msgs/msg/Clock", {"clock": now["header"]["stamp"]}))
        found += [(topic, kind, fields) for topic, kind, _, fields in commands(ms)]
        messages += [(topic, kind, wall_of(ms) + lag * (topic != "/clock"), fields) for topic, kind, fields in found]
    return messages


SIMULATED_ROWS = list(range(0, 2001, 50))


@pytest.mark.parametrize(
    ("wall_of", "tick"),
    [
        (lambda ms: 4 * ms, 10),
        (lambda ms: ms / 2, 10),
        (lambda ms: 2 * ms, 100),
        (lambda ms: ms + 5000 * (ms > 900), 10),
    ],
    ids=["slow", "fast", "coarse", "paused"],
)
def test_rows_follow_a_simulators_clock(project, wall_of, tick):
    write_bag("raw/a.mcap", simulation(wall_of, tick=tick, lag=tick == 10))
    for keys in ({}, {"clock": "receive"}):
        release = project.build(sources=source(features={"action": {"topic": "/command"}}, **keys))
        assert times_of(release) == actions_of(release) == SIMULATED_ROWS


@pytest.mark.parametrize("keys", [{"tick": 0}, {"has_wall_stamps": True}])
def test_simulated_time_must_be_stated_where_only_the_stamps_or_only_the_ticks_show_it(project, keys):
    write_bag("raw/a.mcap", simulation(lambda ms: 2 * ms, **keys))
    release = paste(project, refusal(project, sources=source(features=HELD)), "simulated_time")
    assert times_of(release) == actions_of(release) == SIMULATED_ROWS
    release = project.build(sources=source(features=HELD, simulated_time=False, clock="receive"))
    assert len(times_of(release)) == 81


def test_a_simulators_pause_is_a_gap_and_its_reset_is_named(project):
    write_bag("raw/a.mcap", simulation(lambda ms: ms + 5000 * (ms > 990)))
    assert times_of(project.build(sources=source(episode_gap=2)), 1) == SIMULATED_ROWS[20:]
    write_bag("raw/a.mcap", simulation(lambda ms: ms) + simulation(lambda ms: ms + 2010))
    told = refusal(project, sources=source())
    assert "the simulator is reset" in told
    assert len(times_of(paste(project, told, "simulated_time", "clock"))) == 81


def test_init_measures_rates_in_simulated_time(project):
    write_bag("raw/a.mcap", simulation(lambda ms: 5 * ms))
    start_project(Path(), [Path("raw")])
    (proposed,) = read_datasets(None)[0].sources
    assert (proposed.fps, proposed.clock) == (30, "header")
    assert len(times_of(project.build(sources=[proposed.given | {"task": "wipe"}]))) == 61


def test_the_proof_finds_a_sample_that_is_misplaced_in_simulated_time(project, monkeypatch):
    write_bag("raw/a.mcap", simulation(lambda ms: 2 * ms))
    place = SimulatedClock.place
    monkeypatch.setattr(SimulatedClock, "place", lambda clock, moments: place(clock, moments) + 30 * MS)
    assert "simulated times" in refusal(project, sources=source(features=HELD))
