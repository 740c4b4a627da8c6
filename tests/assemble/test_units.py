"""A channel has one unit and one meaning in all of a release."""

import json

import numpy as np
import pytest

from damage import set_feature, set_info
from motions import reach, write_motions
from recordings import STATE, read_episodes, write_recording
from remedies import paste, refusal, warnings

DEGREES = 180 / np.pi


def arm(name, seed, unit=1):
    pairs = [reach(seed + episode, unit=np.asarray(unit)) for episode in range(2)]
    return write_motions(f"raw/{name}", pairs)


def assert_is_converted(release, feature=STATE):
    np.testing.assert_allclose(read_episodes(release.root, feature)[2], reach(20)[feature == "action"], rtol=1e-6)


@pytest.mark.parametrize(
    ("unit", "cause"),
    [
        (DEGREES, "in degrees in b, and in radians in a"),
        ([DEGREES] * 4 + [1], "in degrees in b"),
        ([1000, 1000, DEGREES, DEGREES, 1], "in degrees and millimetres in b"),
    ],
)
def test_records_in_two_units_are_refused_until_one_is_converted(project, unit, cause):
    arm("a", 10)
    arm("b", 20, unit)
    message = refusal(project, sources=[{"path": "raw/*"}])
    assert cause in message
    release = paste(project, message, "per_record")
    assert_is_converted(release)
    assert_is_converted(release, "action")


@pytest.mark.parametrize("level", ["source", "dataset"])
def test_the_remedy_converts_a_derived_action_only_once(project, level):
    arm("a", 10)
    arm("b", 20, DEGREES)
    keys = {"derive": {"action": f"next({STATE})"}, "last_row": "hold"}
    source = {"path": "raw/*"} | (keys if level == "source" else {})
    release = paste(project, refusal(project, sources=[source], **(keys if level == "dataset" else {})), "per_record")
    np.testing.assert_allclose(read_episodes(release.root, "action")[2][:-1], reach(20)[0][1:], rtol=1e-6)


def test_the_doubt_can_be_accepted_and_padded_robots_raise_none(project):
    arm("a", 10)
    root = arm("b", 20, DEGREES)
    assert "source.mixed_meaning" in project.build(accept=["source.mixed_meaning"]).codes("warning")
    set_info(root, robot_type="other")
    release = project.build(accept=[], derive={name: f"pad({name}, 8)" for name in (STATE, "action")})
    assert "source.mixed_meaning" not in release.codes("warning")


def test_stated_units_must_agree_apart_from_their_spelling(project):
    set_feature(arm("a", 10), STATE, unit="rad")
    set_feature(root := arm("b", 20, DEGREES), STATE, unit="Degrees")
    set_feature(arm("c", 30), STATE, unit="radians")
    message = refusal(project, sources=[{"path": "raw/*"}], drop_features=["action"])
    assert f"unit of `{STATE}`: rad in a; Degrees in b" in message
    assert_is_converted(paste(project, message, "per_record"))
    set_feature(root, STATE, unit="ticks")
    assert "to one unit" in refusal(project, sources=["raw/*"])


def test_a_formula_of_the_dataset_does_not_hide_the_stated_units(project):
    set_feature(arm("a", 10), STATE, unit="m")
    set_feature(arm("b", 20, 1000), STATE, unit="mm")
    keys = {"derive": {STATE: f"{STATE} - first({STATE})"}, "drop_features": ["action"]}
    message = refusal(project, sources=[{"path": "raw/*"}], **keys)
    assert "m in a; mm in b" in message
    assert np.abs(read_episodes(paste(project, message, "per_record").root, STATE)[2]).max() < 2


def test_a_formula_of_the_dataset_does_not_hide_another_order_of_channels(project):
    set_feature(arm("a", 10), STATE, names=list("abcde"))
    set_feature(arm("b", 20), STATE, names=list("bacde"))
    derive = {STATE: {"value": f"{STATE}[0:2]", "names": ["first", "second"]}}
    message = refusal(project, sources=[{"path": "raw/*"}], derive=derive)
    assert "another order in b" in message
    expected = reach(20)[0][:, [1, 0]]
    np.testing.assert_array_equal(read_episodes(paste(project, message, "per_record").root, STATE)[2], expected)
    release = project.build(sources=["raw/*"], derive={STATE: f'{STATE}[["a", "b"]]'})
    np.testing.assert_array_equal(read_episodes(release.root, STATE)[2], expected)


def test_padding_must_stay_zero(project):
    arm("a", 10)
    assert "changes the zeros" in refusal(project, derive={"action": "pad(action, 8) + 1"})
    assert not read_episodes(project.build(derive={"action": "pad(action + 1, 8) * 2"}).root, "action")[0][:, 5:].any()


def test_a_group_with_two_meanings_or_places_is_a_doubt(project):
    for name, is_absolute in (("a", True), ("b", False)):
        groups = {"action": {"arm": {"start": 0, "end": 5, "absolute": is_absolute}}}
        (arm(name, 10 + is_absolute * 10) / "meta/modality.json").write_text(json.dumps(groups))
    assert "`absolute` of action.arm in modality.json: true in a; false in b" in refusal(project)
    for name, start in (("a", 0), ("b", 2)):
        groups = {"action": {"left": {"start": start, "end": start + 2}}}
        (project.root / f"raw/{name}/meta/modality.json").write_text(json.dumps(groups))
    assert "start of action.left (2 channels of `action`) in modality.json: 0 in a; 2 in b" in refusal(project)


def test_an_action_in_degrees_beside_a_state_in_radians_is_copied_with_a_warning(project):
    state, action = reach(1)
    write_motions("raw/a", [(state, np.degrees(action))])
    release = project.build(sources=[{"path": "raw/a"}])
    (found,) = warnings(release, "quality.units")
    assert found["message"] == f"`action` seems to be in degrees, and `{STATE}` in radians"
    np.testing.assert_array_equal(read_episodes(release.root, "action")[0], np.degrees(action))
    assert not warnings(paste(project, found["remedy"], "derive"), "quality.units")


def test_an_episode_in_another_unit_than_its_recording_is_a_doubt(project):
    write_motions("raw/a", [reach(1), reach(2), reach(20, unit=DEGREES)])
    assert "times larger than in episode 0" in refusal(project)
    faults = project.build(on_error="skip").findings("fault")
    assert {(found["code"], found["episode"]) for found in faults} == {("source.mixed_meaning", 2)}
    derive = {name: f"radians({name})" for name in (STATE, "action")}
    sources = [
        {"path": "raw/a", "name": "first", "episodes": [0, 1]},
        {"path": "raw/a", "name": "second", "episodes": [2], "derive": derive},
    ]
    assert_is_converted(project.build(sources=sources, on_error="fail"))


@pytest.mark.parametrize(
    ("unit", "names", "ratio"),
    [
        ([100, 100, 100, 1, 1], None, 100),
        (652, None, 652),
        ([60, 60, 60, 1, 1], ["x", "y", "z", "yaw", "gripper"], 60),
        (1000, [f"joint_{number}" for number in range(5)], "1,000"),
    ],
    ids=["centimetres", "ticks", "lengths are not in degrees", "joints are not in millimetres"],
)
def test_a_unit_that_nothing_shows_gets_its_ratio_and_no_formula(project, unit, names, ratio):
    for root in (arm("a", 10), arm("b", 10, unit)):
        if names:
            set_feature(root, STATE, names=names)
    message = refusal(project, sources=[{"path": "raw/*"}])
    assert f"about {ratio} times larger in b than in a" in message
    assert "per_record" not in message


def test_episodes_that_only_lie_far_apart_are_in_one_unit(project):
    within = np.random.default_rng(0).normal(0, 1, (24, 3))
    apart = np.repeat([0, 60, 120], 8)[:, None]
    write_recording("raw/a", cameras=(), lengths=[8], extra={"action": within[:8]})
    write_recording("raw/b", source=2, cameras=(), lengths=[8] * 3, extra={"action": within + apart})
    assert len(project.build().manifest["episodes"]) == 4
