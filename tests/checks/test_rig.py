import numpy as np
import pytest

from episeal.checks.rotations import errors
from episeal.model.findings import UserError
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
        ({"flags": {"ok": {"feature": "rig", "slice": [3, 9]}}}, "not within 4 channels"),
        ({"flags": {"ok": {"feature": "__import__('os')"}}}, "no numeric feature"),
        ({"agreements": {"tip": CHECK["agreements"]["tip"] | {"kind": "quaternion"}}}, "both need 4"),
    ],
)
def test_a_limit_or_a_wrong_channel_fails_the_build(rig, check, expected):
    with pytest.raises(UserError, match=expected):
        rig.build(check=check)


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
