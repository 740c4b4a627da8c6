"""What the Snakefile asks. Plans are made once, in the launching process; cluster jobs only read their own."""

import atexit
import contextlib
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from episeal.launch.log_filter import quieten
from episeal.locations import DEFAULT_RECIPE
from episeal.model.findings import UserError
from episeal.model.names import suggestion
from episeal.model.record import digest_of
from episeal.planning import resources
from episeal.planning.cleanup import older_releases, pruning_in_words, sweep, sweep_plans
from episeal.planning.discovery import idle_exclusions
from episeal.planning.ledger import Ledger
from episeal.planning.planner import new_plan, new_run, plan_build, plan_record
from episeal.planning.staleness import export_staleness
from episeal.recipe.dataset import Dataset, parse_recipe
from episeal.recipe.loading import read_recipe, require_default_recipe
from episeal.storage import files, locks
from episeal.storage.plan import Batch, Plan, Size, load_export_state, load_size, load_state
from episeal.storage.results import LAUNCHES, Results
from episeal.storage.run_state import AGAIN, note_command, take_words

RECORDS_LISTED = 200
RECORDS_LISTED_IN_A_BUILD = 15


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Snakemake would wrap any exception in a traceback."""
    try:
        yield
    except UserError as error:
        sys.exit(str(error))
    except OSError as error:
        remedy = " Give your user access to it." if isinstance(error, PermissionError) else ""
        sys.exit(f"{error.filename or 'The working folder'} cannot be used: {error.strerror}.{remedy}")


class Launcher:
    """`workflow` is Snakemake's object of that name. The methods that take `wildcards` are called by rules."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self._workflow, self._config = workflow, config
        self._plans: dict[Path, Plan] = {}
        self._builds: dict[str, Plan] = {}
        self._chores: dict[str, Plan] = {}
        self._export_runs: dict[tuple[str, str], str] = {}
        self._claims: dict[Results, IO[str]] = {}
        self._pending: set[str] = set()
        self._dry_run_notes: list[str] = []
        self._in_conda = "conda" in {str(method) for method in workflow.deployment_settings.deployment_method}
        os.environ["EPISEAL_PYTHON"] = "conda" if self._in_conda else sys.executable
        os.environ["EPISEAL_STEP"] = str(Path(__file__).resolve().with_name("_step.sh"))
        if workflow.is_main_process:
            os.environ[locks.LAUNCH] = new_run()
            note_command(self._named_recipes)
            quieten(workflow)
            with _plain_errors():
                _ = self._datasets
            atexit.register(self._close)
        self._launch = os.environ[locks.LAUNCH]

    # What depends on what.

    def targets(self, _wildcards: Any) -> list[str]:
        exports = [
            f"{Results(name).export(form)}.json" for name, dataset in self._datasets.items() for form in dataset.exports
        ]
        return [*(str(Results(name).pointer) for name in self._datasets), *exports]

    def checked_batches(self, wildcards: Any) -> list[str]:
        plan = self._plan(Results(wildcards.dataset).plan(wildcards.run))
        return [_marker(plan, "checked", number, batch.decodes_on_gpu) for number, batch in enumerate(plan.batches)]

    def converted_batch(self, wildcards: Any) -> str:
        plan = self._own_plan(wildcards)
        return _marker(plan, "converted", wildcards.batch, plan.batches[0].encodes_on_gpu)

    def sealed(self, wildcards: Any) -> dict[str, str]:
        """Of the run that gives the dataset's release: a new one, or the last if there is nothing to do."""
        plan = self._build(wildcards.dataset)
        return {"plan": str(plan.results.plan(plan.run)), "sealed": str(plan.folder / "sealed")}

    def exported(self, wildcards: Any) -> dict[str, str]:
        results, key = Results(wildcards.dataset), (wildcards.dataset, wildcards.format)
        if key not in self._export_runs:
            with _plain_errors():
                self._export_runs[key] = self._plan_export(self._build(wildcards.dataset), wildcards.format)
        run = self._export_runs[key]
        return {"plan": str(results.plan(run)), "exported": str(results.runs / run / f"exported-{wildcards.format}")}

    def record_plan(self, wildcards: Any) -> str:
        path = Results(wildcards.dataset).plan(self._chore_run, digest_of(wildcards.record))
        if self._workflow.is_main_process and path not in self._plans:
            with _plain_errors():
                self._freeze(plan_record(self._chore(wildcards.dataset), wildcards.record, self._cores), path)
        return str(path)

    def chore_plans(self, _wildcards: Any) -> list[str]:
        """For each dataset, a plan that converts nothing."""
        for name in self._datasets if self._workflow.is_main_process else ():
            with _plain_errors():
                if (path := Results(name).plan(self._chore_run)) not in self._plans:
                    self._freeze(self._chore(name), path)
        return [str(results.plan(self._chore_run)) for results in self._with_chores()]

    def prune_plans(self, wildcards: Any) -> list[str]:
        for name in self._datasets if self._workflow.dryrun else ():
            self._tell(f"{name}: prune would remove {pruning_in_words(older_releases(Results(name)))}")
        return self.chore_plans(wildcards)

    # What a job needs.

    def threads(self, wildcards: Any) -> int:
        return self._own_plan(wildcards).batches[0].threads

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        return self._needs(wildcards).mem_mb(attempt)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self._needs(wildcards).runtime(attempt)

    def _needs(self, wildcards: Any) -> resources.Resources:
        if wildcards.get("batch") or wildcards.get("record"):
            plan = self._own_plan(wildcards)
            return resources.of_batch(plan.dataset.kind, plan.batches[0])
        # Snakemake asks again when the job is ready, and the gate has then measured the dataset.
        datasets = [Results(wildcards.dataset)] if wildcards.get("dataset") else self._with_chores()
        return resources.of_release(sum(map(load_size, datasets), Size()))

    # Planning.

    @property
    def _named_recipes(self) -> list[Path]:
        return [Path(os.path.relpath(path)) for path in self._workflow.overwrite_configfiles or ()]

    @cached_property
    def _datasets(self) -> dict[str, Dataset]:
        named = self._named_recipes
        for path in named:
            read_recipe(path, for_snakemake=True)
        if "datasets" not in self._config and not named:
            require_default_recipe()
            self._config.update(read_recipe(DEFAULT_RECIPE) | self._config)
            named = [DEFAULT_RECIPE]
        recipe = parse_recipe(self._config, str(named[-1]) if named else "in the config")
        return {dataset.name: dataset for dataset in recipe.datasets}

    @property
    def _chore_run(self) -> str:
        return f"{self._launch}-chore"

    @property
    def _cores(self) -> int | None:
        """None where jobs go to a queue."""
        return None if self._workflow.non_local_exec else int(self._workflow.resource_settings.cores or 1)

    def _with_chores(self) -> list[Results]:
        datasets = (Results(notebook.name) for notebook in sorted(LAUNCHES.glob("*")))
        return [results for results in datasets if results.plan(self._chore_run).exists()]

    def _plan(self, path: Path) -> Plan:
        if path not in self._plans:
            self._plans[path] = Plan.load(path)
        return self._plans[path]

    def _own_plan(self, wildcards: Any) -> Plan:
        """That of one batch or record."""
        if wildcards.get("record"):
            return self._plan(Path(self.record_plan(wildcards)))
        return self._plan(Results(wildcards.dataset).plan(wildcards.run, f"batch-{wildcards.batch}"))

    def _claimed(self, name: str) -> Dataset:
        if name not in self._datasets:
            raise UserError(f"The recipe has no dataset `{name}`: {suggestion(name, self._datasets)}")
        if (results := Results(name)) not in self._claims and not self._workflow.dryrun:
            self._claims[results] = locks.claim(results, self._launch)
            sweep(results)
            sweep_plans(results)
        return self._datasets[name]

    def _chore(self, name: str) -> Plan:
        if name not in self._chores:
            self._chores[name] = new_plan(self._claimed(name), load_state(Results(name)), in_conda=self._in_conda)
            self._chores[name].run = self._chore_run
        return self._chores[name]

    def _build(self, name: str) -> Plan:
        if name not in self._builds:
            with _plain_errors():
                self._builds[name] = self._plan_build(self._claimed(name))
        return self._builds[name]

    def _plan_build(self, dataset: Dataset) -> Plan:
        results, forced = Results(dataset.name), self._workflow.dag_settings
        state = load_state(results)
        afresh = forced.forceall or "convert" in forced.forcerun
        plan, status = plan_build(dataset, state, self._cores, afresh=afresh, in_conda=self._in_conda)
        for note in idle_exclusions(plan):
            self._tell(note)
        if state and not status.stale and not status.release:
            plan.run = state.plan.run
            self._freeze(plan, is_old=True)
            self._tell(f"{dataset.name}: up to date. Release: {results.releases / state.release}")
        else:
            self._tell(status.explained(plan, RECORDS_LISTED if self._workflow.dryrun else RECORDS_LISTED_IN_A_BUILD))
            self._pending.add(dataset.name)
            self._freeze(plan)
            for number, part in enumerate(plan.by_batch()):
                self._freeze(part, results.plan(plan.run, f"batch-{number}"))
        return plan

    def _plan_export(self, build: Plan, form: str) -> str:
        results, state = build.results, load_export_state(build.results, form)
        if form not in build.dataset.exports:
            raise UserError(f"{results.name} has no export `{form}`. Add it to `exports` in the recipe.")
        if reason := export_staleness(build, form, results.link.resolve().name, Ledger(results).holds):
            self._tell(f"{results.name}: export {form} to make, as {reason}")
        plan = build.only([], Batch(records=[]))
        plan.run = state.run if state and not reason else f"{self._launch}-export"
        self._freeze(plan, is_old=not reason)
        return plan.run

    def _freeze(self, plan: Plan, path: Path | None = None, *, is_old: bool = False) -> None:
        """An old plan has the name of the last and is older than any result, so Snakemake finds nothing to do."""
        path = path or plan.results.plan(plan.run)
        self._plans[path] = plan
        if not self._workflow.dryrun:
            files.write_text(path, plan.model_dump_json(by_alias=True))
        elif not path.exists():
            files.write_text(path, "")
        if is_old:
            os.utime(path, (0, 0))

    def _tell(self, text: str) -> None:
        if self._workflow.dryrun:
            self._dry_run_notes.append(text)
        else:
            print(text, file=sys.stderr)

    def _close(self) -> None:
        """What steps left for the user comes after all of Snakemake's own lines."""
        for note in dict.fromkeys(self._dry_run_notes):
            print(note)
        for results in self._claims:
            plans = {plan.run: plan for plan in self._plans.values() if plan.results == results}
            if words := [text for plan in plans.values() for text in take_words(plan)]:
                print("", *words, sep="\n", file=sys.stderr)
            elif results.name in self._pending and self._workflow.scheduler:
                print(f"\n{results.name}: no release was made. To go on, {AGAIN}", file=sys.stderr)
            if not locks.has_working_jobs(results):
                sweep(results)
                self._forget_markers(results)

    def _forget_markers(self, results: Results) -> None:
        """As a module, Snakemake would see that the next plan has other batches, and run the gate for that alone."""
        for job in self._workflow.dag.jobs:
            for output in job.output:
                if output.startswith(f"{results.runs}/"):
                    self._workflow.persistence.cleanup_metadata(output)


def _marker(plan: Plan, name: str, batch: int | str, on_gpu: bool) -> str:
    return str(plan.folder / f"{name}-{'on-gpu-' if on_gpu else ''}{batch}")
