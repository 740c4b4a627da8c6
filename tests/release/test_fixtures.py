"""What released versions wrote. Each archive is a project: its recipe, its sources and its results."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml

import damage
import episeal
from episeal.model.findings import UserError
from episeal.release.naming import tag_release
from episeal.storage.plan import load_record
from episeal.storage.results import Results
from episeal.storage.state import load_state
from project import CHECKOUT, Project, Release, faults, parse_recipe, snapshot


@pytest.fixture(params=sorted(CHECKOUT.glob("tests/fixtures/*.tar.xz")), ids=lambda path: path.name)
def stored(request, project):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")
    return parse_recipe(yaml.safe_load(Path("config/config.yaml").read_text()))


def test_its_releases_verify_and_its_records_open(stored):
    shutil.rmtree("raw")
    sealed = [
        folder
        for dataset in stored
        for results in [Results(dataset.name)]
        for folder in (*results.all_releases(), *results.all_exports())
    ]
    assert [faults(folder, full=True) for folder in sealed] == [set()] * 5
    assert all(len(episeal.open(folder).episodes) for folder in sealed)
    for path in Path("results").glob("*/records/**/*.json"):
        assert load_record(path).model_dump(mode="json").items() >= json.loads(path.read_text()).items()
    assert all(load_state(Results(dataset.name)) for dataset in stored)


def build_all(project, **source_keys):
    """The release of each dataset. `source_keys` are added to every source."""
    releases, recipe = {}, Path("config/config.yaml").read_text()
    for dataset in yaml.safe_load(recipe)["datasets"]:
        sources = [({"path": one} if isinstance(one, str) else one) | source_keys for one in dataset["sources"]]
        other = Project(project.root, dataset["name"])
        releases[dataset["name"]] = other.build(**dataset | {"sources": sources})
    Path("config/config.yaml").write_text(recipe)
    return releases


def episodes_of(release):
    return [
        (one["record"], one["number"], one["fingerprint"]["rows"], one["details"].get("split"))
        for one in release.manifest["episodes"]
    ]


def old_releases(stored):
    return {dataset.name: Release(Results(dataset.name).link.resolve()) for dataset in stored}


def results_of(project):
    """Without the note of which recipe file was read, since `build_all` writes one for each dataset."""
    return {name: file for name, file in snapshot(project.root / "results").items() if "last-build" not in name}


@pytest.mark.integration
def test_an_upgrade_keeps_every_episode_in_its_split_and_then_has_nothing_to_do(project, stored):
    old = old_releases(stored)
    sealed = {name: snapshot(release.root) for name, release in old.items()}

    for name, release in build_all(project).items():
        assert episodes_of(release) == episodes_of(old[name])
        assert snapshot(old[name].root) == sealed[name]
    before = results_of(project)
    assert "Nothing to be done" in project.run()
    assert results_of(project) == before


def test_its_archived_records_ship_unchanged(project, stored):
    shutil.rmtree("raw")
    old, records = old_releases(stored), {name: snapshot(Results(name).records) for name in old_releases(stored)}

    for name, release in build_all(project, archived=True).items():
        assert release.manifest["episodes"] == old[name].manifest["episodes"]
        assert snapshot(Results(name).records) == records[name]
        if release.manifest["kind"] != "fields" and "proof" not in old[name].validation:
            assert release.validation["proof"] == {}
            assert release.validation["records_not_compared"] == [one["id"] for one in release.manifest["sources"]]
            assert any("episeal 0.1.0" in line for line in release.validation["not_checked"])


@pytest.mark.integration
def test_prune_after_an_upgrade_keeps_a_tagged_release_and_the_archived_records(project, stored):
    shutil.rmtree("raw")
    old = old_releases(stored)["kitchen"].root
    tag_release(Results("kitchen"), Results("kitchen").releases / old.name, "old", may_move=False)
    sources = [{"path": "raw/lab/*", "archived": True}]
    kitchen = Project(project.root, "kitchen")
    new = kitchen.build(sources=sources).root
    kitchen.chore("prune")
    assert faults(old) == set()
    assert kitchen.build().root == new
    assert "every byte is as recorded" in kitchen.chore("audit")


@pytest.mark.integration
def test_an_edited_archived_record_does_not_ship(project, stored):
    shutil.rmtree("raw")
    with damage.editing_json(next(Path("results").glob("*/records/monday.json"))) as record:
        record["payload"]["layout"]["fps"] += 1
    with pytest.raises(UserError, match="monday: its record file is missing, unreadable or edited"):
        build_all(project, archived=True)
