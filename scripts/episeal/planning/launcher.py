"""What the Snakefile asks. Plans are made once, in the launching process; cluster jobs only read them."""

import atexit
import contextlib
import fcntl
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from episeal import files
from episeal.model.findings import UserError, counted
from episeal.model.plan import Batch, Plan, load_state
from episeal.model.recipe import Dataset, parse_recipe
from episeal.model.results import Results
from episeal.model.section import suggestion
from episeal.planning.ledger import Ledger
from episeal.planning.planner import new_plan, new_run, plan_build
from episeal.planning.recipe_file import check_syntax
from episeal.planning.status import Status, export_staleness

DEFAULT_RECIPE = "config/config.yaml"
RECORDS_LISTED = 200
RECORDS_LISTED_IN_A_BUILD = 15
MEGABYTES_PER_JOB, MEGABYTES_PER_THREAD = 1500, 500
BYTES_PER_MINUTE = 100 * 2**20


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """Snakemake would wrap any exception in a traceback."""
    try:
        yield
    except UserError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename or 'A file'} cannot be used: {error.strerror}.")


def readable(recipe: str) -> str:
    """Stops with file, line and cause where Snakemake's own loader would give a traceback or no line."""
    with _plain_errors():
        check_syntax(Path(recipe))
    return recipe


class Launcher:
    """`workflow` is Snakemake's object of that name. Its methods with `wildcards` are input functions."""

    def __init__(self, workflow: Any, config: dict[str, Any]) -> None:
        self._workflow, self._config = workflow, config
        self._plans: dict[tuple[str, str], Plan] = {}
        self._builds: dict[str, Plan] = {}
        self._exports: dict[tuple[str, str], str] = {}
        self._chores: dict[str, Plan] = {}
        self._locks: dict[str, IO[str]] = {}
        self._dry_run_notes: list[str] = []
        uses_conda = "conda" in {str(method) for method in workflow.deployment_settings.deployment_method}
        os.environ["EPISEAL_PYTHON"] = "python" if uses_conda else sys.executable
        os.environ["EPISEAL_STEP"] = str(Path(__file__).resolve().parents[1] / "_step.py")
        if not workflow.remote_exec:
            with _plain_errors():
                _ = self._datasets
            atexit.register(self._say_last)

    @cached_property
    def _datasets(self) -> dict[str, Dataset]:
        named = [readable(os.path.relpath(path)) for path in self._workflow.configfiles]
        if not self._config and not named:
            raise UserError(
                f"There is no recipe. Write {DEFAULT_RECIPE}, as `episeal init` does, or give one with --configfile."
            )
        recipe = parse_recipe(self._config, named[-1] if named else "in the config")
        return {dataset.name: dataset for dataset in recipe.datasets}

    def targets(self, _wildcards: Any) -> list[str]:
        exports = [
            f"{Results(name).export(form)}.json" for name, dataset in self._datasets.items() for form in dataset.exports
        ]
        return [*(str(Results(name).pointer) for name in self._datasets), *exports]

    def export_plan(self, wildcards: Any) -> str:
        """The build's own plan, unless the export alone has to be made again."""
        key = wildcards.dataset, wildcards.format
        if key not in self._exports:
            with _plain_errors():
                self._exports[key] = self._plan_export(wildcards)
        return self._exports[key]

    def _plan_export(self, wildcards: Any) -> str:
        results, form = Results(wildcards.dataset), wildcards.format
        if self._workflow.remote_exec:
            return str(results.export_plan(form).resolve())
        path = Path(self.plan_file(wildcards))
        plan = self._builds[wildcards.dataset]
        if form not in plan.dataset.exports:
            raise UserError(f"{results.name} has no export `{form}`. Add it to `exports` in the recipe.")
        if reason := export_staleness(plan, form, results.link.resolve().name, Ledger(results).holds):
            self._tell(f"{results.name}: export {form} to make: {reason}")
            path = self._freeze(plan.model_copy(update={"run": new_run()}))
        # A cluster job has no run in its wildcards, and finds its plan through this link.
        with files.replacing(results.export_plan(form)) as link:
            link.symlink_to(path.absolute())
        return str(path)

    def run_of(self, wildcards: Any) -> str:
        """The run that gives the dataset's release: a new one, or the last if there is nothing to do."""
        if wildcards.dataset not in self._builds:
            with _plain_errors():
                self._builds[wildcards.dataset] = self._plan_build(wildcards.dataset)
        return self._builds[wildcards.dataset].run

    def plan_file(self, wildcards: Any) -> str:
        return str(Results(wildcards.dataset).plan(wildcards.get("run") or self.run_of(wildcards)))

    def sealed(self, wildcards: Any) -> str:
        return str(Results(wildcards.dataset).runs / self.run_of(wildcards) / "sealed")

    def checked_batches(self, wildcards: Any) -> list[str]:
        plan = self._plan(wildcards)
        return [str(plan.folder / f"checked-{number}") for number in range(len(plan.batches))]

    def threads(self, wildcards: Any) -> int:
        return self._batch(wildcards).threads

    def memory(self, wildcards: Any, threads: int, attempt: int) -> int:
        return (MEGABYTES_PER_JOB + MEGABYTES_PER_THREAD * threads) * attempt

    def minutes(self, wildcards: Any, attempt: int) -> int:
        return (10 + self._batch(wildcards).source_bytes // BYTES_PER_MINUTE) * attempt

    def record_plan(self, wildcards: Any) -> str:
        """A plan for converting one record again."""
        with _plain_errors():
            plan = self._chore_plan(wildcards.dataset)
            if wildcards.record not in (ids := [entry.id for entry in plan.entries]):
                raise UserError(
                    f"{wildcards.dataset} has no record `{wildcards.record}`: {suggestion(wildcards.record, ids[:50])}"
                )
            if plan.entries[ids.index(wildcards.record)].is_absent:
                raise UserError(
                    f"The source of {wildcards.record} is archived. Restore it to convert the record again."
                )
        return str(plan.results.plan(plan.run))

    def chore_plans(self, _wildcards: Any) -> list[str]:
        """A plan for each dataset that converts nothing."""
        with _plain_errors():
            return [str((plan := self._chore_plan(name)).results.plan(plan.run)) for name in self._datasets]

    def _plan(self, wildcards: Any) -> Plan:
        key = wildcards.dataset, wildcards.run
        if key not in self._plans:
            self._plans[key] = Plan.load(Path(self.plan_file(wildcards)))
        return self._plans[key]

    def _batch(self, wildcards: Any) -> Batch:
        return self._plan(wildcards).batches[int(wildcards.batch)]

    def _dataset(self, name: str) -> Dataset:
        if name not in self._datasets:
            raise UserError(f"The recipe has no dataset `{name}`: {suggestion(name, self._datasets)}")
        self._lock(Results(name))
        return self._datasets[name]

    def _lock(self, results: Results) -> None:
        """Snakemake's own lock would let `prune` run beside a build. This one also ends with its process."""
        if results.name in self._locks or self._workflow.dryrun:
            return
        results.notebook.mkdir(parents=True, exist_ok=True)
        self._locks[results.name] = lock = (results.notebook / "lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"Another run is working on {results.root}. Wait until it ends.") from error
        except OSError:
            return  # some cluster file systems have no locks; Snakemake's own still guards builds

    def _chore_plan(self, name: str) -> Plan:
        if name not in self._chores:
            dataset = self._dataset(name)
            self._chores[name] = new_plan(dataset, load_state(Results(name)))
            self._freeze(self._chores[name])
        return self._chores[name]

    def _plan_build(self, name: str) -> Plan:
        dataset, results, forced = self._dataset(name), Results(name), self._workflow.dag_settings
        state = load_state(results)
        plan, status = plan_build(dataset, state, self._cores, afresh=forced.forceall or "convert" in forced.forcerun)
        if state and not status.stale and not status.release:
            # The same inputs as last time, and none newer than the release, so Snakemake finds nothing to do.
            plan.run = state.plan.run
            os.utime(self._freeze(plan), (0, 0))
            self._tell(f"{name}: up to date. Release: {results.releases / state.release}")
        else:
            self._tell(_explained(plan, status, RECORDS_LISTED if self._workflow.dryrun else RECORDS_LISTED_IN_A_BUILD))
            self._freeze(plan)
        return plan

    @property
    def _cores(self) -> int:
        cores = self._workflow.resource_settings.cores
        return int(cores) if cores and cores < sys.maxsize else 1

    def _freeze(self, plan: Plan) -> Path:
        self._plans[plan.dataset.name, plan.run] = plan
        files.write_text(path := plan.results.plan(plan.run), plan.model_dump_json(by_alias=True))
        return path

    def _tell(self, text: str) -> None:
        if self._workflow.dryrun:
            self._dry_run_notes.append(text)
        else:
            print(text, file=sys.stderr)

    def _say_last(self) -> None:
        """What steps left for the user comes after all of Snakemake's own lines."""
        for note in self._dry_run_notes:
            print(note)
        for plan in self._plans.values():
            if (words := plan.results.closing_words(plan.run)).is_file() and not self._workflow.dryrun:
                print(f"\n{words.read_text(encoding='utf-8').rstrip()}", file=sys.stderr)
                words.unlink()


def _explained(plan: Plan, status: Status, most: int) -> str:
    stale, total = status.stale, counted(len(plan.entries), "record")
    lines = [f"{plan.dataset.name}: {len(stale):,} of {total} to convert, then the release"]
    lines += [f"  {found}" for found in stale[:most]]
    if len(stale) > most:
        lines.append(f"  and {len(stale) - most:,} more")
    return "\n".join([*lines, *(f"  {reason}" for reason in status.release)])
