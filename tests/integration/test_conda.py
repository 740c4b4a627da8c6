"""`--sdm conda`, with environments that Snakemake builds from envs/."""

import os
import sys
from pathlib import Path

import pytest
import yaml

from project import CHECKOUT, Running, blocks, episeal, exhaustive, faults


@pytest.mark.xdist_group("conda")
@pytest.mark.parametrize("route", ["checkout", *exhaustive("installed")])
def test_the_example_builds_in_the_rules_own_environments(request, readers, tmp_path, route):
    folder, decoys = tmp_path / "lab", tmp_path / "decoys"
    episeal("init", folder)
    recipe = yaml.safe_load((path := folder / "config/config.yaml").read_text())
    (folder / "rig.py").write_text(blocks("docs/transforms.md", "python")[0])
    derive = {"turned": 'rotation(travelled, "rotvec", "quat_xyzw")'}
    recipe["datasets"][0] |= {
        "transform": "rig.py:recalibrate",
        "derive": derive,
        "exports": ["lerobot-v2.1", "tsfile"],
    }
    path.write_text(yaml.safe_dump(recipe))
    if route == "checkout":
        command = [Path(sys.executable).with_name("snakemake"), "--snakefile", CHECKOUT / "Snakefile"]
    else:
        command = [request.getfixturevalue("installed_wheel"), "run"]
    # The user's own site folder is where an environment of the same Python would look first.
    (site := decoys / "lib/python3.12/site-packages").mkdir(parents=True)
    (site / "av.py").write_text("raise SystemExit('a package from outside leaked in')")
    path = f"{readers}/conda/condabin:{os.environ['PATH']}"
    options = ["--sdm", "conda", "--conda-prefix", readers / "rule-environments"]

    Running([*command, *options], folder, env=os.environ | {"PATH": path, "PYTHONUSERBASE": str(decoys)}).finish()

    links = [*folder.glob("results/*/release"), *folder.glob("results/example/exports/[lt]*[!n]")]
    assert [faults(link) for link in links] == [set()] * 5
    assert len(list((readers / "rule-environments").glob("*.env_setup_done"))) >= 3
    if route == "checkout":
        # conda-forge's FFmpeg writes other bytes than PyPI's, so a record of one must not pass for the other's.
        assert "av was 18.0.0+conda" in episeal("run", "-n", cwd=folder)
