"""What a source holds out stays held out, unless the recipe's `splits` decides anew."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import damage
import episeal
from episeal.model.findings import UserError
from field_files import FIELD, field_values, write_field
from raw_files import write_demos, write_hdf5
from recordings import read_episodes, write_recording
from rlds_files import write_rlds


def splits_of(release):
    return episeal.open(release.root).splits


def robomimic():
    write_demos("raw/a.hdf5", "robomimic", frames=3)
    return {"path": "raw/*", "task": "lift", "drop_features": ["observation.images.top"]}, {
        "train": [0, 2],
        "valid": [1],
    }


def rlds():
    write_rlds("raw/a", {"test": [1], "train": [1, 1], "val": [1]})
    return {"path": "raw/*", "fps": 5}, {"train": [1, 2], "test": [0], "val": [3]}


def ranges():
    damage.set_info(write_recording("raw/a", cameras=()), splits={"train": "0:4", "val/seen": "3:"})
    write_recording("raw/b", source=2, cameras=(), lengths=[3])
    return {"path": "raw/*"}, {"train": [0, 1, 2, 4], "val_seen": [3]}


@pytest.mark.parametrize("scene", [robomimic, rlds, ranges])
def test_a_sources_splits_carry_over_and_the_recipe_may_decide_anew(project, scene):
    source, expected = scene()
    release = project.build(sources=[source])
    assert splits_of(release) == expected
    actions = read_episodes(release.root, "action")
    mean = np.concatenate([actions[index] for index in expected["train"]]).mean(axis=0)
    assert release.json("meta/splits/train.stats.json")["action"]["mean"] == pytest.approx(mean, abs=1e-5)

    release = project.build(splits={"train": 1})
    assert splits_of(release) == {"train": list(range(len(actions)))}
    assert "source.splits" in release.codes("warning")


def test_a_copy_of_a_held_out_episode_is_not_trained_on(project):
    shutil.copytree(write_recording("raw/a", cameras=(), lengths=[3, 4]), "raw/b")
    damage.set_info(Path("raw/b"), splits={"train": "0:1", "test": "1:2"})
    assert splits_of(project.build()) == {"train": [0, 2], "test": [1, 3]}


def test_an_earlier_release_keeps_its_splits_when_episodes_are_left_out(project):
    write_recording("raw/a", cameras=())
    write_recording("raw/b", source=2, cameras=(), lengths=[3])
    shutil.copytree(project.build(splits={"kitchen": {"records": "b"}}).root, "earlier")
    source = {"path": "earlier", "exclude_episodes": [0]}
    assert splits_of(project.build(sources=[source], splits=None)) == {"train": [0, 1, 2], "kitchen": [3]}

    release = project.build(sources=[source | {"exclude_episodes": [4]}])
    assert (splits_of(release), release.info["splits"]) == ({}, {"train": "0:4"})


@pytest.mark.parametrize(("name", "expected"), [("test", {"train": [], "test": [0]}), ("default", {})])
def test_a_sources_only_split_is_held_out_if_its_name_says_so(project, name, expected):
    damage.set_info(write_recording("raw/a", cameras=(), lengths=[3]), splits={name: "0:1"})
    write_recording("raw/b", source=2, cameras=(), lengths=[3])
    assert splits_of(project.build()) == (expected and expected | {"train": [1]})


def test_a_release_without_training_episodes_says_how_to_get_some(project):
    damage.set_info(write_recording("raw/a", cameras=(), lengths=[3]), splits={"test": "0:1"})
    (found,) = (finding for finding in project.build().findings("warning") if finding["code"] == "split.empty")
    assert "splits: {train: 1}" in found["remedy"]


def test_a_split_that_cannot_be_read_is_a_doubt(project):
    damage.set_info(write_recording("raw/a", cameras=()), splits={"train": "80%", "val": "20%"})
    with pytest.raises(UserError, match="the split `val` is neither a range"):
        project.build()


def test_field_packs_keep_their_split(project):
    for number, split in enumerate(("train", "test")):
        write_field(f"raw/v1/{number}", field_values(number), {"scene_id": str(number), "split": split})
    release = project.build(kind="fields", sources=["raw/*/*"], field=FIELD)
    assert json.loads((release.root / "manifests/test.jsonl").read_text())["source_split"] == "test"
    assert release.json("manifests/coverage.json")["manifests"] == {"test": 1, "train": 1}


@pytest.mark.parametrize(("plain", "valid"), [({}, [1, 2]), ({"valid": 1}, [1])])
def test_the_validation_masks_of_filters_count_where_there_is_no_plain_one(project, plain, valid):
    arrays = {f"data/demo_{number}/actions": np.full((3, 2), number + 0.5) for number in range(3)}
    for name, number in ({"better_train": 0, "worse_valid": 1, "better_valid": 2} | plain).items():
        arrays[f"mask/{name}"] = np.array([f"demo_{number}"], "S")
    write_hdf5("raw/a.hdf5", arrays)
    assert splits_of(project.build(sources=[{"path": "raw/*", "task": "lift", "fps": 10}]))["valid"] == valid
