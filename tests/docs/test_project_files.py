"""Files that repeat what the code defines must not drift from it."""

import re
import subprocess
import sys
import tomllib
from importlib import metadata

import pytest
import yaml

from episeal.formats import own_formats
from episeal.model.project import extras
from episeal.planning.libraries import OF_KIND, of_records
from episeal.recipe import plugins
from episeal.recipe.descriptors import Exporter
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
    needed = {library for kind in OF_KIND for library in of_records(kind)}
    needed |= {library for known in own_formats() for library in known.libraries}
    assert {library for library in needed if f"- {library}=" not in listed} == set()


def code_run_in(environment):
    rules = "".join(path.read_text() for path in (CHECKOUT / "rules").glob("*.smk"))
    steps = re.findall(rf'envs/{environment}.yaml".*?"\$EPISEAL_STEP" (\w+)', rules, re.DOTALL)
    lines = [f"import episeal.steps.{step}" for step in steps]
    if environment == "export":
        return lines + [f"import {exporter.module}" for exporter in plugins.working(Exporter).values()]
    half = "record_steps" if environment == "records" else "release_steps"
    return [*lines, "from episeal import kinds", *(f"kinds.{half}({kind!r})" for kind in OF_KIND)]


@pytest.mark.parametrize("environment", ["records", "release", "export"])
def test_the_steps_import_only_what_their_environment_lists(environment):
    listed = set(re.findall(r"- ([\w-]+)=", (CHECKOUT / f"envs/{environment}.yaml").read_text()))
    if "zarr" in listed:
        listed.add("google-crc32c")  # zarr brings it
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    unlisted = ({pin.partition("==")[0] for pin in project["dependencies"]} | extras().keys()) - listed
    providers = metadata.packages_distributions()
    absent = {module: None for module, names in providers.items() if {name.lower() for name in names} <= unlisted}
    assert "snakemake" in absent
    code = "\n".join(["import sys", f"sys.modules.update({absent})", *code_run_in(environment)])
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
