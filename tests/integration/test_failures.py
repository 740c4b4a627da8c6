"""Real processes that are killed, crowded or starved of disk. Each time, the same command then finishes the work."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

import damage
from episeal.assemble import data_packing
from episeal.convert import parts
from episeal.demo import write_examples
from episeal.model.findings import UserError
from project import CHECKOUT, exhaustive, faults, snapshot
from recordings import DATA, write_recording

STEPS = ["convert", "check_video", "gate", "merge", "stats", "write_manifests", "seal"]
DIE_AT_A_CHANGE = """
import itertools, os, sys
from pathlib import Path
from episeal.assemble import data_packing
from episeal.convert import parts
from project import Project

parts.PART_EPISODES, data_packing.DATA_FILE_EPISODES = 1, 2
changes, last = itertools.count(), int(sys.argv[1])
def die(event, _arguments):
    if event in ("os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir") and next(changes) == last:
        os.kill(os.getpid(), 9)
sys.addaudithook(die)
Project(Path.cwd()).build(exports=["lerobot-v2.1"])
print(next(changes))
"""


def has_started(step):
    return any(Path(".snakemake").glob(f"episeal/set/runs/*/jobs/{step}.*"))


class Scene:
    """Three recordings. For a rebuild, the first has been released."""

    def __init__(self, project, *, rebuild, **keys):
        self.project = project
        write_recording("raw/0")
        self.old = project.build(**keys).root.name if rebuild else None
        for source in (1, 2):
            write_recording(f"raw/{source}", source=source)
        project.recipe(**keys)
        self.new, self.sources = project.clean_release(), snapshot(Path("raw"))

    def assert_whole(self):
        project = self.project
        assert snapshot(Path("raw")) == self.sources
        assert (project.release.root.name if (project.results / "release").is_symlink() else None) in (
            self.old,
            self.new,
        )
        for sealed in (*project.results.glob("releases/[!.]*"), *project.results.glob("exports/releases/*/[!.]*")):
            assert faults(sealed) == set()

    def assert_recovers(self, build, prune=None):
        self.assert_whole()
        finished = self.project.conversions()
        if prune:
            prune()
            self.assert_whole()
        build()
        self.assert_whole()
        assert (self.project.release.root.name, self.project.leftovers()) == (self.new, [])
        assert self.project.conversions().items() >= finished.items()


@pytest.mark.parametrize("rebuild", [False, True])
@pytest.mark.parametrize("seed", [0, *exhaustive(1, 2)])
def test_kill_9_of_everything(project, rebuild, seed):
    scene, draw = Scene(project, rebuild=rebuild), random.Random(2 * seed + rebuild)
    running = project.start("--cores", "2")
    step = draw.choice(STEPS)
    running.until(lambda: has_started(step))
    time.sleep(draw.uniform(0, 0.03))
    os.killpg(running.process.pid, signal.SIGKILL)
    running.process.wait()
    scene.assert_recovers(project.run, (lambda: project.run("prune")) if seed == 0 else None)


@pytest.mark.parametrize("rebuild", [True, *exhaustive(False)])
def test_kill_9_between_any_two_changes_to_the_disk(project, rebuild, monkeypatch):
    """The moments that matter last microseconds, so here the process kills itself at seeded ones.

    Each record has several parts, and a rebuild uses data files again. EPISEAL_KILLS sets the number of kills.
    """
    monkeypatch.setattr(parts, "PART_EPISODES", 1)
    monkeypatch.setattr(data_packing, "DATA_FILE_EPISODES", 2)
    scene, start = Scene(project, rebuild=rebuild, exports=["lerobot-v2.1"]), project.root / "start"
    project.results.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", "results", start], check=True)

    def build_until(change):
        shutil.rmtree("results")
        subprocess.run(["cp", "-a", start, "results"], check=True)
        command = [sys.executable, "-c", DIE_AT_A_CHANGE, str(change)]
        return subprocess.run(command, env=os.environ | {"PYTHONPATH": str(CHECKOUT / "tests")}, capture_output=True)

    changes = int(build_until(-1).stdout)
    for turn, change in enumerate(
        random.Random(rebuild).sample(range(changes), int(os.environ.get("EPISEAL_KILLS", "8")) // 2)
    ):
        assert build_until(change).returncode == -signal.SIGKILL
        scene.assert_recovers(project.build, (lambda: project.chore("prune")) if turn % 2 else None)


def test_a_second_build_is_refused_and_the_jobs_of_a_killed_one_are_awaited(project):
    scene = Scene(project, rebuild=True)
    first = project.start("--cores", "1")
    first.until(lambda: has_started("convert") and list(project.results.rglob("scratch-*")))
    server = next(child for child in psutil.Process(first.process.pid).children() if "serve" in child.cmdline())
    (job,) = server.children()
    job.suspend()
    assert "Another run is working on results/set" in project.run(succeeds=False)
    assert "Another run is working on results/set" in project.run("prune", succeeds=False)
    first.process.kill()
    first.process.wait()

    second = project.start()
    second.until(lambda: "waiting for the jobs of a run that was killed" in second.said)
    job.resume()
    scene.assert_recovers(second.finish)


def test_ctrl_c(project):
    scene = Scene(project, rebuild=True)
    running = project.start()
    running.until(lambda: has_started("merge"))
    os.killpg(running.process.pid, signal.SIGINT)
    assert "run the same command again" in running.finish(status=1)
    assert project.leftovers() == []
    scene.assert_recovers(project.run)


def test_a_source_that_changes_while_it_is_read_spares_its_neighbours(project):
    scene = Scene(project, rebuild=True)
    running = project.start("--cores", "1")
    running.step("convert")
    while running.process.poll() is None:
        damage.flip_bit(Path("raw/1", DATA))
        damage.flip_bit(Path("raw/1", DATA))
    assert "raw/1" in running.finish(status=1).partition("changed while it was read")[0].splitlines()[-1]
    assert sorted(project.conversions()) == ["0", "2"]
    scene.sources = snapshot(Path("raw"))
    scene.assert_recovers(project.run, lambda: project.run("prune"))


@pytest.fixture
def small_disk(project):
    """Mounts one on the project's folder, and gives a function that leaves it so many kilobytes of room."""
    if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", project.root], capture_output=True, check=False).returncode:
        pytest.skip("it needs the right to mount a tmpfs")
    os.chdir(project.root)

    def leave_room(kilobytes):
        size = shutil.disk_usage(project.root).used + 1024 * kilobytes
        subprocess.run(["mount", "-o", f"remount,size={size}", project.root], check=True)

    yield leave_room
    subprocess.run(["umount", "--lazy", project.root], check=True)


def test_a_full_disk(project, small_disk):
    scene = Scene(project, rebuild=True)
    for room in (0, 100):
        small_disk(room)
        assert "No space left on device" in project.run(succeeds=False)
        scene.assert_whole()
    small_disk(64)
    project.run("prune")
    small_disk(100_000)
    scene.assert_recovers(project.run)


@pytest.mark.parametrize(
    "dataset", yaml.safe_load((CHECKOUT / "config/config.yaml").read_text())["datasets"], ids=lambda d: d["name"]
)
@pytest.mark.exhaustive
def test_no_writer_takes_a_full_disk_for_bad_input(project, small_disk, dataset):
    write_examples(Path("examples/recordings"))
    project.recipe(**dataset | {"name": "set"})
    clean, causes = project.clean_release(), []
    for room in (round(8 * 1.25**turn) for turn in range(40)):
        small_disk(room)
        try:
            project.build()
            break
        except (OSError, UserError) as error:
            causes.append(error)
            project.tidy()
    assert (project.release.root.name, project.leftovers()) == (clean, [])
    assert len(causes) > 3
    assert [cause for cause in causes if "No space left" not in str(cause)] == []
