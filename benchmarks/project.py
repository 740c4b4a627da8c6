"""A benchmark's folder, and the row that it adds to the table."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from episeal.release.verification import check
from episeal.storage import files
from measure import measure, median

HERE = Path(__file__).resolve().parent
WORK = HERE / "work"
PROJECTS, RESULTS = WORK / "projects", WORK / "results.json"


def figure(value):
    return f"{value:,.2f}" if abs(value) < 10 else f"{value:,.1f}"


@dataclass
class Row:
    """`ours` over `theirs` must be at most `target`. Without a peer, `theirs` is the limit itself, or None."""

    work: str
    ours: float
    beside: str = ""
    theirs: float | None = None
    target: float | None = None
    peak_mb: float | None = None
    unit: str = "s"

    @property
    def ratio(self):
        return self.ours / self.theirs

    def __str__(self):
        peer = f"; {self.beside or 'limit'} {figure(self.theirs)}; ratio {self.ratio:.2f}" if self.theirs else ""
        target = f", target {self.target:.2f}" if self.target else ""
        return f"{self.work}: {figure(self.ours)} {self.unit}{peer}{target}" + (
            f"; peak {self.peak_mb:,.0f} MB" if self.peak_mb else ""
        )


class Project:
    def __init__(self, folder):
        self.folder, self.release = folder, folder / "results/bench/release"

    def recipe(self, *others, **dataset):
        (self.folder / "config").mkdir(exist_ok=True)
        datasets = [{"name": "bench", **dataset}, *others]
        (self.folder / "config/config.yaml").write_text(json.dumps({"datasets": datasets}))

    def timed(self, *command):
        os.sync()  # so that writing earlier files back to disk is not charged to whoever runs next
        return measure(*command, cwd=self.folder)

    def episeal(self, *arguments):
        return self.timed(sys.executable, "-m", "episeal", *arguments)

    def build(self, *arguments, cores="all"):
        return self.episeal("run", *arguments, "--cores", cores)

    def typical_build(self, cores="all"):
        def clean_build():
            shutil.rmtree(self.folder / "results", ignore_errors=True)
            return self.build(cores=cores)

        return median(clean_build)

    def typical_rebuild(self):
        """Of what has changed since the last build. Each run starts from a linked copy of that build's results."""
        subprocess.run(["cp", "-al", "results", "before"], cwd=self.folder, check=True)

        def rebuild():
            self.remove("results")
            subprocess.run(["cp", "-al", "before", "results"], cwd=self.folder, check=True)
            return self.build()

        cost = median(rebuild)
        self.remove("before")
        return cost

    def peer(self, name, *arguments):
        def run():
            self.remove("theirs")
            return self.timed(sys.executable, HERE / "bare_peers.py", name, *arguments)

        return median(run)

    def rival(self, peers, tool, job, *, frames):
        """lerobot or Refiner turns `raw` into `theirs`, where every frame must then be found."""
        command = peers / tool / "bin/python", HERE / f"{tool}_peer.py"

        def run():
            self.remove("theirs")
            return self.timed(*command, job, "theirs", "raw")

        cost = median(run)
        measure(*command, "confirm", "theirs", frames, cwd=self.folder)
        self.remove("theirs")
        return cost

    def assert_sound(self, root=None, **counts):
        verdict = check(root or self.release, threads=os.cpu_count())
        assert verdict.is_sound, verdict
        assert verdict.examined.counts.items() >= counts.items(), verdict

    def video_files(self):
        """A file that is encoded or copied again gets another inode."""
        return {path.stat().st_ino for path in self.release.glob("videos/*/*/*")}

    def remove(self, name):
        for path in self.folder.glob(f"{name}*"):
            files.remove(path)


def lasting_project(name, **dataset):
    """For a build that several benchmarks share. It is removed at the end of the run."""
    folder = PROJECTS / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    made = Project(folder)
    made.recipe(**dataset)
    return made


@contextmanager
def project(**dataset):
    """Removed afterwards, as some take 30 GB."""
    made = lasting_project("passing", **dataset)
    yield made
    shutil.rmtree(made.folder)
