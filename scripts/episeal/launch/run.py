"""One run of the workflow. It locks datasets, writes their plans, and collects its jobs' messages.

Plans are made once, in the launching process. Cluster jobs parse the Snakefile again, and only read their own plan.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal

from episeal.launch.request import RELEASE_STEPS, REMERGING_STEPS, Request
from episeal.locations import DEFAULT_RECIPE
from episeal.model.findings import UserError, some
from episeal.model.names import suggestion
from episeal.model.record import digest_of
from episeal.planning import planner
from episeal.planning.cleanup import sweep, sweep_plans
from episeal.planning.following import cycle_mistakes, followed_results
from episeal.planning.pruning import plan_pruning
from episeal.planning.staleness import Status, assess, export_staleness, staleness
from episeal.recipe.dataset import Dataset
from episeal.recipe.loading import load_recipe
from episeal.recipe.mistakes import Mistake, RecipeError
from episeal.recipe.user_function import WITH_PATHS
from episeal.recipe.validation import validate_recipe
from episeal.release.export_links import unlink_exports_except
from episeal.remote.sources import Fetcher, has_remote_sources, remote_mistakes
from episeal.storage import files, locks
from episeal.storage.last_build import LastBuild, checksum_if_present, save_last_build
from episeal.storage.ledger import Ledger
from episeal.storage.plan import Batch, Plan, Share, load_export_state, load_record
from episeal.storage.results import Results
from episeal.storage.run_state import AGAIN, JobState, forget_jobs, job_states, note_command
from episeal.storage.state import State, load_state


def record_part(record_id: str) -> str:
    return f"record-{digest_of(record_id)}"


def links_of(pointers: list[Path]) -> str:
    return some([str(pointer.with_suffix("")) for pointer in pointers])


class NotFetchedError(UserError):
    """A dry run cannot plan a dataset whose sources are not downloaded yet. The message says what it would fetch."""


class Run:
    """Plans the work of one run. Set `request` before anything is planned.

    `plans` maps each plan's file to the plan. `outdated` has the results that must be made, and `notes` has the
    planner's messages for the user. `waiting` has the datasets that cannot be planned yet, each with the outdated
    results that are its sources.
    """

    def __init__(
        self, config: dict[str, Any], recipes: list[Path], loaded: Iterable[Path] = (), program: str = "episeal run"
    ) -> None:
        """`program` was given `recipes`. `loaded` also has those that a user's own Snakefile names."""
        self.request, self.id = Request(), planner.new_run()
        self.plans: dict[Path, Plan] = {}
        self.outdated: set[Path] = set()
        self.notes: list[str] = []
        self.waiting: dict[str, list[Path]] = {}
        self._awaited: dict[str, list[Path]] = {}
        self._claims: dict[Results, IO[str]] = {}
        self._local: dict[str, Dataset | None] = {}
        self._entries: dict[str, Plan] = {}
        self._builds: dict[str, Plan] = {}
        self._exports: dict[tuple[str, str], Plan] = {}
        os.environ[locks.LAUNCH] = self.id
        note_command(recipes, program)

        self._recipes = {str(path): checksum_if_present(path) for path in [*(recipes or [DEFAULT_RECIPE]), *loaded]}
        content, self._file = load_recipe(config, recipes)
        datasets, mistakes = validate_recipe(content)
        self.datasets = {dataset.name: dataset for dataset in datasets.values()}
        self._positions = {dataset.name: position for position, dataset in datasets.items()}
        for position, dataset in datasets.items():
            mistakes += [mistake.below("datasets", position) for mistake in remote_mistakes(dataset)]
        self.followed = followed_results(list(self.datasets.values()))
        mistakes += cycle_mistakes(self.followed, self._positions)
        if mistakes:
            raise RecipeError(self._located([*mistakes, *self._other_mistakes(datasets)]))

    def _other_mistakes(self, datasets: dict[int, Dataset]) -> Iterable[Mistake]:
        """Yield the mistakes that show only when the sources are listed, so that one run reports all mistakes."""
        for position, dataset in datasets.items():
            if has_remote_sources(dataset) or dataset.name in self.followed:
                continue
            with suppress(UserError, OSError):
                try:
                    planner.new_plan(dataset, load_state(Results(dataset.name)), self.id)
                except RecipeError as error:
                    yield from (mistake.below("datasets", position) for mistake in error.mistakes)

    def _located(self, mistakes: Iterable[Mistake], dataset: str | None = None) -> list[Mistake]:
        placed = [mistake.below("datasets", self._positions[dataset]) if dataset else mistake for mistake in mistakes]
        return self._file.located(placed) if self._file else placed

    def _note(self, name: str, *texts: str) -> None:
        self.notes += [f"{name}: {text}" for text in texts]

    def _freeze(self, plan: Plan, part: str) -> Path:
        self.plans[path := plan.results.plan(plan.run, part)] = plan
        if self.request.purpose == "run":
            files.write_text(path, plan.model_dump_json(by_alias=True, context=WITH_PATHS))
        return path

    @cached_property
    def _fetcher(self) -> Fetcher:
        request = self.request
        if request.purpose not in ("run", "dry run") or request.only_touches or not (request.builds or request.fetches):
            return Fetcher("offline")
        mode: Literal["download", "estimate"] = "download" if request.purpose == "run" else "estimate"
        return Fetcher(mode, updates=request.updates, rereads="fetch" in request.forced_steps)

    @property
    def has_fetching(self) -> bool:
        return bool(self._local) and self._fetcher.has_work

    def fetch(self, name: str) -> Dataset | None:
        """Return the dataset with mirrors in place of its remote sources, or None if a dry run finds one incomplete."""
        if name not in self._local:
            self._local[name] = self._fetcher.localised(self.datasets[name])
            self._note(name, *self._fetcher.notes)
            self._fetcher.notes.clear()
            if self._local[name] is None:
                self._note(name, "its jobs can be planned only once its sources are fetched.")
        return self._local[name]

    @property
    def unfetched(self) -> set[str]:
        return {name for name, dataset in self._local.items() if dataset is None}

    def _claim(self, name: str) -> None:
        if self.request.purpose == "run" and (results := Results(name)) not in self._claims:
            self._claims[results] = locks.claim(results, self.id)
            sweep(results)
            sweep_plans(results)

    def _records(self, name: str) -> Plan:
        """Return a plan of the dataset's records, with no work in it yet. A real run takes the dataset's lock here."""
        if name not in self.datasets:
            raise UserError(f"The recipe has no dataset `{name}`: {suggestion(name, self.datasets)}")
        if name not in self._entries:
            self._claim(name)
            if (dataset := self.fetch(name)) is None:
                raise NotFetchedError("\n".join(self.notes))
            try:
                state = load_state(Results(name))
                self._entries[name], notes = planner.new_plan(dataset, state, self.id, self.request.environments)
            except RecipeError as error:
                raise RecipeError(self._located(error.mistakes, name)) from error
            self._note(name, *notes)
            paths = enumerate(source.path for source in self.datasets[name].sources)
            self._entries[name].hub_urls = {position: path for position, path in paths if path.startswith("hf://")}
        return self._entries[name].model_copy()

    def look_at(self, name: str) -> Plan:
        """Return the dataset's records with their settings. Nothing is locked, fetched or written for that."""
        self.request = Request(purpose="summary")
        return self._records(name)

    def build_all(self) -> None:
        """Plan every dataset that need not wait, and report the mistakes of all of them together."""
        mistakes = []
        for name in self.datasets:
            try:
                if not self.awaited(name):
                    self.build(name)
            except NotFetchedError:
                if name not in self.unfetched:
                    self._local[name] = None
                    self._note(name, "its jobs can be planned only once the datasets that it follows are built.")
            except RecipeError as error:
                mistakes += error.mistakes
        if mistakes:
            raise RecipeError(list(dict.fromkeys(mistakes)))

    def awaited(self, name: str) -> list[Path]:
        """Plan the datasets that this one follows, and return those of their results that this run may make again."""
        if name not in self._awaited:
            self._awaited[name] = pending = list(self._pending_sources(name))
            if pending:
                self.waiting[name] = pending
                self._claim(name)
                self.fetch(name)
                self._note_build(name, self._inputs_of(name), waits_for=self.id)
                self._note(name, f"follows {links_of(pending)}, and is planned once that is made.")
        return self._awaited[name]

    def _pending_sources(self, name: str) -> Iterator[Path]:
        for result in self.followed.get(name, ()):
            if self.awaited(result.dataset):
                yield result.pointer
                continue
            if result.form:
                self.export(result.dataset, result.form)
            else:
                self.build(result.dataset)
            if result.pointer in self.outdated:
                yield result.pointer

    def resume(self, name: str) -> None:
        """Plan a dataset whose sources are now made. Other jobs may be running, so a refusal fails only its gate."""
        if self.waiting.pop(name, None) is None:
            return
        self._entries.pop(name, None)
        try:
            self.build(name)
        except UserError as error:
            plan = Plan(run=self.id, dataset=self.datasets[name], date=None, libraries={}, entries=[], excluded=[])
            plan.refusal = str(error)
            self._builds[name] = plan
            self._mark_outdated(plan.results.pointer)
            self._freeze(plan, "plan")

    @property
    def with_sources(self) -> list[str]:
        """The datasets for `audit` and `prune`: all but those that follow a result which is not there yet."""
        unmade = {name for name, results in self.followed.items() for result in results if not result.link.exists()}
        return [name for name in self.datasets if name not in unmade and name not in self.waiting]

    def build(self, name: str) -> Plan:
        """Return the plan for the dataset's release. If there is nothing to do, it has the last run's jobs."""
        if name not in self._builds:
            inputs = self._inputs_of(name)
            try:
                self._builds[name] = plan = self._plan_build(name)
            except UserError:
                self._note_build(name, inputs, waits_for=self.id)
                raise
            self._note_build(name, inputs, waits_for=plan.run if plan.results.pointer in self.outdated else None)
            if self.request.purpose == "graph":  # one job of every rule
                plan.batches = [Batch(records=[]), Batch(records=[], share=Share(0, 1)), Batch(records=[], joins=[1])]
                plan.merge_jobs = 1
            self._freeze(plan, "plan")
            for number, part in enumerate(plan.by_batch()):
                self._freeze(part, f"batch-{number}")
            for number, part in enumerate(plan.by_merge_job()):
                self._freeze(part, f"merge-{number}")
        return self._builds[name]

    def _inputs_of(self, name: str) -> dict[str, str | None]:
        """Return the checksums of the recipe and the sheet. They are taken before the sheet is read."""
        sheets = [self.datasets[name].sheet_path] if name in self.datasets else []
        return self._recipes | {str(path): checksum_if_present(path) for path in sheets}

    def _note_build(self, name: str, inputs: dict[str, str | None], waits_for: str | None) -> None:
        """Note what this build read, and take the recipe's word on which exports there are."""
        if (results := Results(name)) not in self._claims or not self.request.builds or self.request.only_touches:
            return
        dataset = self.datasets[name]
        unread = None if dataset.review else str(dataset.sheet_path)
        if results.root.exists() or name in self._builds:
            save_last_build(results, LastBuild(inputs=inputs, waits_for=waits_for, unread_sheet=unread))
        for form in unlink_exports_except(results, dataset.exports):
            self._note(name, f"removed the link {results.export(form)}, as the recipe no longer has that export.")

    def _plan_build(self, name: str) -> Plan:
        request, results = self.request, Results(name)
        if request.purpose == "report":
            state = load_state(results)
            if (last := state.last_plan if state else None) is None:
                raise UserError(f"{name} has no release to report on. Run a build first.")
            return last
        plan = self._records(name)
        planner.refuse_occupied_links(plan)
        state, ledger = load_state(results), Ledger(results)
        status = assess(plan, state, ledger)
        if request.purpose == "run":
            ledger.save()
        if status.mistakes:
            raise RecipeError(self._located(status.mistakes, name))
        plan, status = self._with_work(plan, status, state)
        if state and not status.stale and not status.release:
            self._note(name, f"up to date. Release: {results.releases / state.release}")
            return plan.model_copy(update={key: getattr(state, key) for key in ("run", "batches", "merge_jobs")})
        self._mark_outdated(results.pointer)
        self.notes.append(status.explained(plan, is_brief=request.purpose == "run"))
        return plan

    def _with_work(self, plan: Plan, status: Status, state: State | None) -> tuple[Plan, Status]:
        request, results = self.request, plan.results
        if request.forced_steps & RELEASE_STEPS or {results.pointer, results.report} & request.forced_files:
            status = status._replace(release=[*status.release, "the release is forced"])
        if request.regenerates_manifests:
            status = status._replace(release=[*status.release, "the manifests are regenerated"])
        plan.remerge = request.regenerates_manifests or bool(request.forced_steps & REMERGING_STEPS)
        if request.builds:
            convert_all = "convert" in request.forced_steps
            check_all = bool(request.forced_steps & {"check_video", "join_parts"})
            return plan, planner.plan_build(plan, status, request.cores, convert_all=convert_all, check_all=check_all)
        if forced := sorted(request.forced_steps & {"convert", "check_video"}):
            raise UserError(f"`manifest` leaves records as they are, so `{forced[0]}` cannot be forced. Run a build.")
        plan = planner.plan_without_converting(plan, status, state).model_copy(update={"mend": status.is_damaged})
        plan.remerge = True
        planner.plan_merge(plan, [], request.cores)
        if waiting := [found.entry.id for found in status.stale]:
            status.release.append(f"`manifest` converts nothing, so a build is still needed for {some(waiting)}")
        return plan, status._replace(stale=[])

    def _mark_outdated(self, result: Path) -> None:
        if self.request.only_touches:
            raise UserError(f"--touch is refused: it would mark {result} as up to date, and it is not. Run a build.")
        self.outdated.add(result)

    def export(self, name: str, form: str) -> Plan:
        if (name, form) not in self._exports:
            self._exports[name, form] = self._plan_export(name, form)
        return self._exports[name, form]

    def _plan_export(self, name: str, form: str) -> Plan:
        build, results, request = self.build(name), Results(name), self.request
        if form not in self.datasets[name].exports:
            raise UserError(f"{name} has no export `{form}`. Add it to `exports` in the recipe.")
        state, pointer = load_export_state(results, form), results.export_pointer(form)
        if request.purpose == "report" and state is None:
            raise UserError(f"{name} has no {form} export to report on. Run a build first.")
        plan = build.only([], Batch(records=[]))
        plan.afresh = bool(request.forced_steps & {"export", "publish_export"}) or pointer in request.forced_files
        reason = "it is forced" if plan.afresh else None
        if not reason and request.purpose != "report" and not build.refusal:
            reason = export_staleness(build, form, results.link.resolve().name, Ledger(results).holds)
        if not reason and results.pointer in self.outdated:
            reason = "the release may change"
        plan.run = state.run if state and not reason else self.id
        if plan.run == self.id:
            self._mark_outdated(pointer)
            self._note(name, f"export {form} to make, as {reason}")
        self._freeze(plan, f"export-{form}")
        return plan

    def record(self, name: str, record_id: str) -> Plan:
        plan = planner.plan_record(self._records(name), record_id, self.request.cores)
        (entry,), path = plan.entries, plan.results.record(record_id)
        plan.afresh = "record" in self.request.forced_steps or path in self.request.forced_files
        found = staleness(plan, entry, load_record(path), load_state(plan.results), Ledger(plan.results).holds)
        if found or plan.afresh:
            if entry.is_absent:
                raise UserError(f"The source of {record_id} is archived. Restore it to convert the record again.")
            self._mark_outdated(path)
            self._note(name, str(found or f"{record_id} is forced"))
        self._freeze(plan, record_part(record_id))
        return plan

    def chore(self, name: str, step: str) -> Plan:
        """Return the plan for `audit` or `prune`, which convert nothing."""
        if self.request.only_touches:
            raise UserError(f"--touch is refused: `{step}` has no output to mark, and would not run.")
        if step == "prune" and self.request.purpose != "run":
            self._note(name, *plan_pruning(self._records(name)).described(is_done=False))
        if (path := Results(name).plan(self.id, "chore")) not in self.plans:
            self._freeze(self._records(name), "chore")
        return self.plans[path]

    def job_states(self) -> dict[str, list[JobState]]:
        """Return the states of this run's jobs, by dataset name."""
        return {
            results.name: [job for run in self._runs_of(results) for job in job_states(results, run)]
            for results in self._claims
        }

    def _runs_of(self, results: Results) -> list[str]:
        return sorted({plan.run for plan in self.plans.values() if plan.results == results})

    def close(self) -> list[str]:
        """Clean up, release the locks, and return the jobs' messages. Each appears once, and errors come last."""
        lines: list[str] = []
        for (results, lock), jobs in zip(self._claims.items(), self.job_states().values(), strict=True):
            errors = [self._error_of(results.name, job) for job in jobs]
            lines += filter(None, dict.fromkeys([*(message for job in jobs for message in job.messages), *errors]))
            if not locks.has_working_jobs(results) and not self.request.keeps_work_files:
                sweep(results)
                for run in self._runs_of(results):
                    forget_jobs(results, run)
            lock.close()
        self._claims = {}
        return lines

    def _error_of(self, name: str, job: JobState) -> str:
        if job.status == "started":
            step = f"{job.step} of {job.records}" if job.records else job.step
            cause = f"{step} was stopped from outside, as by Ctrl-C or a limit on time or memory"
            return f"{name}: {cause}.\nTo go on, {AGAIN}"
        return str(RecipeError(self._located(job.mistakes, name))) if job.mistakes else job.error
