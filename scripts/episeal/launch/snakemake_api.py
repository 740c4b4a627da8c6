"""All use of Snakemake's internals. tests/launch/test_snakemake_api.py has a test of each assumption."""

import argparse
import contextlib
import functools
import importlib
import io
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.cli import args_to_api, parse_args
from snakemake.exceptions import print_exception
from snakemake.shell import shell

from episeal.launch import flags, slurm
from episeal.launch.request import Request
from episeal.locations import workflow_folder
from episeal.model.findings import UserError
from episeal.planning.resources import DEFAULT_MAX_RUNTIME

FETCHING = ("fetch", "update")
STEP = re.compile(r'"\$EPISEAL_STEP" (\w+)')
GRAPHS = ("rulegraph", "filegraph", "containerize", "conda_create_envs_only", "conda_cleanup_envs", "list_conda_envs")
SUMMARIES = (
    "summary",
    "detailed_summary",
    "dag",
    "d3dag",
    "lint",
    "unlock",
    "cleanup_metadata",
    "cleanup_shadow",
    "delete_temp_output",
)
# These modules log INFO lines for every job. They are hidden, since the steps print clearer ones.
NARRATING_MODULES = {"workflow", "dag", "job_scheduler", "jobs", "shell", "api", "__init__"}
FAILURE_NOTICES = re.compile(
    r"At least one job did not complete|Exiting because a job execution failed|no backup found"
)
MISSING_TARGET = re.compile(r"No rule to produce (.*) \(if you use input functions")
TARGETS = (
    "Without one, every dataset is built. The targets are audit, manifest, prune, fetch, update,\n"
    "results/NAME/release.json, results/NAME/exports/FORMAT.json and results/NAME/records/ID.json.\n"
    "A recipe goes after --configfile."
)
LOOKUPS_UNTIL_LOST = 3
DEFAULT_JOB_RATE = (100, 1)


class PlannedJob(NamedTuple):
    """A job in Snakemake's graph. `step` is None for a user's own rule. `dataset` is empty if the job covers all."""

    rule: str
    step: str | None
    dataset: str
    subject: str
    is_local: bool
    resources: dict[str, Any]


@functools.cache
def parse_command_line() -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    """Parse `sys.argv` and its profiles. On an error, print the cause without Snakemake's hundred lines of usage."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            parser, options = parse_args(None)
    except SystemExit:
        if cause := said.getvalue().rpartition("error: ")[2]:
            print(f"{cause}See `episeal run --help`, or `snakemake --help` for every flag.", file=sys.stderr)
        raise
    return parser, options


def run_snakemake(check_options: Callable[[argparse.Namespace], None]) -> int:
    """Runs `sys.argv`, and returns the exit status."""
    try:
        parser, options = parse_command_line()
    except Exception as error:
        print_exception(error)
        return 1
    check_options(options)
    os.environ["PWD"] = str(Path.cwd())
    try:
        return 0 if args_to_api(options, parser) else 1
    except Exception as error:
        print_exception(error)
        return 1


def keep_track_of_slurm_jobs(status_command: str) -> None:
    """Mend the Slurm executor's status checks, which could leave a run waiting for ever.

    It drops every job if its lookups fail, takes an unlisted job to be running, does not know sacct's "CANCELLED by
    0", and may change to `sacct` on a cluster without accounting.
    """
    plugin: Any = importlib.import_module("snakemake_executor_plugin_slurm")
    query, check = plugin.query_job_status, plugin.Executor.check_active_jobs
    listed: set[str] | None = None  # by the last lookup, unless it failed
    misses = Counter[str]()

    async def query_job_status(command: str, logger: Any) -> tuple[dict[str, str] | None, float | None]:
        nonlocal listed
        states, seconds = await query(command, logger)
        if states is None:
            listed = None
            return None, None
        listed = {job_id.partition("_")[0] for job_id in states}
        return {job_id: state.partition(" ")[0] for job_id, state in states.items()}, seconds

    async def check_active_jobs(executor: Any, jobs: list[Any]) -> AsyncIterator[Any]:
        unfinished = [job async for job in check(executor, jobs)]
        for job in jobs if listed is None else unfinished:
            job_id = job.external_jobid.partition("_")[0]
            if listed is not None:
                is_missing = job_id not in listed and slurm.is_forgotten(job_id)
                misses[job.external_jobid] = misses[job.external_jobid] + 1 if is_missing else 0
            if misses[job.external_jobid] < LOOKUPS_UNTIL_LOST:
                yield job
            else:
                executor.logger.warning(f"Slurm no longer knows the job {job_id}, so it counts as failed.")
                executor.report_job_error(job)

    plugin.query_job_status = query_job_status
    plugin.Executor.check_active_jobs = check_active_jobs
    plugin.Executor.get_status_command = lambda _executor: status_command
    plugin.get_min_job_age = lambda: sys.maxsize  # it would overrule that command


class Snakemake:
    """Wraps a Snakefile's `workflow` object. Create it while episeal's own Snakefile is being parsed."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_launcher: bool = workflow.is_main_process
        self.uses_conda = "conda" in map(str, workflow.deployment_settings.deployment_method)
        environments = Path(workflow.current_basedir.get_path_or_uri(secret_free=True), "envs")
        self._environments = environments if environments.is_dir() else workflow_folder() / "envs"
        self._options = self._command_line() if self.is_launcher else {}
        flags.refuse_flags(self._options)
        self.uses_slurm = self._options.get("executor") == "slurm"
        self.status_command: str | None = self._options.get("slurm_status_command")

    @property
    def max_runtime(self) -> int:
        """The partition's limit in minutes, which a profile states among its `default-resources`."""
        stated = self._workflow.resource_settings._parsed_default_resources.get("max_runtime")
        minutes = DEFAULT_MAX_RUNTIME if stated.value is None else stated.value
        if not str(minutes).isdecimal() or int(minutes) < 1:
            raise UserError(f"`max_runtime` is {minutes}. Give the partition's time limit as a number of minutes.")
        return int(minutes)

    def _command_line(self) -> dict[str, Any]:
        """Return the flags that are set. Snakemake does not tell a Snakefile whether it will run, draw or delete."""
        if "snakemake" not in Path(sys.argv[0]).parts[-2:]:  # started through its Python API
            return {}
        # Profile paths are relative to the folder in which the command was typed.
        with contextlib.chdir(os.environ.get("PWD", ".") if self._workflow.overwrite_workdir else "."):
            options = parse_command_line()[1]
        return {name: value for name, value in vars(options).items() if value}

    @property
    def program(self) -> str:
        """The command that runs this workflow. Where `episeal run` does, `snakemake` may not be on the PATH."""
        is_ours = Path(self._options.get("snakefile", "")) == workflow_folder() / "Snakefile"
        return "episeal run" if is_ours else "snakemake"

    @property
    def loaded_recipes(self) -> list[Path]:
        return [Path(os.path.relpath(path)) for path in self._workflow.configfiles]

    @property
    def recipes(self) -> list[Path]:
        return [Path(os.path.relpath(path)) for path in self._workflow.overwrite_configfiles or ()]

    def _step_of(self, name: str) -> str | None:
        """Return the step that a rule runs. It is read from the shell command, since a module may rename the rule."""
        if not self._workflow.is_rule(name):
            return None
        rule = self._workflow.get_rule(name)
        if step := STEP.search(rule.shellcmd or ""):
            return step[1]
        # Ours may have a prefix, and a user's own target may well be called `upload_manifest`.
        is_ours = rule.norun and Path(str(rule.snakefile)).resolve().parent == workflow_folder() / "rules"
        return next((step for step in ("manifest", *FETCHING) if is_ours and name.endswith(step)), None)

    def _files(self, names: Iterable[str]) -> set[Path]:
        return {Path(os.path.relpath(name)) for name in names if not self._workflow.is_rule(name)}

    def _steps(self, names: Iterable[str]) -> set[str]:
        return {step for step in map(self._step_of, names) if step}

    def request(self) -> Request:
        """Return what the user asked for. Call it only after all rules have been parsed."""
        settings, options = self._workflow.dag_settings, self._options
        flags.refuse_partial_runs(self._steps(settings.until), self._steps(settings.omit_from))
        forced = {*settings.forcerun, *(settings.targets if settings.forcetargets else ())}
        steps = self._steps([rule.name for rule in self._workflow.rules] if settings.forceall else forced)
        if "record" in steps and not any("records" in path.parts for path in self._files(settings.targets)):
            steps.add("convert")  # without a record as the target, every record is meant
        asked = [self._step_of(name) for name in (*settings.targets, *settings.until)]
        named = self._steps([*settings.targets, *settings.forcerun])  # --forceall must not move a pinned revision
        is_queued = self._workflow.non_local_exec or options.get("executor") not in (None, "local", "dryrun", "touch")
        return Request(
            purpose=self._purpose(),
            cores=None if is_queued else int(self._workflow.resource_settings.cores or 1),
            environments=self._environments if self.uses_conda else None,
            builds=not settings.targets
            or not set(map(self._step_of, settings.targets)) <= {"manifest", "audit", "prune", *FETCHING},
            regenerates_manifests="manifest" in (*asked, *self._steps(settings.forcerun)),
            forced_steps=frozenset(steps),
            forced_files=frozenset(self._files(forced)),
            only_touches=self._workflow.touch,
            keeps_work_files=bool(options.keys() & {"notemp", "keep_incomplete"}),
            fetches=not named.isdisjoint(FETCHING),
            updates="update" in named,
        )

    def runs_steps_plainly(self) -> bool:
        """Whether nothing is wrapped around a step that a fork would escape: an environment, a limit or a benchmark."""
        steps = [rule for rule in self._workflow.rules if STEP.search(rule.shellcmd or "")]
        return not (
            self._workflow.deployment_settings.deployment_method
            or shell._process_prefix
            or any(rule.benchmark for rule in steps)
        )

    def lift_default_job_rate(self) -> None:
        """The limit of 100 jobs a second protects a queue. On one machine, its timer only delays the end of the run."""
        settings = self._workflow.scheduling_settings
        if (rate := settings.max_jobs_per_timespan) and (rate.max_jobs, rate.timespan) == DEFAULT_JOB_RATE:
            settings.max_jobs_per_timespan = None

    def _purpose(self) -> Any:
        given = self._options.keys()
        if given & set(GRAPHS):
            return "graph"
        if given & {"report", "reporter"} and "report_after_run" not in given:
            return "report"
        return "summary" if given & set(SUMMARIES) else "dry run" if self._workflow.dryrun else "run"

    def other_targets(self) -> list[str] | None:
        """Return the requested files other than `audit` and `prune`. None means that every dataset is requested."""
        targets = [
            name
            for name in self._workflow.dag_settings.targets
            if self._step_of(name) not in ("audit", "prune", *FETCHING)
        ]
        if not self._workflow.dag_settings.targets or any(map(self._workflow.is_rule, targets)):
            return None
        return [str(path) for path in self._files(targets)]

    def force(self, outputs: Iterable[Path]) -> None:
        """Makes Snakemake run the jobs of these files, as `--forcerun` would. Call it from an input function."""
        self._workflow.dag.forcefiles.update(map(str, outputs))

    def planned_jobs(self) -> list[PlannedJob] | None:
        """The jobs that this run has to do, in order. None if it ended before it knew them."""
        workflow = self._workflow
        if workflow.scheduler is None:
            return None
        needed = set(workflow.dag.needrun_jobs(exclude_finished=False))
        return [
            self._planned(job)
            for level in workflow.dag.toposorted()
            for job in sorted(needed.intersection(level), key=lambda job: (job.rule.name, str(job.output)))
            if not job.rule.norun
        ]

    def _planned(self, job: Any) -> PlannedJob:
        wildcards = job.wildcards_dict
        return PlannedJob(
            rule=job.rule.name,
            step=self._step_of(job.rule.name),
            dataset=wildcards.get("dataset", ""),
            subject=next((wildcards[key] for key in ("batch", "share", "format", "record") if key in wildcards), ""),
            is_local=job.rule.name in self._workflow._localrules,
            resources=dict(job.resources.items()) if self._workflow.dryrun else {},
        )

    def filter_log(self, has_explanation: Callable[[], bool], fetches: Callable[[], bool]) -> None:
        """Hide the log lines of Snakemake that are redundant or misleading.

        `has_explanation` says whether a step has left its own message about a failure. `fetches` says whether the
        launcher downloads something. Snakemake does not know of that, and would print "Nothing to be done".
        """
        settings = self._workflow.output_settings
        is_quiet = (
            "progress" in map(str, settings.quiet or ())
            and not settings.verbose
            and self._options.keys().isdisjoint({*GRAPHS, *SUMMARIES, "report", "list_rules", "list_target_rules"})
        )

        def is_wanted(record: logging.LogRecord) -> bool:
            text = str(record.msg)
            if is_quiet and text.startswith("Complete log"):
                return has_explanation()
            if record.levelno < logging.WARNING:
                is_narration = (
                    record.module in NARRATING_MODULES and str(getattr(record, "event", "job_started")) == "job_started"
                )
                return not fetches() if text.startswith("Nothing to be done") else not (is_quiet and is_narration)
            if missing := MISSING_TARGET.search(text):
                record.msg = f"There is no target `{missing[1]}`.\n{TARGETS}"
            is_routine = FAILURE_NOTICES.search(text) or (text.startswith("RuleException") and STEP.search(text))
            return not (is_routine and not settings.verbose and has_explanation())

        logging.raiseExceptions = False  # on a full disk, each line of the log would give a traceback
        logging.getLogger("snakemake.logging").addFilter(is_wanted)
