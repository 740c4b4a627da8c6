import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from episeal.checks.rotations import errors
from episeal.model.findings import UserError
from episeal.recipe.mistakes import RecipeError
from recordings import STATE, write_recording

CHECK = {
    "flags": {"tracker_valid": {"feature": "rig", "slice": [0, 1]}},
    "agreements": {
        "tip": {"a": {"feature": "rig", "slice": [1, 3]}, "b": {"feature": STATE, "names": ["episode", "frame"]}}
    },
    "cameras": {"Cam2": {"frame_age": {"feature": "rig", "slice": [3, 4], "unit": "ms"}}},
}


@pytest.fixture
def rig(project):
    lengths = (12, 12, 9, 14)
    frames = np.concatenate([np.arange(length) for length in lengths])
    values = np.stack([np.arange(47) != 30, np.repeat(np.arange(4), lengths), frames, np.arange(47)], axis=1).astype(
        np.float32
    )
    values[13, 2] += 0.25
    write_recording("raw/a", cameras=(), extra={"rig": values})
    return project


def test_the_declared_checks_give_their_keys(rig):
    validation = rig.build(check=CHECK).validation
    assert (validation["tracker_valid_frames"], validation["tip_max_error"]) == (46, 0.25)
    assert validation["camera_diagnostics"] == {
        "Cam2": {"frame_age_p99_ms": pytest.approx(45.54), "frame_age_max_ms": 46}
    }


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ({"flags": {"ok": CHECK["flags"]["tracker_valid"] | {"min_fraction": 1}}}, "episode 2: ok is set in 46 of 47"),
        ({"agreements": {"tip": CHECK["agreements"]["tip"] | {"limit": 0.2}}}, "episode 1: tip_max_error is 0.25"),
        ({"cameras": {"c": {"age": {"feature": "rig", "limit": 45}}}}, "episode 3: c age_max is 46"),
        ({"cameras": {"c": {"age": {"feature": "rig", "p99_limit": 5}}}}, "c age_p99"),
        ({"flags": {"ok": {"feature": STATE, "names": ["griper"]}}}, "did you mean `gripper`"),
        ({"flags": {"ok": {"feature": "rig", "slice": [3, 9]}}}, r"it takes \[3:9\] of 4 channels"),
        ({"flags": {"ok": {"feature": "rig", "names": ["0"], "min_fraction": 1}}}, "ok is set in 46 of 47"),
        ({"flags": {"ok": {"feature": "frames"}}}, "reads no feature"),
        ({"flags": {"ok": {"feature": "__import__('os')"}}}, "no numeric feature"),
        ({"agreements": {"tip": CHECK["agreements"]["tip"] | {"kind": "quaternion"}}}, "both need 4"),
    ],
)
def test_a_limit_or_a_wrong_channel_fails_the_build(rig, check, expected):
    with pytest.raises(UserError, match=expected):
        rig.build(check=check)


def agreement(a, b, **keys):
    return {"agreements": {"x": {"a": a, "b": b} | keys}}


def test_a_stored_pose_is_checked_against_a_recomputed_one(project):
    base, tip = Rotation.random(47, rng=1), Rotation.random(47, rng=2)
    stored = (base.inv() * tip).as_quat()
    stored[13] = (Rotation.from_quat(stored[13]) * Rotation.from_rotvec([0, 0, 0.1])).as_quat()
    poses = {name: np.hstack([np.zeros((47, 3)), one.as_quat()]) for name, one in {"base": base, "tip": tip}.items()}
    write_recording("raw/a", cameras=(), extra=poses | {"stored": stored})
    sides = {"value": 'relative(tip, base, "quat_xyzw")[3:7]'}, {"feature": "stored"}

    release = project.build(check=agreement(*sides, kind="quaternion"))

    assert release.validation["x_max_error"] == pytest.approx(0.1)
    recorded = yaml.safe_load((release.root / "provenance/recipe.yaml").read_text())["check"]["agreements"]["x"]
    assert recorded["a"] == sides[0]
    assert recorded["b"] == {"feature": "stored", "names": None, "slice": None}
    with pytest.raises(UserError, match=r"episode 1: x_max_error is 0\.1,"):
        project.build(check=agreement(*sides, kind="quaternion", limit=1e-6))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("next(rig)[3] - rig[3]", 1),
        ("rig[3]", "next(next(rig))[3] - 2"),
        ("1 / (next(rig)[3] - rig[3])", "fps / 30"),
        (f'{STATE}["frame"]', "frame_index"),
    ],
)
def test_formulas_run_on_each_episode_without_the_rows_that_next_lacks(rig, a, b):
    assert rig.build(check=agreement(a, b, limit=0)).validation["x_max_error"] == 0


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("rigg[0]", "rig[0]", r"agreements\.x\.a: `rigg\[0\]`: there is no numeric feature `rigg`; did you mean `rig`"),
        ("rig[0]", f'{STATE}["griper"]', r"agreements\.x\.b: .*did you mean `gripper`"),
        ("rig[0:2]", {"feature": "rig"}, "a has 2 channels and b 4"),
        ("pi", 3, "neither a nor b reads a feature"),
        ("1 / rig[0]", 1, "episode 2: check.agreements.x: a is inf in row 6"),
        ("rig[0]", "sqrt(rig[0] - 1)", "episode 2: check.agreements.x: b is nan in row 6"),
        ('rotation(rig, "quat_xyzw", "rotvec")', "rig[0:3]", "episode 0: check.agreements.x: `rotation.*row 1"),
        ("next(" * 14 + "rig" + ")" * 14, "rig", "no episode is long enough"),
    ],
)
def test_a_formula_that_does_not_fit_fails_the_build_without_a_limit(rig, a, b, expected):
    with pytest.raises(UserError, match=expected):
        rig.build(check=agreement(a, b))


@pytest.mark.parametrize(
    ("side", "expected"),
    [
        ("rig +", r"x\.a\.value: `rig \+` is not a valid formula"),
        ("nrom(rig)", "did you mean `norm`"),
        ({"value": "rig", "slice": [0, 1]}, r"x\.a: give a formula as `value`, or `feature`"),
        ({"valeu": "rig"}, r"x\.a: unknown key `valeu`"),
        ({"names": ["a"]}, r"x\.a\.feature: this key is required"),
    ],
)
def test_a_mistake_in_a_side_is_found_in_the_recipe(project, side, expected):
    with pytest.raises(RecipeError, match=expected):
        project.recipe(check=agreement(side, "rig"))


def about_z(angle):
    c, s = np.cos(angle), np.sin(angle)
    return {
        "quaternion": [np.cos(angle / 2), 0, 0, np.sin(angle / 2)],
        "rotvec": [0, 0, angle],
        "matrix": [c, -s, 0, s, c, 0, 0, 0, 1],
        "rot6d": [2 * c, 2 * s, 0, -s, c, 0],
        "angles": [0, 0, angle],
    }


@pytest.mark.parametrize("kind", about_z(0))
@pytest.mark.parametrize(("a", "b", "angle"), [(0.3, 0.8, 0.5), (1, 1 + 1e-9, 1e-9), (3.1, 3.2 - 2 * np.pi, 0.1)])
def test_the_error_of_a_rotation_is_the_angle_between(kind, a, b, angle):
    assert errors(kind, np.array([about_z(a)[kind]]), np.array([about_z(b)[kind]])) == pytest.approx([angle], rel=1e-5)
