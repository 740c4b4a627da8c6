"""The compiler against a naive model, which runs a recipe's keys one after another on a dict."""

import fnmatch
import random
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from episeal.checks.comparison import Comparison
from episeal.checks.windows import VideoFiles
from episeal.compile.compiler import compile_pipeline
from episeal.compile.reading import compile_reading
from episeal.model.columns import from_numpy, repeated_text, to_numpy
from episeal.model.episode import Episode, PictureStream, Recording
from episeal.model.findings import BadInputError, Findings, UserError
from episeal.model.layout import TASK_COLUMN, Feature, Layout
from episeal.planning.overrides import with_overrides
from episeal.recipe.dataset import Dataset
from episeal.recipe.review_sheet import ReviewSheet
from project import lines_of
from raw_files import actions, film, who, write_hdf5
from recordings import STATE, TOP, WRIST, read_episodes, read_items, write_recording
from remedies import refusal

VECTORS, CAMERAS = ["a", "b", "c", "d"], ["cam_x", "cam_y", "cam_z"]
ROWS = 4
RECORDED = {name: np.full((ROWS, 2), 10.0**place, np.float32).cumsum(0) for place, name in enumerate(VECTORS[:3])}
RECORDED |= {
    name: np.random.default_rng(place).integers(0, 255, (ROWS, 6, 8, 3), np.uint8)
    for place, name in enumerate(CAMERAS[:2])
}


class RefusedError(Exception):
    pass


@dataclass(frozen=True)
class Value:
    array: np.ndarray
    is_dropped: bool = False
    delay: float | None = None


def entry(entries, name):
    return entries.get(name, next((value for glob, value in entries.items() if fnmatch.fnmatch(name, glob)), None))


def run_level(values, level, dropped):
    """`dropped` are names in `values`. A dropped feature stays readable, unless another takes its name."""
    values = {name: replace(value, is_dropped=value.is_dropped or name in dropped) for name, value in values.items()}
    before = {level["rename"].get(name, name) for name in values}
    taken = set(level["rename"].values()) - level["rename"].keys()
    values = {name: value for name, value in values.items() if not (value.is_dropped and name in taken)}
    renamed = {level["rename"].get(name, name): value for name, value in values.items()}
    if len(renamed) < len(values):
        raise RefusedError
    values = renamed
    for name, formula in level["derive"].items():
        if (operand := formula.removesuffix(" + 1")) not in values:
            raise RefusedError
        is_made_anew = name in before and operand != name
        values[name] = Value(values[operand].array + 1, name in level["drop_features"] and not is_made_anew)
    for name in values.keys() & CAMERAS:
        array = values[name].array
        array = array[:, ::-1] if entry(level["flip"], name) == "vertical" else array
        array = np.rot90(array, -(entry(level["turn"], name) or 0) // 90, (1, 2))
        stated = values[name].delay
        values[name] = replace(
            values[name], array=array, delay=entry(level["delay"], name) if stated is None else stated
        )
    return values


def modelled(source, dataset):
    if any(old not in RECORDED for old in source["rename"]):
        return None  # whether that is refused depends on the other records
    try:
        received = run_level({name: Value(array) for name, array in RECORDED.items()}, source, source["drop_features"])
        dropped = set()
        for name in dataset["drop_features"]:
            renamed_to_it = [old for old, new in dataset["rename"].items() if new == name]
            had_it = (
                []
                if name not in RECORDED or source["rename"].get(name) in source["derive"]
                else [source["rename"].get(name)]
            )
            dropped.update([name] if name in received else renamed_to_it or had_it)
        values = run_level(received, dataset, dropped)
    except RefusedError:
        return None
    values = {name: value for name, value in values.items() if not value.is_dropped}
    shifts = {name: round((value.delay or 0) * 10) for name, value in values.items()}
    rows = [row for row in range(ROWS) if all(0 <= row + shift < ROWS for shift in shifts.values())]
    return {name: [value.array[row + shifts[name]].tolist() for row in rows] for name, value in values.items()}


def compiled(source, per_record, dataset):
    sources = [source | {"path": "raw", "per_record": {"a": per_record}}]
    dataset = Dataset.model_validate(dataset | {"name": "set", "sources": sources})
    source = with_overrides(dataset, dataset.sources[0], "a", ReviewSheet({}, [], {}))
    unread = compile_reading(Path("raw"), source, dataset, Findings()).dropped
    arrays = {name: array for name, array in RECORDED.items() if name not in unread}
    features = {
        name: Feature(dtype="video" if name in CAMERAS else "float32", shape=array.shape[1:])
        for name, array in arrays.items()
    }
    columns = {name: from_numpy(array) for name, array in arrays.items() if name in VECTORS}
    videos = {name: PictureStream(array.__iter__) for name, array in arrays.items() if name in CAMERAS}
    episode = Episode(0, pa.table(columns | {TASK_COLUMN: repeated_text("wave", ROWS)}), videos)
    read = Recording(Path(), Layout(fps=10, features=features), {0: ROWS}, None, {"features": list(RECORDED)}, set())
    pipeline = compile_pipeline(read, source, dataset, Findings())
    result = pipeline.edit(pipeline.name(episode))
    expected = Comparison("a", read, pipeline.recording, pipeline.ops, VideoFiles()).check(episode, result)
    pictures = {name: np.stack(list(stream.read())).tolist() for name, stream in result.videos.items()}
    assert pictures == {name: np.stack(list(stream.read())).tolist() for name, stream in expected.items()}
    return pictures | {name: to_numpy(result.rows[name]).tolist() for name in pipeline.recording.layout.values}


def random_level(draw):
    def some(names, most=2):
        return draw.sample(names, draw.randint(0, most))

    rename = {}
    for names in (VECTORS, CAMERAS):
        chain = draw.sample(names, draw.choice([0, 0, 2, 3]))
        rename |= dict(zip(chain, chain[1:] + chain[: draw.randint(0, 1)], strict=False))
    return {
        "drop_features": some(VECTORS + CAMERAS),
        "rename": rename,
        "derive": {name: f"{draw.choice(VECTORS)} + 1" for name in some(VECTORS)},
        "flip": {name: draw.choice(["vertical", "none"]) for name in some([*CAMERAS, "cam_*", "*_[xy]"])},
        "delay": {name: draw.choice([-0.1, 0, 0.02, 0.1, 0.16]) for name in some([*CAMERAS, "cam_*", "*_[xy]"])},
        "turn": {name: draw.choice([90, 180]) for name in some([*CAMERAS, "*"], 1)},
    }


@pytest.mark.parametrize("seed", range(4))
def test_random_recipes_give_what_the_naive_model_gives(seed):
    draw, compared = random.Random(seed), 0
    while compared < 150:
        source, dataset = random_level(draw), random_level(draw)
        if (expected := modelled(source, dataset)) is None:
            continue
        own_keys = draw.sample(sorted(source), draw.randint(0, 2))
        per_record = {key: source[key] for key in own_keys}
        shared = {key: value for key, value in source.items() if key not in own_keys}
        assert compiled(shared, per_record, dataset) == expected, (source, dataset)
        compared += 1


def test_a_rename_that_would_lose_a_feature_is_refused():
    with pytest.raises(BadInputError, match="two features one name"):
        compiled({"rename": {"a": "b"}}, {}, {})
    with pytest.raises(BadInputError, match="the dataset would drop both"):
        compiled({"rename": {"a": "b"}}, {}, {"drop_features": ["b"]})


def first_pictures(release):
    return {
        name: value.tolist() for name, value in next(iter(read_items(release.root))).items() if name in (TOP, WRIST)
    }


def test_the_dataset_drops_one_of_two_cameras_that_the_source_swaps(project):
    write_recording("raw/a", cameras=(TOP, WRIST))
    wrist = first_pictures(project.build())[WRIST]
    release = project.build(sources=[{"path": "raw/a", "rename": {TOP: WRIST, WRIST: TOP}}], drop_features=[WRIST])
    assert first_pictures(release) == {TOP: wrist}


def test_a_dropped_name_must_mean_one_feature_in_all_records(project):
    write_recording("raw/a", cameras=(TOP, WRIST))
    write_recording("raw/b", source=2, cameras=(WRIST,))
    said = refusal(project, rename={WRIST: TOP}, drop_features=[TOP], missing_cameras="black")
    assert f"a has that, and in b it would be `{WRIST}`" in said


def test_a_comment_in_the_users_file_changes_no_data(project):
    write_recording("raw/a", cameras=())
    function = "def count(episode):\n    return {'count': episode['action'][:, 0] * 0 + len(episode)}\n"
    Path("rig.py").write_text(f'# Leave "{STATE}" alone.\n{function}')
    release = project.build(transform="rig.py:count", drop_features=[STATE], derive={"x": STATE})
    assert set(read_episodes(release.root, "count")[0].ravel()) == {1}


@pytest.mark.parametrize(
    "asking",
    ["episode[NAME]", "episode.get(NAME, episode['action'])", "episode[NAME if NAME in episode else 'action']"],
)
def test_a_function_that_asks_for_a_dropped_feature_is_given_the_line_to_add(project, asking):
    source = write_recording("raw/a", cameras=())
    Path("rig.py").write_text(f"NAME = 'observation.' + 'state'\ndef copy(episode):\n    return {{'x': {asking}}}\n")
    with pytest.raises(UserError, match=f"asks for `{STATE}`") as refused:
        project.build(transform="rig.py:copy", drop_features=[STATE])
    release = project.build(**lines_of(refused.value))
    assert STATE not in release.info["features"]
    assert np.array_equal(read_episodes(release.root, "x")[0], read_episodes(source, STATE)[0])
    assert "reads" in next(project.results.glob("recipes/*/recipe.yaml")).read_text()


def test_turning_one_libero_camera_leaves_the_other_upright(project):
    state, pictures = who(2, 0, 6), film(2, 0, 6)
    observed = {
        "ee_states": np.hstack([state, state]),
        "gripper_states": state[:, :2],
        "top": pictures,
        "wrist": pictures,
    }
    write_hdf5(
        "raw/a.h5",
        {"data/demo_0/actions": actions(0, 6)} | {f"data/demo_0/obs/{name}": one for name, one in observed.items()},
    )
    plain = first_pictures(project.build(sources=[{"path": "raw/*", "fps": 10, "task": "wipe"}]))
    turned = first_pictures(project.build(turn={WRIST: 180}))
    assert turned[TOP] == plain[TOP]
    assert turned[WRIST] != plain[WRIST]
