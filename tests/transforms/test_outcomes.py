"""Rewards, flags and values of the next row, when rows are cut or the rate changes."""

from pathlib import Path

import numpy as np
import pytest

from episeal.transforms import rows
from raw_files import film, who, write_hdf5
from recordings import STATE, read_episodes, read_stamp, read_video, video_file, write_recording
from remedies import paste, refusal

LAST = np.arange(8) == 7
ARM = np.array([0, 0, 1, 2, 3, 3, 3, 3], np.float32)
IDLE = {"idle": "arm", "below": 0.5}


def record(**others):
    extra = {
        "arm": ARM,
        "next.done": LAST,
        "next.success": LAST,
        "next.reward": np.array([1, 0, 0, 2, 0, 0, 4, 8], np.float32),
        "is_first": LAST[::-1],
        "is_last": LAST,
        "is_terminal": LAST,
        "discount": 1.0 - LAST,
        "is_valid": np.array([1, 0, 0, 1, 1, 1, 0, 1], bool),
    }
    write_recording("raw/a", fps=10, cameras=(), lengths=[8], extra=extra | others)


def values(release, *names):
    """The values that all these features have."""
    found = [read_episodes(release.root, name)[0].ravel().tolist() for name in names]
    assert found == found[:1] * len(names)
    return found[0]


def test_a_lower_rate_sums_rewards_moves_events_and_samples_states(project):
    record(**{"next.collision": np.arange(8) == 3, "total_reward": np.arange(8.0)})
    release = project.build(fps=5)
    assert values(release, "next.done", "next.success", "is_last", "is_terminal") == [0, 0, 0, 1]
    assert values(release, "next.reward") == [1, 2, 0, 12]
    assert values(release, "next.collision") == [0, 1, 0, 0]
    assert values(release, "discount") == [1, 1, 1, 0]
    assert values(release, "is_valid") == [1, 0, 1, 0]
    assert values(release, "total_reward") == [0, 2, 4, 6]
    proof = release.validation["proof"]
    assert [proof[name] for name in ("next.done", "next.reward", "is_first")] == ["moved", "moved", "copied"]
    assert "time.thinned" not in release.codes("warning")


def test_a_higher_rate_multiplies_nothing(project):
    record(success=np.arange(8) > 5)
    release = project.build(fps=20, resample="nearest")
    assert values(release, "next.done", "next.success", "is_last") == [0] * 15 + [1]
    assert values(release, "is_first") == [1] + [0] * 15
    assert values(release, "next.reward") == [0, 1, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 4, 0, 8]
    assert values(release, "discount") == [1] * 15 + [0]
    assert values(release, "success") == [0] * 13 + [1] * 3


@pytest.mark.parametrize("computed", [{}, {"arm": "arm * 1"}])
def test_a_success_moves_across_idle_rows(project, computed):
    record()
    release = project.build(sources=[{"path": "raw/a", "derive": computed}], trim=IDLE)
    assert values(release, "next.done", "next.success", "is_last", "is_terminal") == [0, 0, 0, 1]
    assert values(release, "is_first") == [1, 0, 0, 0]
    assert values(release, "next.reward") == [0, 0, 2, 12]


@pytest.mark.parametrize("keys", [{"trim": {"end": 0.5}}, {"trim": IDLE | {"end": 0.5}}, {"review": "r.csv"}])
def test_a_success_that_was_cut_off_is_not_claimed(project, keys):
    record()
    Path("r.csv").write_text("episode_id,keep_to\na#0,2\n")
    release = project.build(**keys)
    assert values(release, "next.done", "is_last")[-2:] == [0, 1]
    assert not any(values(release, "next.success", "is_terminal"))
    assert values(release, "next.reward")[-1] == 0
    assert all(values(release, "discount"))
    assert "trim.flag_lost" in release.codes("warning")


def test_the_row_that_next_uses_up_hands_its_outcomes_on(project):
    record()
    derive = {"step": "next(arm) - arm", "own_reward": "next(arm)"}
    release = project.build(fps=5, derive=derive, last_row="drop", rename={"next.reward": "score"})
    assert values(release, "next.done", "next.success") == [0, 0, 1]
    assert values(release, "score") == [1, 2, 12]
    assert values(release, "own_reward") == [1, 3, 3]


def test_a_sum_that_its_type_cannot_hold_is_refused_with_a_remedy(project):
    record(**{"next.reward": np.full(8, 100, np.int8)})
    project.dataset["sources"] = [{"path": "raw/a"}]
    assert values(paste(project, refusal(project, fps=5), "derive"), "next.reward") == [200] * 4


def test_next_observations_are_those_of_the_new_next_row(project):
    state, pictures = who(2, 0, 9), film(2, 0, 9)
    demo = {"obs/state": state[:8], "next_obs/state": state[1:], "next_obs/top": pictures[1:], "actions": state[:8]}
    write_hdf5("raw/a.h5", {f"data/demo_0/{name}": array for name, array in demo.items()})
    release = project.build(sources=[{"path": "raw/*", "fps": 30, "task": "lift"}], fps=10)
    assert read_episodes(release.root, STATE)[0][:, 2].tolist() == [0, 3, 6]
    assert read_episodes(release.root, f"next.{STATE}")[0][:, 2].tolist() == [3, 6, 8]
    video = read_video(video_file(release.root, "next.observation.images.top"))
    assert [read_stamp(picture)[2] for picture in video] == [3, 6, 8]
    assert release.validation["proof"][f"next.{STATE}"] == "moved"

    repeated = paste(project, refusal(project, fps=60, resample="nearest"), "drop_features")
    assert f"next.{STATE}" not in repeated.info["features"]


@pytest.mark.parametrize(
    ("keys", "function", "bug"),
    [
        ({"fps": 5}, "at_another_rate", lambda _name, _role, values, kept: values[kept]),
        ({"fps": 20, "resample": "nearest"}, "at_another_rate", lambda _name, _role, values, kept: values[kept]),
        ({"trim": IDLE}, "after_cut", lambda *given, cut=rows.after_cut: cut(*given[:-1], 0)),
        ({"trim": {"end": 0.5}}, "after_cut", lambda *given, cut=rows.after_cut: cut(*given[:-1], 5)),
    ],
)
def test_the_proof_refuses_an_outcome_that_is_lost_multiplied_or_not_earned(project, monkeypatch, keys, function, bug):
    record()
    monkeypatch.setattr(rows, function, bug)
    assert "differs from its source in the values of" in refusal(project, **keys)


def test_other_spellings_are_outcomes_and_what_describes_a_reward_is_not(project):
    late, half = np.arange(8) == 5, np.full(8, 0.5)
    record(rew=late * 1.0, success_flag=late, reward_prob=half, reward_class=half, reward_scale=half)
    release = project.build(fps=5)
    assert values(release, "rew", "success_flag") == [0, 0, 1, 0]
    assert values(release, "reward_prob", "reward_class", "reward_scale") == [0.5] * 4


def test_what_a_later_formula_makes_an_outcome_is_one_already(project):
    late = np.arange(8) == 5
    record(r=late * 1.0, ok=late, points=late * 0.5, score=late * 3.0)
    derive = {
        "next.reward": "r",
        "next.success": {"value": "ok", "dtype": "bool"},
        "own_reward": "2 * points",
        "task_success": {"value": "score > 1", "dtype": "bool"},
        "is_success": {"value": "arm > 2", "dtype": "bool"},
    }
    release = project.build(fps=5, derive=derive, drop_features=["r", "ok", "points", "score"])
    assert values(release, "next.reward", "next.success", "own_reward", "task_success") == [0, 0, 1, 0]
    assert values(release, "arm") == ARM[::2].tolist()
    assert "time.thinned" not in release.codes("warning")
