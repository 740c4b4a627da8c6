"""What released versions wrote. Each archive is a project: its recipe, its sources and its results."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml

from episeal.planning.planner import STEPS_VERSION, new_plan
from episeal.recipe.dataset import parse_recipe
from episeal.storage.plan import load_record, load_state
from episeal.storage.results import Results
from project import CHECKOUT, faults, snapshot


@pytest.fixture(params=sorted(CHECKOUT.glob("tests/fixtures/*.tar.xz")), ids=lambda path: path.name)
def stored(request, project):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")
    return parse_recipe(yaml.safe_load(Path("config/config.yaml").read_text()), "of the fixture").datasets


def test_its_releases_verify_and_its_records_open(stored):
    shutil.rmtree("raw")
    sealed = [
        folder
        for dataset in stored
        for results in [Results(dataset.name)]
        for folder in (*results.all_releases(), *results.all_exports())
    ]
    assert [faults(folder, full=True) for folder in sealed] == [set()] * 5
    for path in Path("results").glob("*/records/**/*.json"):
        assert load_record(path).model_dump(mode="json").items() >= json.loads(path.read_text()).items()
    assert all(load_state(Results(dataset.name)) for dataset in stored)


def test_it_is_not_built_again_without_need(project, stored):
    written_with = [load_state(Results(dataset.name)).plan.libraries for dataset in stored]
    now = [new_plan(dataset, None).libraries for dataset in stored]
    if STEPS_VERSION > 1 or [one | {"episeal": ""} for one in written_with] != [one | {"episeal": ""} for one in now]:
        pytest.skip("the steps or the libraries have changed since, which is a need")
    before = snapshot(project.root / "results")
    said = project.run()
    assert (said.count("up to date. Release"), "Nothing to be done" in said) == (len(stored), True)
    assert snapshot(project.root / "results") == before
