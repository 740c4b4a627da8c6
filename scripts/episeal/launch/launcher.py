"""The object that the Snakefile queries. Rules call the methods that take `wildcards`."""

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from episeal.launch.job_list import resource_table, steps_in_words
from episeal.launch.run import NotFetchedError, Run, links_of, record_part
from episeal.launch.slurm import require_slurm, status_command
from episeal.launch.snakemake_api import PlannedJob, Snakemake, keep_track_of_slurm_jobs
from episeal.launch.warm_start import ADDRESS, warm_start
from episeal.model.findings import UserError
from episeal.planning import resources
from episeal.runtime.terminal import printable, show, warn
from episeal.storage import locks
from episeal.storage.plan import Plan, Size, load_size
from episeal.storage.results import LAUNCHES, Results
from episeal.storage.run_state import AGAIN


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Exit with a plain message, since Snakemake would print any exception with a traceback."""
    try:
        yield
    except NotFetchedError as waiting:
        show(waiting)
        sys.exit(0)
    except UserError as error:
        sys.exit(printable(str(error)))
    except OSError as error:
        remedy = " Give your user access to it." if isinstance(error, PermissionError) else ""
        sys.exit(printable(f"{error.filename or 'The working folder'} cannot be used: {error.strerror}.{remedy}"))


class Launcher:
    def __init__(self, workflow: Any, config: dict[str, Any], checkpoints: Any) -> None:
        self._checkpoints = checkpoints
        self._run: Run | None = None  # set only in the launching process
        self._loaded: dict[Path, Plan] = {}
        with _plain_errors():
            self._snakemake = snakemake = Snakemake(workflow)
            self._max_runtime = snakemake.max_runtime
            if snakemake.is_launcher:
                self._run = Run(config, snakemake.recipes, snakemake.loaded_recipes, snakemake.program)
                snakemake.filter_log(self._has_explanation, lambda: bool(self._run and self._run.has_fetching))
                atexit.register(self._close)
        os.environ["EPISEAL_PYTHON"] = "conda" if snakemake.uses_conda else sys.executable
        os.environ[ADDRESS] = ""
        os.environ["EPISEAL_STEP"] = str(Path(__file__).resolve().with_name("_step.sh"))

    @cached_property
    def _started(self) -> Run:
        assert self._run
        self._run.request = request = self._snakemake.request()
        is_local_run = request.purpose == "run" and request.cores is not None
        if is_local_run:
            self._snakemake.lift_default_job_rate()
        if is_local_run and self._snakemake.runs_steps_plainly():
            warm_start.offer_to_jobs()
        else:
            warm_start.end()
        if request.purpose == "run" and self._snakemake.uses_slurm:
            require_slurm()
            preferred = self._snakemake.status_command
            keep_track_of_slurm_jobs(command := status_command(preferred))
            if preferred not in (None, command):
                self._run.notes.append(
                    f"Jobs are watched with `{command}`, as `{preferred}` would miss their ends here."
                )
        return self._run

    @contextlib.contextmanager
    def _planning(self) -> Iterator[Run]:
        """Yield the run, and then force its outdated results. The planner decides what is outdated, not file times."""
        with _plain_errors():
            yield (run := self._started)
        self._snakemake.force(run.outdated)
        if run.request.purpose == "run":
            for note in run.notes:
                warn(note)
            run.notes.clear()

    @property
    def has_followers(self) -> bool:
        """Whether a dataset follows another. A checkpoint would make each cluster job build the whole job graph."""
        return bool(self._run and self._run.followed)

    def _wait_for_sources(self, name: str) -> None:
        """Make Snakemake ask about this dataset again, once the results that it follows are made."""
        with self._planning() as run:
            awaited = run.awaited(name)
        if awaited:
            self._checkpoints.wait_for_sources.get(dataset=name, run=run.id)
            with self._planning():
                run.resume(name)

    # The rules' inputs.

    def awaited(self, wildcards: Any) -> list[str]:
        with self._planning() as run:
            return [str(pointer) for pointer in run.awaited(wildcards.dataset)]

    def releases(self, _wildcards: Any) -> list[str]:
        with self._planning() as run:
            run.build_all()
        return [str(Results(name).pointer) for name in run.datasets if name not in run.unfetched]

    def targets(self, wildcards: Any) -> list[str]:
        releases, datasets = self.releases(wildcards), self._started.datasets.items()
        exports = [
            (name, form) for name, one in datasets for form in one.exports if name not in self._started.unfetched
        ]
        return releases + [str(Results(name).export_pointer(form)) for name, form in exports]

    def fetched(self, _wildcards: Any) -> list[str]:
        """Fetch the remote sources while planning. Return no inputs, as there is no file for Snakemake to watch."""
        with self._planning() as run:
            for name in run.datasets:
                run.fetch(name)
        return []

    def release(self, wildcards: Any) -> str:
        return str(Results(wildcards.dataset).pointer)

    def is_pending(self, wildcards: Any) -> bool:
        """Whether this run makes the release. If not, exports must ignore the modification time of release.json."""
        return self._run is not None and Results(wildcards.dataset).pointer in self._run.outdated

    def other_targets(self, wildcards: Any) -> list[str]:
        """Return the run's other targets, which `audit` and `prune` must wait for."""
        if self._run is None:
            return []
        if (files := self._snakemake.other_targets()) is not None:
            return files
        with _plain_errors():
            builds = self._started.request.builds
        return self.targets(wildcards) if builds else self.releases(wildcards)

    def checked_batches(self, wildcards: Any) -> list[str]:
        plan = self._load(wildcards)
        return [
            _marker(plan, "joined", number, False)
            if batch.joins
            else _marker(plan, "checked", number, batch.decodes_on_gpu)
            for number, batch in enumerate(plan.batches)
            if not batch.share
        ]

    def checked_shares(self, wildcards: Any) -> list[str]:
        plan = self._load(wildcards)
        return [_marker(plan, "checked", number, plan.batches[0].decodes_on_gpu) for number in plan.batches[0].joins]

    def merged_files(self, wildcards: Any) -> list[str]:
        plan = self._load(wildcards)
        return [_marker(plan, "merged-files", number, False) for number in range(plan.merge_jobs)]

    def converted_batch(self, wildcards: Any) -> list[str]:
        plan = self._load(wildcards)
        batch = plan.batches[0]
        return [_marker(plan, "converted", wildcards.batch, batch.encodes_on_gpu)] if batch.converts else []

    def sealed(self, wildcards: Any) -> str:
        return str(self._to_publish(wildcards).folder / "sealed")

    def exported(self, wildcards: Any) -> str:
        return str(self._to_publish(wildcards).folder / f"exported-{wildcards.format}")

    def _to_publish(self, wildcards: Any) -> Plan:
        name, form = wildcards.dataset, wildcards.get("format")
        self._wait_for_sources(name)
        with self._planning() as run:
            return run.export(name, form) if form else run.build(name)

    def record_inputs(self, wildcards: Any) -> list[str]:
        """Plan one record. Return no inputs, since the planner checks the record's source itself."""
        if self._run:
            with self._planning() as run:
                run.record(wildcards.dataset, wildcards.record)
        return []

    # The plan that a job reads.

    def plan(self, wildcards: Any) -> str:
        name, form, run = wildcards.dataset, wildcards.get("format"), wildcards.get("run")
        if wildcards.get("record"):
            return str(Results(name).plan(os.environ[locks.LAUNCH], record_part(wildcards.record)))
        if run is None:  # `publish` and `publish_export` have no `run` wildcard
            run = self._to_publish(wildcards).run
        parts = {"export": form, "batch": wildcards.get("batch"), "merge": wildcards.get("share")}
        part = next((f"{kind}-{which}" for kind, which in parts.items() if which), "plan")
        return str(Results(name).plan(run, part))

    def audit_plans(self, _wildcards: Any) -> list[str]:
        return self._chore_plans("audit")

    def prune_plans(self, _wildcards: Any) -> list[str]:
        return self._chore_plans("prune")

    def _chore_plans(self, step: str) -> list[str]:
        if self._run is None:
            return sorted(map(str, LAUNCHES.glob(f"*/runs/{os.environ[locks.LAUNCH]}/chore.json")))
        with self._planning() as run:
            return [str(run.chore(name, step).results.plan(run.id, "chore")) for name in run.with_sources]

    def _load(self, wildcards: Any) -> Plan:
        path = Path(self.plan(wildcards))
        plans = self._run.plans if self._run else self._loaded
        if path not in plans:
            with _plain_errors():
                plans[path] = Plan.load(path)
        return plans[path]

    # The resources that a job requests.

    def threads(self, wildcards: Any) -> int:
        return self._load(wildcards).batches[0].threads

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        return self._resources(wildcards).mem_mb(attempt)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self._resources(wildcards).runtime(attempt, self._max_runtime)

    def runtime_in_records(self, wildcards: Any, attempt: int) -> int:
        """Return the time limit of `convert` or `check_video`, which the Slurm profile submits as one job."""
        return self._resources(wildcards).runtime(attempt, self._max_runtime, steps=2)

    def runtime_in_release(self, wildcards: Any, attempt: int) -> int:
        """Return the time limit of one of the four steps from `merge` to `seal`, which are also one job."""
        return self._resources(wildcards).runtime(attempt, self._max_runtime, steps=4)

    def _resources(self, wildcards: Any) -> resources.Resources:
        if wildcards.get("batch") or wildcards.get("record"):
            plan = self._load(wildcards)
            return resources.of_batch(plan.dataset.kind, plan.batches[0])
        # Snakemake asks again when the job is ready, and the gate has then measured the dataset.
        names = (
            [wildcards.dataset] if wildcards.get("dataset") else [Path(p).parts[2] for p in self._chore_plans("audit")]
        )
        needs = resources.of_release(sum((load_size(Results(name)) for name in names), Size()))
        jobs = self._load(wildcards).merge_jobs if wildcards.get("share") else 1
        return needs._replace(seconds=needs.seconds / jobs)

    # The end of the run.

    def _has_explanation(self) -> bool:
        states = self._run.job_states().values() if self._run else ()
        return any(job.status in ("started", "failed") for jobs in states for job in jobs)

    def _close(self) -> None:
        """Prints the plan of a dry run, or the steps' messages, after Snakemake's own output."""
        assert self._run
        run, jobs = self._run, self._snakemake.planned_jobs()
        if jobs is not None and run.request.purpose == "dry run":
            jobs = [job for job in jobs if job.dataset not in run.waiting]
            describe = resource_table if jobs and run.request.cores is None else steps_in_words
            try:
                show("\n".join([*describe(jobs, run.build), *dict.fromkeys(run.notes)]))
            except BrokenPipeError:  # as with `| head`. Python would try again when it exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        endings = list(_endings(run, jobs or [])) if run.request.purpose == "run" else []
        if lines := run.close() + endings:
            warn("\n".join(["", *lines]))


def _endings(run: Run, jobs: list[PlannedJob]) -> Iterator[str]:
    """Yield a message for each dataset whose run ended before its release, although no step failed."""
    for name, awaited in run.waiting.items():
        yield f"{name}: no release was made, as the run ended before it had {links_of(awaited)}."
    for name, states in run.job_states().items():
        if Results(name).pointer not in run.outdated or any(
            job.status != "done" or job.step == "publish" for job in states
        ):
            continue
        steps = [job.step for job in jobs if job.dataset == name]
        if steps and "publish" not in steps and len(states) == len(steps):
            yield f"{name}: stopped after {steps[-1]}, as asked. The next full run makes the release."
        elif steps:
            logs = "\nSlurm's log of a failed job is under .snakemake/slurm_logs." * (run.request.cores is None)
            yield f"{name}: no release was made. To go on, {AGAIN}{logs}"


def _marker(plan: Plan, name: str, batch: int | str, on_gpu: bool) -> str:
    return str(plan.folder / f"{name}-{'on-gpu-' if on_gpu else ''}{batch}")
