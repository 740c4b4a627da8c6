"""Formulas give what plain NumPy gives, and can reach nothing else."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episeal.recipe import formulas
from episeal.recipe.formulas import EULER_FORMS, OTHER_FORMS, parse_formula
from episeal.transforms.formulas.functions import FUNCTIONS, evaluate
from episeal.transforms.formulas.values import Channel, FormulaError, Value

X, Y = np.random.default_rng(0).normal(size=(2, 6, 3))
NEXT = [1, 2, 3, 4, 5, 5]


def value_of(text, **arrays):
    values = {name: Value.unnamed(np.asarray(array)) for name, array in arrays.items()}
    named = {"x": X, "arm.y": Y, "odd name": Y}
    return evaluate(parse_formula(text), {n: Value(a, list(map(Channel, "abc"))) for n, a in named.items()} | values)


def result(text, **arrays):
    return value_of(text, **arrays).array


@pytest.mark.parametrize(
    ("text", "expected", "names"),
    [
        ("x * 2 - arm.y / 4", X * 2 - Y / 4, "abc"),
        ('-feature("odd name") ** 2', -(Y**2), "abc"),
        ("x * [1, -1, 2] + 1", X * [1, -1, 2] + 1, "abc"),
        ('concat(x[0:2], arm.y["c"])', np.c_[X[:, :2], Y[:, 2]], "abc"),
        ('[x[["c", "a"]], x[-2]]', X[:, [2, 0, 1]], "cab"),
        ("next(x) - x", X[NEXT] - X, "abc"),
        ("next(next(x))", X[NEXT][NEXT], "abc"),
        ("x - first(x)", X - X[0], "abc"),
        ("clip(x, -0.5, [0.1, 0.2, 0.3])", np.clip(X, -0.5, [0.1, 0.2, 0.3]), "abc"),
        ("where(x > 0 and not arm.y > 0, x, 9)", np.where((X > 0) & (Y <= 0), X, 9), "abc"),
        ("abs(radians(x)) + degrees(x)", np.abs(X * np.pi / 180) + X * 180 / np.pi, "abc"),
        ("atan2(sin(x), cos(x))", np.arctan2(np.sin(X), np.cos(X)), "abc"),
        ("maximum(x, 0) + minimum(x, 0) * sign(x)", np.abs(X), "abc"),
        ("round(sqrt(abs(x)) * 10)", np.round(np.sqrt(np.abs(X)) * 10), "abc"),
        ("rescale(x, [0, 100], [1, -1])", 1 - X / 50, "abc"),
        ("wrap(x * 9)", np.angle(np.exp(9j * X)), "abc"),
        ("wrap(x * 500, 360)", (X * 500 + 180) % 360 - 180, "abc"),
        ("norm(x)", np.linalg.norm(X, axis=1, keepdims=True), [None]),
        ("pad(x, 4)", np.c_[X, np.zeros(6)], ["a", "b", "c", "pad_3"]),
    ],
)
def test_a_formula_gives_what_numpy_gives_and_names_follow(text, expected, names):
    value = value_of(text)
    np.testing.assert_allclose(value.array, expected, atol=1e-12)
    assert [channel.name for channel in value.channels] == list(names)


def test_every_function_that_the_recipe_accepts_exists():
    assert formulas.FUNCTIONS.keys() - {"feature"} == FUNCTIONS.keys()


def test_a_gripper_between_the_thresholds_takes_the_state_that_it_is_heading_for():
    gripper = np.array([[1, 0.6, 0.4, 0, 0.3, 0.7, 1, 0.5]]).T
    assert result("binarize(g, 0.05, 0.95)", g=gripper)[:, 0].tolist() == [1, 0, 0, 0, 1, 1, 1, 1]
    assert result("1 - binarize(g, 0.5)", g=gripper)[:, 0].tolist() == [0, 0, 1, 1, 1, 0, 0, 1]


def test_choosing_channels_rounds_no_large_integer():
    stamps = np.array([[2**62 + 1, 2**62 + 3]])
    assert result("concat(t[1], t[0])", t=stamps).tolist() == [[2**62 + 3, 2**62 + 1]]


def test_a_nan_does_not_hide_in_a_comparison():
    assert np.isnan(result("where(g > 0, 1, 0)", g=[[np.nan]])).all()


def about(axis, angle):
    """Rodrigues' formula."""
    cross = np.cross(np.eye(3), axis)
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def matrix_of(values, form):
    """Each form by its definition, without SciPy."""
    if form.startswith("quat"):
        w, *axis = values if form == "quat_wxyz" else np.roll(values, 1)
        return about(axis / np.linalg.norm(axis), 2 * np.arctan2(np.linalg.norm(axis), w))
    if form == "rotvec":
        return about(values / np.linalg.norm(values), np.linalg.norm(values))
    if form.startswith("euler"):
        a, b, c = (about(np.eye(3)["xyz".index(axis)], angle) for axis, angle in zip(form[-3:], values, strict=True))
        return a @ b @ c if "intrinsic" in form else c @ b @ a
    rows = np.array([values[:3], values[3:6], np.cross(values[:3], values[3:6])])
    return {"matrix": np.resize(values, (3, 3)), "6d_rows": rows, "6d_columns": rows.T}[form]


FORMS = st.sampled_from(OTHER_FORMS) | st.sampled_from(EULER_FORMS)


@settings(max_examples=60)
@given(FORMS, FORMS, st.integers(0, 1000))
def test_a_rotation_is_the_same_in_any_two_forms(old, new, seed):
    vectors = np.random.default_rng(seed).normal(size=(4, 3))
    before = result(f'rotation(v, "rotvec", "{old}")', v=vectors)
    after = result(f'rotation(v, "{old}", "{new}")', v=before)
    for vector, one, other in zip(vectors, before, after, strict=True):
        np.testing.assert_allclose(
            [matrix_of(one, old), matrix_of(other, new)], [matrix_of(vector, "rotvec")] * 2, atol=1e-9
        )


def test_quaternions_do_not_jump_in_sign():
    angles = np.linspace(0, 12, 50)[:, None] * [0, 0, 1]
    quaternions = result('rotation(wrap(v), "euler_extrinsic_xyz", "quat_xyzw")', v=angles)
    assert np.abs(np.diff(quaternions, axis=0)).max() < 0.2


def test_a_relative_pose_is_the_product_of_the_matrices():
    def homogeneous(pose):
        return np.block([[matrix_of(pose[3:], "rotvec"), pose[:3, None]], [np.eye(4)[3]]])

    poses = np.c_[X, Y]
    found = result('relative(p, first(p) + 0.1, "rotvec")', p=poses)
    expected = [np.linalg.inv(homogeneous(poses[0] + 0.1)) @ homogeneous(pose) for pose in poses]
    np.testing.assert_allclose(list(map(homogeneous, found)), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("concat(x", "not a valid formula"),
        ("radian(x)", "did you mean `radians`"),
        ("x.sum()", "is not a formula function"),
        ('__import__("os")', "is not a formula function"),
        ('open("f").name', "cannot hold"),
        ("x[0].__class__", "cannot hold"),
        ("[v for v in x]", "cannot hold"),
        ("lambda: 1", "cannot hold"),
        ("(v := 1)", "cannot hold"),
        ("f'{x}'", "cannot hold"),
        ('"a" * 9', "is text"),
        ("x[x]", "selects no channels"),
        ("0 < x < 1", "chains comparisons"),
        ("clip(x, low=0, high=1)", "without their names"),
        ('rotation(x, "euler", "rotvec")', "not a rotation form"),
        ('rotation(x, "quat_xyzw")', "takes these arguments"),
        ("x" + " + x" * 5000, "characters"),
        ("abs(" * 150 + "x" + ")" * 150, "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_shows_when_the_formula_is_read(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_formula(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x[0:6]", r"\[0:6\] of 3 channels"),
        ("x[3]", "channel 3 of 3"),
        ('x["aa"]', "did you mean `a`"),
        ("x + x[0:2]", "do not fit"),
        ('x + x[["b", "a", "c"]]', "different orders"),
        ("pad(x, 2)", "only adds channels"),
        ("pad(x, 10 ** 9)", "only adds channels"),
        ('rotation(x, "quat_xyzw", "rotvec")', "has 4 channels"),
        ('rotation([x, 9], "quat_xyzw", "rotvec")', "not a quaternion of length 1"),
        ('rotation([x, x], "6d_rows", "rotvec")', "not orthonormal"),
        ('rotation([1, 0, 0, 0, 1, 0, 0, 0, -1], "matrix", "rotvec")', "reflection"),
    ],
)
def test_a_formula_that_does_not_fit_its_features_says_why(text, cause):
    with pytest.raises(FormulaError, match=cause):
        result(text)
