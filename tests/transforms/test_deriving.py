"""`derive` and `transform` in whole builds."""

import json
from pathlib import Path

import numpy as np
import pytest

import edits
from episeal.model.findings import UserError
from episeal.recipe.mistakes import RecipeError
from episeal.video import proved
from project import snapshot
from recordings import JOINTS, STATE, TOP, assert_stamps_agree, read_episodes, write_recording

DELTA = {"action": f"next({STATE}) - {STATE}"}


@pytest.mark.parametrize("last_row", ["drop", "hold"])
def test_next_stays_within_its_episode(project, last_row):
    source = write_recording("raw/a")

    release = project.build(derive=DELTA, last_row=last_row)

    for state, action in zip(read_episodes(source, STATE), read_episodes(release.root, "action"), strict=True):
        expected = np.diff(state, axis=0, append=state[-1:]).astype(np.float32)
        assert np.array_equal(action, expected[:-1] if last_row == "drop" else expected)
    assert len(assert_stamps_agree(release.root)) == 4
    assert release.info["features"]["action"] == {"dtype": "float32", "shape": [5], "names": JOINTS}
    assert release.validation["proof"] == {STATE: "copied", "action": "computed", TOP: "copied"}
    assert f"next({STATE})" in (release.root / "README.md").read_text()
    actions = np.concatenate(read_episodes(release.root, "action"))
    assert release.json("meta/stats.json")["action"]["mean"] == pytest.approx(actions.mean(axis=0))


def test_next_needs_last_row(project):
    with pytest.raises(RecipeError, match="last_row"):
        project.recipe(derive=DELTA)


def test_a_source_derives_first_and_dropped_features_can_still_be_read(project):
    source = write_recording("raw/a", cameras=())
    project.dataset["sources"] = [
        {"path": "raw/a", "rename": {"action": "degrees"}, "derive": {"arm": "radians(degrees)"}}
    ]
    derive = {"helper": "arm * 2", "action": {"value": f'concat(helper, {STATE}["gripper"])', "dtype": "float64"}}

    release = project.build(derive=derive, drop_features=["degrees", "arm", "helper", STATE])

    assert release.validation["proof"] == {"action": "computed"}
    action, state = (np.concatenate(read_episodes(source, name)) for name in ("action", STATE))
    expected = np.c_[np.radians(action).astype(np.float32) * 2, state[:, 4]]
    assert np.array_equal(np.concatenate(read_episodes(release.root, "action")), expected)


@pytest.mark.parametrize("scene", [edits.arrays, edits.campaign, edits.images])
def test_every_format_is_trimmed_and_derived(project, scene):
    project.dataset |= scene()
    plain = project.build()
    fps, before = plain.info["fps"], read_episodes(plain.root, "action")

    release = project.build(trim={"start": 1 / fps}, derive={"action": "-action"})

    for old, new in zip(before, read_episodes(release.root, "action"), strict=True):
        assert np.array_equal(new, -old[1:].astype(np.float32))


@pytest.mark.parametrize(
    ("derived", "told"),
    [
        ("observation.stat * 2", f"did you mean `{STATE}`"),
        (f'{STATE}["griper"]', "did you mean `gripper`"),
        (f"{TOP} / 255", "does not hold numbers"),
        ({"value": "action", "names": ["a"]}, "names"),
        (f'1 / ({STATE}["frame"] - 13)', r"(?s)episode 3.*`odd: 1 / \(observation.*row 13 gives inf"),
        ({"value": "action", "dtype": "int32"}, "which int32 cannot hold"),
    ],
)
def test_a_formula_that_fails_is_named_with_its_cause(project, derived, told):
    write_recording("raw/a")
    with pytest.raises(UserError, match=told):
        project.build(derive={"odd": derived}, trim={"start": 0.1})


def test_editing_a_formula_encodes_and_copies_no_video_and_moves_no_episode(project, monkeypatch):
    write_recording("raw/a", lengths=[9] * 8, per_file=4)
    write_recording("raw/b", source=2, size=(128, 128))
    plain = project.build(splits={"train": 0.5, "val": 0.5}, resize={TOP: [64, 64]})
    first = project.build(derive={"action": "action * 2"}, trim={"start": 0.1})
    monkeypatch.setattr(proved, "encode", None)

    second = project.build(derive={"action": "action * 3"})

    files = [[path.stat().st_ino for path in sorted(one.root.glob("videos/*/*/*"))] for one in (first, second)]
    assert files[0] == files[1] != []
    assert second.json("meta/splits/val.json") == plain.json("meta/splits/val.json") != []


@pytest.mark.parametrize(("formula", "start"), [(f"concat(action, {STATE})", 6), (f"{STATE}[0:4]", None)])
def test_modality_follows_its_channels_or_is_left_out(project, formula, start):
    root = write_recording("raw/a", cameras=())
    (root / "meta/modality.json").write_text(json.dumps({"state": {"arm": {"start": 3, "end": 5}}}))
    release = project.build(derive={STATE: formula})
    if start:
        assert release.json("meta/modality.json") == {"state": {"arm": {"start": start, "end": start + 2}}}
    else:
        assert not (release.root / "meta/modality.json").exists()
        assert any("state.arm" in finding["message"] for finding in release.findings("warning"))


def with_function(project, body):
    Path("rig.py").write_text(f"import numpy as np\n\n\ndef fix(episode):\n    {body}\n")
    return project.build(sources=[{"path": "raw/*", "transform": "rig.py:fix"}])


def test_the_users_function_runs_before_derive_and_its_text_ships(project):
    actions = read_episodes(write_recording("raw/a", cameras=()), "action")
    project.dataset["derive"] = {"twice": "total * 2"}

    for factor in (1, 2):
        release = with_function(project, f'return {{"total": np.cumsum(episode["action"], axis=0) * {factor}}}')

        for action, twice in zip(actions, read_episodes(release.root, "twice"), strict=True):
            assert np.array_equal(twice, np.cumsum(action.astype(np.float32), axis=0) * factor * 2)
        assert [path.read_text() for path in release.root.glob("provenance/transforms/*")] == [
            Path("rig.py").read_text()
        ]
        assert release.validation["proof"]["total"] == "computed"
    before = snapshot(project.results / "records")
    project.build()
    assert snapshot(project.results / "records") == before


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ('return episode["acton"]', r'(?s)File "rig.py", line 5, in fix\n +return episode\["acton"\].*KeyError'),
        ("return None", "returned NoneType"),
        ('return {"action": episode["action"][1:]}', "for 12 rows"),
        ('episode["action"] *= 2; return {}', "although it changed that array"),
        ('return {"x": np.ones((len(episode["action"]),) * 2)}', "the same features for each"),
    ],
)
def test_a_mistake_in_the_users_function_is_never_bad_input(project, body, told):
    write_recording("raw/a", cameras=())
    project.dataset["on_error"] = "skip"
    with pytest.raises(UserError, match=told):
        with_function(project, body)
    assert project.conversions() == {}


def test_bake_json_does_not_describe_an_action_that_was_replaced(project):
    plain = project.build(**edits.campaign()).json("meta/bake.json")
    bake = project.build(derive={"action": "-action[0:2]"}).json("meta/bake.json")
    assert (bake["action_names"], bake["action_parts"], bake["control_space"]) == (
        plain["action_names"][:2],
        None,
        None,
    )
    assert bake["state_parts"] == plain["state_parts"] != []


@pytest.mark.parametrize(
    ("derive", "dropped", "shipped"),
    [
        ({"step": "action * 7", "x": "step + 1"}, "step", {"action", "x"}),
        ({"step": "action * 7"}, "step", {"action"}),
        ({"action": "radians(action)", "x": "action + 1"}, "action", {"x"}),
        ({"action": STATE, "x": "norm(action)"}, "action", {"action", "x"}),
    ],
)
@pytest.mark.parametrize("level", ["sources/0/", ""])
def test_what_dropping_a_derived_name_leaves(project, level, derive, dropped, shipped):
    write_recording("raw/a", cameras=())
    dataset = edits.edited({"sources": [{"path": "raw/a"}]}, f"{level}derive", derive)
    release = project.build(**edits.edited(dataset, f"{level}drop_features", [dropped]))
    assert release.validation["proof"].keys() == {STATE, *shipped}
    if {"step", "x"} == derive.keys():
        assert release.validation["formulas"]["x"] == ["step + 1, where step = action * 7"]


def test_a_transform_reads_the_feature_that_took_a_dropped_ones_name(project):
    source = write_recording("raw/a", cameras=())
    sources = [{"path": "raw/a", "drop_features": ["action"], "rename": {STATE: "action"}}]
    release = project.build(sources=sources, derive={"x": "action"})
    assert np.array_equal(read_episodes(release.root, "x")[0], read_episodes(source, STATE)[0])


def test_a_records_correction_comes_before_its_sources_formulas(project):
    source = write_recording("raw/a", cameras=())
    corrected = {"a": {"derive": {STATE: f"-{STATE}"}}}
    release = project.build(sources=[{"path": "raw/*", "derive": {"action": STATE}, "per_record": corrected}])
    assert np.array_equal(read_episodes(release.root, "action")[0], -read_episodes(source, STATE)[0])


def test_the_users_function_may_fail_on_an_excluded_episode(project):
    write_recording("raw/a", cameras=())
    Path("rig.py").write_text("def fix(episode):\n    assert len(episode['action']) != 9\n    return {}\n")
    release = project.build(sources=[{"path": "raw/a", "transform": "rig.py:fix", "exclude_episodes": [2]}])
    assert release.info["total_episodes"] == 3
