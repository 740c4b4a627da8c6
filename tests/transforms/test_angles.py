"""An angle that wraps, and a rotation that changes its sign, do not move."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.transform import Rotation

from episeal.checks.glitches import find_glitches
from episeal.checks.similarity import compare_episodes, outlines_of
from episeal.model.columns import from_numpy
from episeal.model.episode import Episode
from episeal.model.findings import ProofError
from episeal.model.layout import Feature, Layout
from episeal.recipe.formulas import parse_formula
from episeal.statistics.angles import find_angles
from episeal.statistics.motion import Motions, Signals, signal_values
from episeal.transforms.formulas.functions import evaluate
from episeal.transforms.formulas.values import Value
from motions import write_motions
from recordings import STATE, read_episodes
from remedies import paste, refusal

ROWS = np.arange(60)
ROCKING = 0.06 * np.sin(ROWS / 3 + 0.4)


def wrapped(angles, turn=2 * np.pi):
    return (angles + turn / 2) % turn - turn / 2


def turning(angles):
    """Rotations about one slanted axis, by half a turn and these angles."""
    return Rotation.from_rotvec((np.pi + angles)[:, None] * [0.6, 0.64, 0.48])


FORMS = {
    "radians": lambda angles: wrapped(np.pi + angles)[:, None],
    "from zero": lambda angles: angles[:, None] % (2 * np.pi),
    "degrees": lambda angles: wrapped(180 + np.degrees(angles), 360)[:, None],
    "euler": lambda angles: np.c_[wrapped(np.pi + angles), 0.2 + angles, wrapped(np.pi - angles)],
    "rotvec": lambda angles: turning(angles).as_rotvec(),
    "quaternion": lambda angles: turning(angles).as_quat(canonical=True),
}
each_form = pytest.mark.parametrize("form", FORMS)


def pose(form, angles):
    return np.c_[0.3 + angles, 0.1 * angles, FORMS[form](angles)].astype(np.float32)


def largest_step(form):
    return 1.5 if form == "degrees" else 0.03


def result(text, **arrays):
    return evaluate(parse_formula(text), {name: Value.unnamed(array) for name, array in arrays.items()}).array


def table_of(state, action):
    feature = Feature(dtype="float32", shape=[state.shape[1]])
    layout = Layout(fps=30, features={STATE: feature, "action": feature})
    return pa.table({STATE: from_numpy(state), "action": from_numpy(action)}), layout


@pytest.mark.parametrize(
    ("form", "axes", "angles"),
    [
        ("rotvec", "xyz", np.c_[np.pi + ROCKING, ROWS / 900, ROWS / 500]),
        ("rotvec", "xyz", np.c_[0 * ROWS, 0 * ROWS, ROWS * np.pi / 20]),
        ("euler_extrinsic_xyz", "xyz", np.c_[np.pi + ROCKING, ROWS / 900, ROWS / 8]),
        ("euler_extrinsic_xyz", "xyz", np.c_[0.3 + ROCKING, 1 + ROWS / 40, ROWS / 500]),
        ("euler_intrinsic_zyz", "ZYZ", np.c_[0.3 + ROCKING, 0.51 - ROWS / 40, ROWS / 500]),
    ],
)
def test_written_rotations_follow_on_from_row_to_row(form, axes, angles):
    rotations = Rotation.from_euler(axes, angles)
    written = result(f'rotation(q, "quat_xyzw", "{form}")', q=rotations.as_quat())
    back = Rotation.from_rotvec(written) if form == "rotvec" else Rotation.from_euler(axes, written)
    assert (back * rotations.inv()).magnitude().max() < 1e-9
    assert np.abs(np.diff(written, axis=0)).max() < 0.16


@each_form
def test_a_difference_across_a_jump_stops_until_it_is_taken_the_short_way(project, form):
    state = pose(form, ROCKING)
    write_motions("raw/a", [(state, state)])
    derive = {"step": f"next({STATE}) - {STATE}", "action": "step * 1"}
    message = refusal(project, derive=derive, drop_features=["step"], last_row="drop")
    assert "derive.angle_jump" in message
    release = paste(project, message, "derive")
    assert 0.015 < np.abs(read_episodes(release.root, "action")[0]).max() < largest_step(form)
    np.testing.assert_array_equal(read_episodes(release.root, STATE)[0], state[:-1])


def test_a_formula_may_wrap_in_its_own_way_or_accept_the_jump(project):
    state = pose("radians", ROCKING)
    write_motions("raw/a", [(state, state)])
    step = f"next({STATE}) - {STATE}"
    derive = {"action": f"wrap({step})", "other": f"({step} + pi) % (2 * pi) - pi"}
    release = project.build(derive=derive, last_row="hold")
    assert np.abs(read_episodes(release.root, "other")[0]).max() < 0.03
    release = project.build(derive={"action": step}, accept=["derive.angle_jump"])
    assert np.abs(read_episodes(release.root, "action")[0]).max() > 6


def test_two_features_may_lie_on_different_sides_throughout():
    above, below = np.full((20, 1), 3.13), np.full((20, 1), -3.13)
    np.testing.assert_allclose(result("difference(x, y)", x=below, y=above), 2 * np.pi - 6.26)
    np.testing.assert_allclose(result("unwrap(x, y)", x=below, y=above), 2 * np.pi - 3.13)


@pytest.mark.parametrize(
    "values",
    [
        np.c_[np.zeros((60, 3)), np.sign(ROCKING)],
        3 * np.sign(ROCKING)[:, None],
        np.random.default_rng(0).uniform(-np.pi, np.pi, (5000, 7)),
        np.random.default_rng(0).normal(size=(5000, 7)),
        np.cumsum(np.where(ROWS == 30, 2 * np.pi, 0.5))[:, None] - 18,
    ],
)
def test_switches_noise_and_fast_degrees_are_no_angles(values):
    assert find_angles(values) == []


def resting_then_moving(form):
    flicker = 1e-5 * (-1.0) ** ROWS[:20]
    return pose(form, np.r_[flicker, 0.02 * ROWS[1:11]])


@each_form
def test_a_resting_arm_is_trimmed_although_its_angle_flickers(project, form):
    state = resting_then_moving(form)
    write_motions("raw/a", [(state, state)])
    release = project.build(trim={"idle": STATE, "below": 0.1})
    np.testing.assert_array_equal(read_episodes(release.root, STATE)[0], state[19:])


def test_the_proof_refuses_a_trim_that_takes_a_wrap_for_motion(project, monkeypatch):
    state = resting_then_moving("radians")
    write_motions("raw/a", [(state, state)])
    monkeypatch.setattr("episeal.transforms.idle.shortest_difference", lambda values, anchors, _: values - anchors)
    with pytest.raises(ProofError):
        project.build(trim={"idle": STATE, "below": 0.1})


@each_form
def test_the_measures_are_those_of_the_motion(form):
    rows, layout = table_of(pose(form, ROCKING[:-2]), pose(form, ROCKING[2:]))
    signals = Signals.of(layout)
    motions = Motions([signal_values(Episode(0, rows), signals)], signals, 30)
    motion = motions.of_episode(0)
    assert motion.measures.largest_jump < largest_step(form)
    assert motion.measures.lag_frames == 2
    assert motion.measures.tracking_error < 1e-4
    assert list(find_glitches(motions, layout)) == []


@each_form
def test_still_episodes_and_near_duplicates_are_found_across_a_jump(form):
    moving = np.r_[0, ROCKING[1:]]
    paths = [moving + 1e-5, moving - 1e-5, 2 * moving, 1e-6 * (-1.0) ** ROWS]
    values = np.vstack([pose(form, path) for path in paths])
    rows, layout = table_of(values, values)
    outlines = outlines_of(rows, np.full(len(paths), len(ROWS)), Signals.of(layout))
    assert compare_episodes([outlines], lambda _: np.zeros(0, np.uint8)) == ([3], {1: 0})
