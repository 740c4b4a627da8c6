"""The measures of motion and their findings do not depend on the episodes that share a batch."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from episeal.checks import motion_checks
from episeal.checks.motion_checks import MotionChecks
from episeal.model.codes import Code
from episeal.model.columns import feature_of, from_numpy
from episeal.model.episode import Episode, Gap, Recording
from episeal.model.findings import Findings
from episeal.model.layout import ACTION, STATE, Layout
from episeal.statistics import angles
from motions import reach

TROUBLES = 14


def troubled(random, number):
    frames = int(random.choice([3, 5, 10, 40, 41]))
    state, action = reach(random.integers(2**32), frames)
    middle, gaps = frames // 2, ()
    match number % TROUBLES:
        case 1:
            state[middle, :2] += 3
        case 2:
            state[middle] = 0
        case 3:
            state[middle // 2 :] = state[middle // 2]
        case 4:
            action = np.degrees(action)
        case 5:
            state[middle:] = np.degrees(state[middle:])
        case 6:
            state, action = np.degrees(state), np.degrees(action)
        case 7:
            state, action = ((side - state[middle]) % (2 * np.pi) for side in (state, action))
        case 8:
            action[:, random.integers(5)] = np.arange(frames) > middle
        case 9:
            gaps = (Gap("timestamp", middle, 5.0),)
        case 10:
            state[:] = 1
        case 11:
            state = random.normal(0, 2, state.shape)
        case 12:
            state[:, :4] /= np.linalg.norm(state[:, :4], axis=1, keepdims=True)
            state[middle:, :4] *= -1
    rows = {STATE: from_numpy(state.astype(np.float32)), ACTION: from_numpy(action.astype(np.float32))}
    return Episode(number, pa.table(rows), gaps=gaps)


def examined(episodes):
    layout = Layout(fps=30, features=dict.fromkeys((STATE, ACTION), feature_of(reach(0)[0])))
    findings = Findings()
    checks = MotionChecks(Recording(Path(), layout, {}, list, {}, set()), findings)
    for episode in episodes:
        findings.add(Code.TIME_DRIFT, "another check has reported this", episode=episode.number)
        checks.add(episode)
    checks.flush()
    return checks.measures, list(findings)


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_gives_what_each_episode_gives_alone(seed, monkeypatch):
    random = np.random.default_rng(seed)
    episodes = [troubled(random, number) for number in range(12 * TROUBLES)]
    together = examined(episodes)
    monkeypatch.setattr(motion_checks, "BATCH_EPISODES", int(random.integers(2, 50)))
    in_batches = examined(episodes)
    monkeypatch.setattr(motion_checks, "BATCH_EPISODES", 1)
    monkeypatch.setattr(angles, "_may_have_angles", lambda values: np.ones(len(values), bool))
    assert together == in_batches == examined(episodes)
    expected = (Code.SPIKE, Code.STATE_FROZEN, Code.MIXED_UNITS, Code.MIXED_MEANING, Code.TIME_GAP)
    assert {finding.code for finding in together[1]} >= {code.id for code in expected}


def test_episodes_of_one_length_are_measured_in_one_go(monkeypatch):
    sizes, motions = [], motion_checks.Motions
    monkeypatch.setattr(motion_checks, "Motions", lambda *given: sizes.append(len(given[0])) or motions(*given))
    monkeypatch.setattr(angles, "_candidates", None)
    state, action = map(from_numpy, reach(0, 10))
    measures, _ = examined([Episode(number, pa.table({STATE: state, ACTION: action})) for number in range(600)])
    assert (sizes, len(measures)) == ([500, 100], 600)
