"""The measures of motion, and the warnings of episodes that went wrong."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from episeal.checks.glitches import find_glitches
from episeal.model.columns import feature_of
from episeal.model.layout import Layout
from episeal.release.verification import check
from episeal.statistics.motion import Motions, Signals, sparc
from motions import FRAMES, LAG, reach, write_motions
from recordings import STATE, TOP
from remedies import warnings


def examined(state, action):
    layout = Layout(fps=30, features={STATE: feature_of(state), "action": feature_of(action)})
    motions = Motions([{STATE: state, "action": action}], Signals.of(layout), 30)
    return motions.measures[0], [(glitch.code.id, glitch.frames) for _, glitch in find_glitches(motions, layout)]


def test_smoothness_has_its_published_value():
    assert sparc(np.exp(-5 * np.arange(-1, 1, 0.01) ** 2)[None], 100)[0] == pytest.approx(-1.41403, abs=1e-5)


def test_the_measures_of_a_known_motion():
    state = np.concatenate([np.zeros(31), np.arange(1, 31)])[:, None] * np.ones(3)
    measures, _ = examined(state, np.vstack([state[3:], state[-1:] + np.arange(1, 4)[:, None]]) + 0.25)
    assert measures.idle_share == 0.5
    assert measures.largest_jump == 1
    assert measures.lag_frames == 3
    assert measures.tracking_error == 0.25


@pytest.mark.parametrize("step", [6.3, 360])
def test_a_step_of_a_full_turn_counts_where_the_channel_is_no_angle(step):
    state = step * np.arange(60)[:, None] * np.ones(3)
    assert examined(state, state)[0].largest_jump == step


def test_commands_of_change_have_no_tracking_error():
    state, action = reach(0)
    assert examined(state, action - state)[0].tracking_error is None


@given(st.integers(0, 10**6), st.sampled_from([1, 57.3, 1000]))
def test_a_sound_motion_has_its_lag_and_no_glitch_in_any_unit(seed, unit):
    measures, glitches = examined(*reach(seed, unit=unit))
    assert measures.lag_frames == LAG
    assert glitches == []


GLITCHES = {
    "all drop to zero": (np.s_[40:43], lambda _: 0, "quality.spike", (40, 42)),
    "all start at zero": (np.s_[:2], lambda _: 0, "quality.spike", (0, 1)),
    "one drops to zero": (np.s_[40:43, 1], lambda _: 0, "quality.spike", (40, 42)),
    "one spikes": (np.s_[7:8, 2], lambda values: 3 * values, "quality.spike", (7, 7)),
    "all freeze": (np.s_[30:60], lambda values: values[0], "quality.frozen_state", (30, 59)),
    "all freeze throughout": (np.s_[:], lambda values: values[0], "quality.frozen_state", (0, FRAMES - 1)),
    "one freezes": (np.s_[20:80, 1], lambda values: values[0], "quality.frozen_state", (20, 79)),
}


@pytest.mark.parametrize("name", GLITCHES)
@pytest.mark.parametrize("unit", [1, 57.3])
def test_a_glitch_is_found_at_its_frames(name, unit):
    where, change, code, frames = GLITCHES[name]
    for seed in range(10):
        state, action = reach(seed, unit=unit)
        state[where] = change(state[where])
        assert examined(state, action)[1] == [(code, frames)]


def test_a_wrapping_angle_a_pause_and_a_stopped_gripper_are_no_glitches():
    state, action = reach(3)
    state[:, 0] = action[:, 0] = np.where(np.arange(FRAMES) // 3 == 9, -3.14, 3.14)
    state[20:70, 4] = state[20, 4]
    assert examined(*(np.insert(one, [50] * 30, one[50], axis=0) for one in (state, action)))[1] == []


def test_a_build_and_a_check_name_each_bad_episode(project):
    pairs = [reach(seed) for seed in range(6)]
    noise = np.random.default_rng(0).normal(0, 1e-3, (FRAMES, 5)).astype(np.float32)
    pairs[1] = pairs[1][0][:1] + noise, pairs[1][1][:1] + 0 * noise
    pairs[2][0][30:60] = pairs[2][0][30]
    pairs[4][0][40:43] = 0
    root = write_motions("raw/a", pairs)

    release = project.build(trim={"start": 1 / 3})

    found = {
        (one["code"], one["episode"], *one.get("frames", ())) for one in release.findings("warning") if one["episode"]
    }
    assert found == {("quality.no_motion", 1), ("quality.frozen_state", 2, 20, 49), ("quality.spike", 4, 30, 32)}
    assert release.info["total_episodes"] == 6
    assert release.sheet[0]["lag_frames"] == str(LAG)
    assert release.sheet[0]["smoothness"] in (project.results / "report.html").read_text()
    checked = json.loads(json.dumps(check(release.root).as_json()))
    assert [str(one["largest_jump"]) for one in checked["episodes"]] == [row["largest_jump"] for row in release.sheet]
    assert {one.episode for one in check(root).findings if one.code.startswith("quality")} == {1, 2, 4}


@pytest.mark.parametrize(("source", "is_copy"), [(1, True), (254, False)])
def test_a_near_duplicate_needs_like_images_and_is_named_across_splits(project, source, is_copy):
    pairs = [reach(seed, 30) for seed in range(3)]
    write_motions("raw/a", pairs, cameras=[TOP], size=(32, 32))
    write_motions(
        "raw/b", [(pairs[0][0], pairs[0][1] + 1e-3), reach(9, 30)], cameras=[TOP], size=(32, 32), source=source
    )

    release = project.build(splits={"test": {"records": "b"}})

    assert [row["near_duplicate_of"] for row in release.sheet] == ["", "", "", "a#0" * is_copy, ""]
    assert [one["episode"] for one in warnings(release, "split.near_duplicate")] == [3] * is_copy
    assert [one.episode for one in check(release.root).findings if one.code == "split.near_duplicate"] == [3] * is_copy


@pytest.mark.parametrize(
    "name",
    [
        "cr5-lab",
        "cr5-banana",
        "cr5-flash-drive",
        "gr1-v20",
        "reachy-v30-novideo",
        "rebot-v30-stateonly",
        "bridge-v30",
        "robomind-ur-v30",
    ],
)
def test_the_real_recordings_raise_no_false_alarm(data, name):
    result = check(data / "real" / name)
    ours = ("quality.spike", "quality.frozen_state", "quality.no_motion", "quality.units")
    # One arm stands still after its first row, and one records the same joint positions while it moves.
    true_alarms = {"cr5-lab": {("quality.no_motion", 2)}, "robomind-ur-v30": {("quality.frozen_state", 0)}}
    assert {(one.code, one.episode) for one in result.findings if one.code in ours} == true_alarms.get(name, set())
    assert [one["near_duplicate_of"] for one in result.examined.episodes] == [None] * result.examined.counts["episode"]


def test_many_dropouts_are_each_found_and_do_not_make_an_episode_idle():
    state, action = reach(7)
    clean = examined(state, action)[0].idle_share
    for start in range(5, FRAMES - 5, 15):
        state[start : start + 3] = 0
    measures, found = examined(state, action)
    assert found
    assert measures.idle_share < clean + 0.35


def test_noise_is_idle_and_a_joint_that_changes_its_sign_is_a_spike():
    still = 40 + np.random.default_rng(0).normal(0, 0.02, (FRAMES, 6))
    assert examined(still, still)[0].idle_share > 0.95
    state, action = (one + 5 for one in reach(2))
    state[40:43, 1] *= -1
    assert len(examined(state, action)[1]) == 1
