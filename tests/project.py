"""A user's folder. `build` runs the real steps in this process; `run` goes through Snakemake."""

import contextlib
import csv
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import yaml

from episeal.launch.job import run_step
from episeal.planning.cleanup import sweep
from episeal.planning.planner import new_plan, plan_build, plan_record
from episeal.recipe.dataset import parse_recipe
from episeal.release.verification import check
from episeal.storage.plan import load_state
from episeal.storage.results import Results
from episeal.storage.run_state import take_words

CHECKOUT = Path(__file__).resolve().parents[1]


@dataclass
class Release:
    root: Path

    def json(self, name):
        return json.loads((self.root / name).read_text())

    @property
    def info(self):
        return self.json("meta/info.json")

    @property
    def manifest(self):
        return self.json("provenance/manifest.json")

    @property
    def validation(self):
        return self.json("provenance/validation.json")

    @property
    def sheet(self):
        with (self.root / "provenance/episodes.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def findings(self, severity):
        return [finding for finding in self.manifest["findings"] if finding["severity"] == severity]

    def codes(self, severity):
        return {finding["code"] for finding in self.findings(severity)}


class Project:
    """Its folder must be the working directory for the methods that run in this process."""

    def __init__(self, root):
        self.root, self.results = root, root / "results/set"
        self.dataset = {"name": "set", "sources": ["raw/*"]}

    def recipe(self, *others, **keys):
        self.dataset |= keys
        (self.root / "config").mkdir(exist_ok=True)
        (self.root / "config/config.yaml").write_text(
            yaml.safe_dump({"datasets": [self.dataset, *others]}, sort_keys=False)
        )
        return parse_recipe({"datasets": [self.dataset]}, "of this test").datasets[0]

    def plan(self, cores=1, **keys):
        return plan_build(self.recipe(**keys), load_state(Results("set")), cores)

    def stale(self, **keys):
        return {found.entry.id: found.verdict for found in self.plan(**keys)[1].stale}

    def build(self, cores=1, before=None, **keys):
        """`before` maps a step to a function that is given the plan just before it runs."""
        self.tidy()
        plan, _ = self.plan(cores, **keys)
        for step in ("convert", "check_video"):
            (before or {}).get(step, id)(plan)
            for part in plan.by_batch():
                run_step(step, part, threads=part.batches[0].threads)
        for step in ("gate", "merge", "stats", "seal", "publish"):
            (before or {}).get(step, id)(plan)
            run_step(step, plan)
        for form in plan.dataset.exports:
            run_step("export", plan, format_name=form)
            run_step("publish_export", plan, format_name=form)
            assert faults(self.export(form).root) == set()
        self.said = self._closing_words(plan)
        assert faults(self.release.root) == set(), "every release that we build must pass `episeal check`"
        return self.release

    def chore(self, step, record_id=None, **keys):
        plan = new_plan(self.recipe(**keys), load_state(Results("set")))
        run_step(step, plan_record(plan, record_id, 1) if record_id else plan)
        return self._closing_words(plan)

    def _closing_words(self, plan):
        self.tidy()
        return "\n".join(take_words(plan))

    @property
    def release(self):
        return Release((self.results / "release").resolve())

    def export(self, form):
        return Release((self.results / "exports" / form).resolve())

    def record(self, record_id):
        return json.loads((self.results / f"records/{record_id}.json").read_text())

    def start(self, *arguments, **options):
        """A run in the background, with a process group of its own."""
        return Running([sys.executable, "-m", "episeal", "run", *arguments], self.root, **options)

    def tidy(self):
        """As the launcher does when it starts and ends."""
        sweep(Results("set"))

    def clean_release(self):
        """The id that the recipe gives in another folder, with no history."""
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for source in self.root.iterdir():
                if source.name not in ("results", "config", ".snakemake"):
                    Path(source.name).symlink_to(source)
            elsewhere = Project(Path(folder))
            return elsewhere.build(**self.dataset).root.name

    def conversions(self):
        """For each record or draft, the moment of its conversion and the file of its rows."""
        paths = [*self.results.glob("records/[!.]*.json"), *self.results.glob("work/drafts/[!.]*.json")]
        made = [json.loads(path.read_text()) for path in paths]
        return {record["id"]: (record["built_at"], record["files"]["rows.parquet"]) for record in made}

    def leftovers(self):
        """Staging files, and files that were never finished."""
        return [*self.root.glob("results/*/work/runs/*"), *self.root.glob("results/**/.*.partial")]

    def run(self, *arguments, succeeds=True, **options):
        return episeal("run", *arguments, cwd=self.root, status=0 if succeeds else 1, **options)


class Running:
    def __init__(self, command, folder, **options):
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            command, cwd=folder, stdout=self._output, stderr=subprocess.STDOUT, start_new_session=True, **options
        )
        self._folder = str(folder)

    @property
    def said(self):
        return os.pread(self._output.fileno(), 2**20, 0).decode()

    def until(self, condition):
        deadline = time.monotonic() + 300
        while not (found := condition()):
            assert self.process.poll() is None, self.said
            assert time.monotonic() < deadline, self.said
            time.sleep(0.01)
        return found

    def step(self, name):
        """Waits for the process of that step, wherever it was started."""

        def find():
            for process in psutil.process_iter(["cmdline", "cwd"]):
                words = process.info["cmdline"] or []
                if process.info["cwd"] == self._folder and words[3:4] == [name] and words[2].endswith("_step.py"):
                    return process
            return None

        return self.until(find)

    def finish(self, status=0):
        assert self.process.wait(600) == status, self.said
        assert "Traceback" not in self.said, self.said
        return self.said


def episeal(*arguments, status=0, **options):
    command = [sys.executable, "-m", "episeal", *map(str, arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options)
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def codes(root, severity, **options):
    return {finding.code for finding in check(Path(root), **options).findings if finding.severity == severity}


def faults(root, **options):
    return codes(root, "fault", **options)


def snapshot(root):
    """Every file's hash and time."""
    return {
        path.relative_to(root).as_posix(): (hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mtime_ns)
        for path in root.rglob("*")
        if path.is_file()
    }
