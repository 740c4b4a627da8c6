"""A user's folder. `run` goes through Snakemake, and `build` runs the same rules' steps in this process."""

import contextlib
import csv
import graphlib
import hashlib
import html
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import yaml
from typer.testing import CliRunner

from episeal.cli import app
from episeal.launch.job import run_task
from episeal.launch.request import Request
from episeal.launch.run import Run
from episeal.planning import planner
from episeal.planning.cleanup import sweep
from episeal.planning.staleness import assess
from episeal.recipe import plugins
from episeal.recipe.mistakes import RecipeError
from episeal.recipe.section import all_sections
from episeal.recipe.validation import validate_recipe
from episeal.release.verification import check
from episeal.storage.ledger import Ledger
from episeal.storage.results import Results
from episeal.storage.run_state import Task
from episeal.storage.state import load_state

CHECKOUT = Path(__file__).resolve().parents[1]
SNAKEMAKE = Path(sys.executable).with_name("snakemake")


def blocks(page, language):
    """The code blocks of a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", (CHECKOUT / page).read_text(), re.MULTILINE | re.DOTALL)


def lines_of(refusal):
    """The recipe lines that a remedy prints."""
    return yaml.safe_load("\n".join(re.findall(r"^ +`(.*)`$", str(refusal), re.MULTILINE)))


def parse_recipe(config):
    datasets, mistakes = validate_recipe(config)
    if mistakes:
        raise RecipeError(mistakes)
    return list(datasets.values())


def own_sections():
    """Each part of a recipe, without those of the plug-ins that tests have loaded."""
    plugins.installed()
    return [section for section in all_sections() if section.__module__.startswith("episeal.")]


def rule_graph():
    """Each rule with those that it needs, as Snakemake reads them from the Snakefile. Child processes inherit it."""
    if "EPISEAL_TEST_RULES" not in os.environ:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a.hdf5").touch()
            Path(folder, "recipe.yaml").write_text("datasets: {name: set, sources: a.hdf5, exports: tsfile}")
            os.environ["EPISEAL_TEST_RULES"] = episeal("run", "--rulegraph", "--configfile", "recipe.yaml", cwd=folder)
    dot = os.environ["EPISEAL_TEST_RULES"]
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', dot))
    edges = re.findall(r"(\d+) -> (\d+)", dot)
    return {name: {names[a] for a, b in edges if b == node} for node, name in names.items() if name != "all"}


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

    def __init__(self, root, name="set"):
        self.root, self.name, self.results = root, name, root / "results" / name
        self.dataset = {"name": name, "sources": ["raw/*"]}

    def recipe(self, *others, **keys):
        self.dataset |= keys
        (self.root / "config").mkdir(exist_ok=True)
        (self.root / "config/config.yaml").write_text(
            yaml.safe_dump({"datasets": [self.dataset, *others]}, sort_keys=False)
        )
        return parse_recipe({"datasets": [self.dataset]})[0]

    def plan(self, cores=1, **keys):
        results = Results(self.name)
        plan, _ = planner.new_plan(self.recipe(**keys), load_state(results), planner.new_run())
        return plan, planner.plan_build(plan, assess(plan, load_state(results), Ledger(results)), cores)

    def stale(self, **keys):
        return {found.entry.id: found.verdict for found in self.plan(**keys)[1].stale}

    @contextlib.contextmanager
    def _running(self, request, keys):
        self.recipe(**keys)
        run = Run({}, [])
        run.request = request
        try:
            yield run
        finally:
            self.said = "\n".join([*run.notes, *run.close()])

    def _follow_the_rules(self, run, before, exports):
        """Like Snakemake, it runs a rule only if the planner calls its result outdated."""
        plan, results = run.build(self.name), Results(self.name)
        for form in exports:
            run.export(self.name, form)
        for step in graphlib.TopologicalSorter(rule_graph()).static_order():
            if "export" in step:
                forms = [form for form in exports if results.export_pointer(form) in run.outdated]
                tasks = [Task(step, run.export(self.name, form), f"export-{form}", export=form) for form in forms]
            elif results.pointer not in run.outdated:
                continue
            elif step in ("convert", "check_video", "join_parts"):
                tasks = [
                    Task(step, part, f"batch-{number}", batch.threads)
                    for number, (batch, part) in enumerate(zip(plan.batches, plan.by_batch(), strict=True))
                    if bool(batch.joins) == (step == "join_parts") and (step != "convert" or batch.converts)
                ]
            elif step == "merge_files":
                tasks = [Task(step, part, f"merge-{number}") for number, part in enumerate(plan.by_merge_job())]
            else:
                tasks = [Task(step, plan, "plan")]
            before.get(step, id)(plan)
            for task in tasks:
                run_task(task)

    def build(self, cores=1, before=None, forced=(), **keys):
        """`before` maps a step to a function that is given the plan just before it runs."""
        with self._running(Request(cores=cores, forced_steps=frozenset(forced)), keys) as run:
            exports = run.datasets[self.name].exports
            self._follow_the_rules(run, before or {}, exports)
        for sealed in (self.release, *map(self.export, exports)):
            assert faults(sealed.root) == set(), "everything that we build must pass `episeal check`"
        return self.release

    def chore(self, step, record_id=None, **keys):
        request = Request(builds=False, regenerates_manifests=True, forced_steps=frozenset({step}))
        with self._running(request, keys) as run:
            if step == "manifest":
                self._follow_the_rules(run, {}, [])
            else:
                run_task(
                    Task(step, run.record(self.name, record_id) if record_id else run.chore(self.name, step), "chore")
                )
        return self.said

    @property
    def release(self):
        return Release((self.results / "release").resolve())

    @property
    def report(self):
        return html.unescape((self.results / "report.html").read_text())

    def export(self, form):
        return Release((self.results / "exports" / form).resolve())

    def record(self, record_id):
        return json.loads((self.results / f"records/{record_id}.json").read_text())

    def start(self, *arguments, **options):
        """A run in the background, with a process group of its own."""
        return Running([sys.executable, "-m", "episeal", "run", *arguments], self.root, **options)

    def tidy(self):
        """As the launcher does when it starts and ends."""
        sweep(Results(self.name))

    @contextlib.contextmanager
    def elsewhere(self):
        """The same recipe and sources in another folder, with no history."""
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for source in self.root.iterdir():
                if source.name not in ("results", "config", ".snakemake"):
                    Path(source.name).symlink_to(source)
            other = Project(Path(folder))
            other.dataset = dict(self.dataset)
            yield other

    def clean_release(self):
        with self.elsewhere() as other:
            return other.build().root.name

    def conversions(self):
        """For each record or draft, the moment of its conversion and the file of its rows."""
        paths = [*self.results.glob("records/**/[!.]*.json"), *self.results.glob("work/drafts/[!.]*.json")]
        made = [json.loads(path.read_text()) for path in paths]
        return {
            record["id"]: (record["built_at"], [one for name, one in record["files"].items() if "rows.parquet" in name])
            for record in made
        }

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
        """Waits for the job of that step, wherever it was started. On one machine, it is the fork server's client."""

        def find():
            for process in psutil.process_iter(["cmdline", "cwd"]):
                words = process.info["cmdline"] or []
                started = {(Path(script).name, step) for script, step in itertools.pairwise(words)}
                if process.info["cwd"] == self._folder and started & {("_step.py", name), ("_client.py", name)}:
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


def exhaustive(*cases):
    """Cases of a test that only `make exhaustive` runs."""
    return [pytest.param(case, marks=[pytest.mark.integration, pytest.mark.exhaustive]) for case in cases]


def command(*arguments, status=0):
    """Runs a command other than `run` in this process, and returns what it printed."""
    done = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert status in (None, done.exit_code), done.output
    return done.output
