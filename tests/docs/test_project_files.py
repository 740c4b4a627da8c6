"""Files that repeat what the code defines must not drift from it."""

import tomllib

import pytest
import yaml

from episeal.model.project import extras
from episeal.planning.libraries import OF_KIND, of_records
from episeal.recipe.reference import generated_files
from project import CHECKOUT


@pytest.mark.parametrize("name", generated_files())
def test_generated_files_are_current(name):
    assert (CHECKOUT / name).read_text(encoding="utf-8") == generated_files()[name], "run `make reference`"


def test_environments_and_the_lock_pin_the_packages_versions():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"]["all"] == [f"episeal[{','.join(extras())}]"]
    pinned = dict(pin.split("==") for pin in project["dependencies"]) | extras()
    locked = (CHECKOUT / "requirements/dev.txt").read_text().splitlines()
    assert {f"{name}=={version}" for name, version in pinned.items()} <= set(locked)
    for path in (CHECKOUT / "envs").glob("*.yaml"):
        listed = yaml.safe_load(path.read_text())["dependencies"]
        pins = [
            pin for entry in listed for pin in (entry["pip"] if isinstance(entry, dict) else [entry]) if pin != "pip"
        ]
        environment = dict(pin.replace("==", "=").split("=") for pin in pins)
        for unlisted in ("python", "ffmpeg", "svt-av1"):  # PyPI's av has the last two inside
            environment.pop(unlisted, None)
        assert environment.items() <= pinned.items(), path.name


def test_the_records_environment_has_every_library_that_a_record_names():
    listed = (CHECKOUT / "envs/records.yaml").read_text()
    assert {library for kind in OF_KIND for library in of_records(kind) if f"- {library}=" not in listed} == set()
