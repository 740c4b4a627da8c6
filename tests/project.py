"""A user's folder. `build` runs the real steps in this process; `run` goes through Snakemake."""

import csv
import hashlib
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from episeal.check import check
from episeal.model.plan import load_state
from episeal.model.recipe import parse_recipe
from episeal.model.results import Results
from episeal.planning.planner import new_plan, plan_build
from episeal.steps.__main__ import run_step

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

    def recipe(self, **keys):
        self.dataset |= keys
        (self.root / "config").mkdir(exist_ok=True)
        (self.root / "config/config.yaml").write_text(yaml.safe_dump({"datasets": [self.dataset]}, sort_keys=False))
        return parse_recipe({"datasets": [self.dataset]}, "of this test").datasets[0]

    def plan(self, cores=1, **keys):
        return plan_build(self.recipe(**keys), load_state(Results("set")), cores)

    def stale(self, **keys):
        return {found.entry.id: found.verdict for found in self.plan(**keys)[1].stale}

    def build(self, cores=1, before=None, **keys):
        """`before` maps a step to a function that is given the plan just before it runs."""
        plan, _ = self.plan(cores, **keys)
        for step in ("convert", "check_video"):
            (before or {}).get(step, id)(plan)
            for number, batch in enumerate(plan.batches):
                run_step(step, plan, batch=number, threads=batch.threads)
        for step in ("gate", "merge", "stats", "seal", "publish"):
            (before or {}).get(step, id)(plan)
            run_step(step, plan)
        for form in plan.dataset.exports:
            run_step("export", plan, format_name=form)
            assert faults(self.export(form).root) == set()
        self.said = self._closing_words(plan)
        assert faults(self.release.root) == set(), "every release that we build must pass `episeal check`"
        return self.release

    def chore(self, step, **options):
        plan = new_plan(self.recipe(), load_state(Results("set")))
        run_step(step, plan, **options)
        return self._closing_words(plan)

    @staticmethod
    def _closing_words(plan):
        words = plan.results.closing_words(plan.run)
        return words.read_text() if words.exists() else ""

    @property
    def release(self):
        return Release((self.results / "release").resolve())

    def export(self, form):
        return Release((self.results / "exports" / form).resolve())

    def record(self, record_id):
        return json.loads((self.results / f"records/{record_id}.json").read_text())

    def run(self, *arguments, succeeds=True, **options):
        return episeal("run", *arguments, cwd=self.root, status=0 if succeeds else 1, **options)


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
