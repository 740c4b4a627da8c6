"""Through the real Snakemake, as a user types it."""

import fcntl
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

import damage
from episeal.locations import is_module
from project import SNAKEMAKE, Running, command, episeal, faults, snapshot
from recordings import DATA, assert_stamps_agree, video_file, write_recording


@pytest.mark.integration
@pytest.mark.exhaustive
def test_a_week_of_use(project):
    write_recording("raw/monday é")
    project.recipe()
    assert "new      monday é" in project.run("-n")
    assert not (project.root / "results").exists()

    said = project.run("--cores", "2", umask=0o002)
    first = project.release.root
    assert f"Release: {first}\n  Next: " in said
    assert "sealed 4 episodes, 47 frames, 2 tasks" in said
    pointer = json.loads((project.results / "release.json").read_text())
    assert (pointer["id"], Path(pointer["path"]).resolve()) == (first.name, first)
    assert {path.stat().st_mode & 0o777 for path in first.rglob("*")} == {0o444, 0o775}

    before = snapshot(project.results)
    assert "Nothing to be done" in project.run("--cores", "2")
    write_recording("raw/tuesday", source=2)
    assert "1 of 2 records to convert" in project.run("-n")
    assert snapshot(project.results) == before

    shutil.rmtree(".snakemake")  # Snakemake's own memory must not be what makes it build
    project.run("--cores", "1")
    assert len(assert_stamps_agree(project.release.root)) == 8
    assert snapshot(project.results)["records/monday é.json"] == before["records/monday é.json"]
    older = rf"1 older release and unused work files, which frees \S+ MB\n  \S+/{first.name}, built 2"
    assert re.search(f"would remove {older}", project.run("prune", "-n"))
    assert first.exists()
    assert re.search(f"removed {older}", project.run("prune", "--cores", "1"))
    assert not first.exists()
    assert len(project.run("-n").splitlines()) == 2


@pytest.mark.integration
def test_damage_is_audited_shown_and_mended(project):
    write_recording("raw/a b")
    release = project.build().root
    damage.flip_bit(video_file(release))
    Path("config/config.yaml").rename("my recipe.yaml")
    remedy = project.run("audit", "--configfile", "my recipe.yaml", succeeds=False).splitlines()[-1].strip()
    assert remedy == "episeal run 'results/set/records/a b.json' --force --cores 1 --configfile 'my recipe.yaml'"
    assert "damaged  a b" in project.run("-n", "--configfile", "my recipe.yaml")
    assert "repaired 1" in episeal(*shlex.split(remedy)[1:])
    project.recipe()
    (release / "SHA256SUMS").unlink()
    project.run("manifest", "--cores", "1")
    assert faults(release) == set()
    assert "Nothing to be done" in project.run("-n")


@pytest.mark.integration
def test_bad_input_ends_with_file_cause_and_remedy(project):
    write_recording("raw/good")
    release = project.build().root
    damage.truncate(video_file(write_recording("raw/cut", source=2)))
    damage.truncate(write_recording("raw/footer", source=3) / DATA, 0.9)
    damage.one_nan(write_recording("raw/nan", source=4))
    damage.lfs_pointer(video_file(write_recording("raw/lfs", source=5)))

    first, _, last = project.run(succeeds=False).partition("set: no release was made")
    assert "Error" not in first

    for cause in (
        "file-000.mp4: the file is truncated",
        f"{DATA}: the parquet file has no footer",
        "is NaN in row 3, channel elbow",
        "git lfs pull",
    ):
        assert cause in last
    assert last.splitlines()[-2].startswith("  Remedy: ")
    assert "`on_error: skip`" in last.splitlines()[-1]
    assert project.run("-n").endswith("these faults will stop the build\n")
    project.recipe(on_error="skip")
    plan = project.run("-n")
    assert ("faulty   nan, episode " in plan, plan.splitlines()[-1]) == (True, "  the faulty data will be left out")
    assert (project.release.root, faults(release)) == (release, set())
    assert (project.results / "release.json").exists()


@pytest.mark.integration
def test_mistakes_are_named_before_any_job_runs(project):
    assert "There is no recipe" in project.run(succeeds=False)
    assert not Path(".snakemake").exists()
    Path("mine.yaml").write_text("dataset: []")
    assert "did you mean `datasets`" in project.run("--configfile", "mine.yaml", succeeds=False)
    write_recording("raw/take")
    project.recipe()
    assert "did you mean `take`" in project.run("results/set/records/tkae.json", "--force", succeeds=False)
    assert f"Run from {project.root}" in episeal("run", cwd="raw/take", status=1)
    assert project.run("audti", succeeds=False).startswith("There is no target `audti`.")
    assert episeal("run", "--dryrn", status=2).startswith("unrecognized arguments: --dryrn\n")
    assert "Type `episeal run audit`" in episeal("audit", status=2)
    with Path(".snakemake/episeal/set/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another run is working on" in project.run("prune", succeeds=False)
    assert not (project.root / "results").exists()


@pytest.mark.parametrize("own", ["Snakefile", "workflow/Snakefile", "profiles/default/config.yaml", "gpu", "slurm"])
def test_init_neither_overwrites_nor_hides_a_file(project, own):
    write_recording("raw/a", cameras=())
    Path(own).parent.mkdir(parents=True, exist_ok=True)
    Path(own).write_text("mine")
    said = command("init", "--from", "raw")
    assert Path(own).read_text() == "mine"
    assert (f"{own} was left as it is" in said) == own.endswith("Snakefile")
    assert is_module() == own.endswith("Snakefile")
    assert Path("Snakefile").exists() == (own != "workflow/Snakefile")
    assert Path("profiles/default/profile.yaml").exists() == (own in ("gpu", "slurm"))


@pytest.mark.integration
def test_init_gives_a_project_that_builds(tmp_path):
    folder = tmp_path / "my data"
    episeal("init", tmp_path / "before a move")
    (tmp_path / "before a move").rename(folder)
    assert "exists already" in episeal("init", folder, status=2)
    shutil.copy(folder / "config/config.yaml", folder / "other.yaml")
    for arguments in ([], ["--configfile", "other.yaml", "--profile", "gpu"]):
        said = Running([SNAKEMAKE, "-n", *arguments], folder).finish()
        assert ("To do for example: convert 7 records, check 7 records" in said, "Job stats" in said) == (True, False)
    environment = os.environ | {"PATH": os.defpath}  # as when the virtual environment is not activated
    del environment["SVT_LOG"]
    said = episeal("run", "--cores", "2", cwd=folder, env=environment)
    assert all(f"{name}: sealed" in said for name in ("example", "radio", "painting"))
    assert "Svt[" not in said
    assert "Nothing to be done" in episeal("run", "-n", cwd=folder)

    export = folder / "results/example/exports/lerobot-v2.1"
    (export / "meta/tasks.jsonl").unlink()
    said = episeal("run", "--cores", "2", cwd=folder)
    assert ("export lerobot-v2.1 to make, as it is damaged" in said, "example: sealed" in said) == (True, False)
    assert faults(export) == set()


@pytest.mark.integration
def test_a_recipe_is_read_as_typed(project):
    write_recording("raw/a")
    project.recipe()
    recipe = project.root / "config/config.yaml"
    typed = "datasets:\r\n  - &base {name: a, sources: [raw/a]}\r\n  - {<<: *base, name: café}\r\n"
    recipe.write_bytes(typed.encode("utf-8-sig"))
    assert "café: " in project.run("-n")
    recipe.write_bytes(typed.encode("cp1252"))
    for arguments in ([], ["--configfile", "config/config.yaml"]):
        assert "config/config.yaml is not UTF-8" in project.run("-n", *arguments, succeeds=False)
