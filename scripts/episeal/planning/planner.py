"""Makes a dataset's plan: its records, and the batches in which the stale ones are converted."""

import datetime
import functools
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted

from episeal import __version__
from episeal.formats.folders import FOLDERS
from episeal.formats.folders.layouts import layout_key
from episeal.model.findings import LINES_SHOWN, UserError, counted, some
from episeal.model.names import suggestion
from episeal.model.recipe_lines import as_yaml, recipe_line
from episeal.model.record import digest_of
from episeal.model.scope import root_of
from episeal.planning import keys, libraries
from episeal.planning.batching import Work, batches, merge_jobs, work_of
from episeal.planning.discovery import (
    Discovery,
    Found,
    discover,
    idle_exclusions,
    is_excluded,
    is_side_file,
    may_hide_records,
)
from episeal.planning.last_copies import earlier_versions
from episeal.planning.overrides import label_mistakes, labels_of_sources, per_record_mistakes, with_overrides
from episeal.planning.plugin_use import archived_libraries, formats_with_libraries, lent_packages, refuse_lost_formats
from episeal.planning.staleness import Stale, Status
from episeal.planning.vanished import (
    archived_before,
    built_and_absent,
    matches_path,
    refuse_vanished,
    unmatched_sources,
    with_archived,
)
from episeal.recipe import plugins
from episeal.recipe.dataset import Dataset
from episeal.recipe.descriptors import Check, Exporter
from episeal.recipe.mistakes import Mistake, RecipeError
from episeal.recipe.review_sheet import ReviewSheet
from episeal.recipe.user_function import UserFunction
from episeal.storage.plan import Entry, NamedFile, Plan, Size, load_record, load_size
from episeal.storage.results import KEPT_SHEET, Results
from episeal.storage.sheet import read_review
from episeal.storage.state import State, is_state_lost, load_state


def _date(dataset: Dataset) -> str | None:
    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    if dataset.date or not epoch:
        return dataset.date.isoformat() if dataset.date else None
    try:
        return datetime.datetime.fromtimestamp(int(epoch), datetime.UTC).isoformat()
    except (ValueError, OverflowError, OSError) as error:
        raise UserError(f"SOURCE_DATE_EPOCH is {epoch!r}. Set it to a number of seconds, or unset it.") from error


def new_run() -> str:
    return f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


def _discover(dataset: Dataset, state: State | None) -> tuple[Discovery, ReviewSheet]:
    """Find the records and read the review sheet. Raise with every mistake that shows without opening a source."""
    present = discover(dataset)
    absent = built_and_absent(dataset, present, state)
    discovery, sheet = with_archived(dataset, present, absent, state), ReviewSheet({}, [], {})
    if not discovery.mistakes:
        refuse_vanished(dataset, discovery, absent, state)
    # An archived record that is excluded may still be named.
    gone = [
        (name, position)
        for position, source in enumerate(dataset.sources)
        if source.archived
        for name, path in absent.items()
        if is_excluded(name, dataset) and matches_path(source, path)
    ]
    discovery.excluded.extend(gone)
    mistakes = [*discovery.mistakes, *unmatched_sources(dataset, discovery, absent, state)]
    mistakes += per_record_mistakes(dataset, discovery)
    mistakes += _hidden_records(dataset, discovery)
    known = {found.id for found in discovery.found} | {name for name, _ in discovery.excluded}
    if lost := [name for name in dataset.only or () if name not in known and name not in discovery.passed_over]:
        mistakes.append(
            Mistake(("only",), f"no source gives {some(lost)}. Restore it, or correct the source's `path`.")
        )
    if not discovery.found and not mistakes:
        mistakes.append(Mistake(("exclude",), "`exclude` leaves no record to build."))
    if dataset.review:
        # The gate judges rows about the records of an earlier build, since their episodes may have moved to others.
        known |= set(state.records if state else ())
        try:
            sheet = read_review(dataset.sheet_path, known, dataset.split_names, bool(dataset.resample))
        except RecipeError as error:
            raise RecipeError([*mistakes, *error.mistakes]) from error
    of_sources = labels_of_sources(dataset, discovery, sheet.labels)
    if mistakes := [*mistakes, *label_mistakes(dataset, sheet.labels, of_sources)]:
        raise RecipeError(mistakes)
    return discovery, sheet


def _passed_over(dataset: Dataset, discovery: Discovery) -> list[Found]:
    """List the matches that hold no recording, except what archived sources leave: that must not change a release."""
    archived = {place for found in discovery.found if found.is_absent for place in (found.path, *found.path.parents)}
    return [
        match
        for name, match in natsorted(discovery.passed_over.items())
        if os.path.lexists(match.path) and match.path not in archived
        if dataset.may_have(name) and not is_excluded(name, dataset)
    ]


def _hidden_records(dataset: Dataset, discovery: Discovery) -> Iterator[Mistake]:
    """Yield a mistake for each link without which the release may lack recordings, unless it may skip them."""
    links = [match for match in _passed_over(dataset, discovery) if match.path.is_symlink() and not match.scope]
    if not links or dataset.on_error == "skip":
        return
    found = {path.resolve() for path in discovery.paths.values() if path.exists()}
    hiding = [link for link in links if may_hide_records(link.path, dataset.sources[link.source], found)]
    line = recipe_line("exclude", [*dataset.exclude, *(link.id for link in hiding)])
    for link in hiding[:LINES_SHOWN]:
        remedy = "Give it a source of its own" if link.path.exists() else "Mount or restore it"
        yield Mistake(
            ("sources", link.source, "path"),
            f"{link.path} is {link.why_passed_over}. {remedy}, or release without it: {line}",
        )


def _named_files(dataset: Dataset, discovery: Discovery) -> Iterator[NamedFile]:
    settings: list[tuple[str, object, str]] = [("exclude", None, name) for name in dataset.exclude]
    settings += [("splits", split, name) for split, rule in dataset.split_rules.items() for name in rule.records or ()]
    for source in dataset.sources:
        settings += [("per_record", shaping.given, name) for name, shaping in source.per_record.items()]
    for key, value, name in settings:
        yield NamedFile(key, digest_of([key, value]), name, str(discovery.paths.get(name, "")))


def new_plan(
    dataset: Dataset, state: State | None, run: str, environments: Path | None = None
) -> tuple[Plan, list[str]]:
    """Return a plan of the recipe's records, with no batches yet, and notes for the user.

    `environments` is the folder of the conda environments, if the jobs run in those.
    """
    discovery, sheet = _discover(dataset, state)

    results, is_robots = Results(dataset.name), dataset.kind == "lerobot"

    def environment(name: str) -> Path | None:
        return environments / f"{name}.yaml" if environments else None

    @functools.cache
    def of_functions(*functions: UserFunction | None) -> dict[str, str]:
        modules = [module for function in functions if function for module in function.imports]
        return libraries.versions_behind(modules, environment("records"))

    of_records = libraries.versions(libraries.of_records(dataset.kind), environment("records"))
    of_checks: dict[str, str] = {}
    for name in dataset.check.of_plugins:
        of_checks |= libraries.versions_of(plugins.needed(Check, name), environment("records"))
    formats = formats_with_libraries(
        {found.path: found.format for found in discovery.found if is_robots and not found.is_absent}
    )
    of_formats = {known: libraries.versions_of(known, environment("records")) for known in set(formats.values())}

    @functools.cache
    def source_key(position: int, layout: str, *own: tuple[str, str]) -> str:
        return keys.record_key(dataset, dataset.sources[position], of_records | dict(own) | of_checks, layout)

    @functools.cache
    def layout_in(root: Path, position: int) -> str:
        return layout_key(root, dataset.sources[position])

    entries = []
    was_archived = archived_before(results, state)
    for found in discovery.found:
        decisions = sheet.decisions.get(found.id, {})
        overridden = with_overrides(dataset, dataset.sources[found.source], found.id, sheet)
        known = formats.get(found.path)
        own = of_formats[known] if known else {}
        if found.is_absent:
            own = archived_libraries(results, found.id, of_records | {"episeal": __version__})
        own = of_functions(dataset.transform, (overridden or dataset.sources[found.source]).transform) | own
        layout = layout_in(root_of(str(found.path), found.scope), found.source) if known is FOLDERS else ""
        if overridden:
            key = keys.record_key(dataset, overridden, of_records | own | of_checks, layout)
        else:
            key = source_key(found.source, layout, *own.items())
        entries.append(
            Entry(
                id=found.id,
                path=str(found.path),
                source=found.source,
                key=key,
                overridden=overridden,
                decisions=decisions,
                is_archived=dataset.sources[found.source].archived or found.id in was_archived,
                is_absent=found.is_absent,
                plugin=known.name if known else "",
                libraries=own,
                scope=found.scope,
                layout=layout,
            )
        )
    current = {entry.id for entry in entries}
    described = {found.id for found in discovery.found if found.scope}
    of_exports = {
        name: libraries.versions(libraries.OF_RELEASES, environment("export"))
        | libraries.versions_of(plugins.needed(Exporter, name), environment("export"))
        for name in dataset.exports
    }
    plan = Plan(
        run=run,
        dataset=dataset,
        date=_date(dataset),
        libraries=of_records | {"episeal": __version__},
        release_libraries=libraries.versions(libraries.OF_RELEASES, environment("release")),
        check_libraries=of_checks,
        libraries_by_export=of_exports,
        lent_packages=lent_packages() if environments else [],
        entries=entries,
        excluded=list(dict.fromkeys(name for name, _ in discovery.excluded)),
        other_decisions={record: rows for record, rows in sheet.decisions.items() if record not in current},
        side_files=[
            name for name, path in discovery.paths.items() if name not in described and is_side_file(dataset, path)
        ],
        named_files=list(_named_files(dataset, discovery)),
        sheet=sheet.content,
        passed_over={match.id: match.why_passed_over for match in _passed_over(dataset, discovery)},
    )
    return plan, list(_notes(plan, sheet, state))


def _notes(plan: Plan, sheet: ReviewSheet, state: State | None) -> Iterator[str]:
    if is_state_lost(plan.results, state):
        yield f"{plan.results.state} is missing or damaged, so every record is guarded as an archived one."
    yield from idle_exclusions(plan)
    yield from (f"{broken} This dataset does not need it." for broken in plugins.installed().broken)
    if plan.dataset.kind == "lerobot" and not plan.dataset.review and (unread := plan.dataset.sheet_path).exists():
        yield f"{unread} is not read. To apply its decisions, add {recipe_line('review', str(unread))} to the dataset."
    yield from sheet.notes
    if excluded := sorted(sheet.decisions.keys() & set(plan.excluded)):
        yield f"the rows of {plan.dataset.review} about {some(excluded)} do nothing, as the recipe leaves that out."
    hardware = plan.dataset.hardware
    if hardware.decoder == "nvdec" and plan.dataset.check.video != "full":
        yield "`decoder: nvdec` does nothing without `check: {video: full}`."
    if hardware.encoder == "nvenc" and not any(work_of(plan, entry).encodes for entry in plan.entries):
        yield "`encoder: nvenc` does nothing, as no source has images to encode."
    if plan.passed_over:
        yield f"passed over: {some([f'{name} ({why})' for name, why in plan.passed_over.items()])}"


def refuse_occupied_links(plan: Plan) -> None:
    for link in (plan.results.link, *map(plan.results.export, plan.dataset.exports)):
        if link.exists() and not link.is_symlink():
            raise UserError(
                f"{link} is a real {'folder' if link.is_dir() else 'file'}, perhaps from `cp -rL`. A build puts "
                "a link to the newest release or export there. It was left as it is. Move or delete it, and run again."
            )


def _lines_for_earlier_versions(plan: Plan) -> Iterator[str]:
    absent = {entry.id for entry in plan.entries if entry.is_absent}
    for record in earlier_versions(plan.results):
        if record.id.rpartition("@")[0] in absent:
            source = {"path": str(plan.results.records / record.id), "archived": True}
            source |= {key: value for key, value in record.settings.get("source", {}).items() if key != "from_sheet"}
            yield f"An earlier conversion was kept. To release it, add the source `{as_yaml(source)}`."


def plan_build(
    plan: Plan, status: Status, cores: int | None, *, convert_all: bool = False, check_all: bool = False
) -> Status:
    """Add the batches to the plan, and return the status with the forced records added."""
    if lost := [f"  {found}" for found in status.stale if found.entry.is_absent]:
        heading = f"{plan.dataset.name}: these archived records must be converted again:"
        raise UserError(
            "\n".join([heading, *lost, "Restore their sources, or `exclude` them.", *_lines_for_earlier_versions(plan)])
        )
    refuse_lost_formats(plan, (found.entry for found in status.stale))
    stale = {found.entry.id for found in status.stale}
    others = [entry for entry in plan.entries if entry.id not in stale and not entry.is_absent]
    if convert_all:
        status = status._replace(
            stale=[*status.stale, *(Stale(entry, "changed", "forced") for entry in others)], faults=()
        )
    plan.afresh, plan.mend = convert_all, status.is_damaged or convert_all
    plan.is_queued = cores is None
    works = [work_of(plan, found.entry) for found in status.stale]
    edits = {found.entry.id: found.edits for found in status.stale if found.edits}
    plan.batches = batches(plan, works, cores, edits)
    if check_all and not convert_all:
        checks = batches(plan, [work_of(plan, entry) for entry in others], cores)
        plan.batches += [batch.model_copy(update={"converts": False}) for batch in checks]
        status = status._replace(release=[*status.release, f"{counted(len(others), 'record')} to check again: forced"])
    plan_merge(plan, works, cores)
    return status


def plan_merge(plan: Plan, works: list[Work], cores: int | None) -> None:
    """Choose the number of merge jobs. Appending keeps earlier data files; other changes may move all later rows."""
    plan.remerge |= plan.mend
    size = Size(episodes=sum(work.episodes for work in works), row_bytes=sum(work.row_bytes for work in works))
    state = load_state(plan.results)
    kept = [entry.id for entry in plan.entries[: len(plan.entries) - len(works)]]
    if state and (plan.remerge or kept != list(state.records)):
        size = max(size, load_size(plan.results), key=lambda one: one.row_bytes)
    plan.merge_jobs = merge_jobs(size, cores) if plan.dataset.kind == "lerobot" else 0


def plan_without_converting(plan: Plan, status: Status, state: State | None) -> Plan:
    """Return the plan for `manifest`. If records are waiting to be converted, it makes the last release again."""
    name = plan.dataset.name
    if damaged := [f"  {found}" for found in status.stale if found.verdict == "damaged"]:
        heading = f"{name}: manifests are not made from damaged records:"
        raise UserError("\n".join([heading, *damaged, "Run a build, which repairs them."]))
    if not status.stale:
        return plan
    last = state.last_plan if state else None
    records = (load_record(plan.results.record(record_id)) for record_id in (state.records if state else ()))
    identities = {record.id: keys.record_identity(record) for record in records if record}
    if state is None or last is None or identities != state.identities:
        raise UserError(f"{name}: some records are not converted yet, and `manifest` converts nothing. Run a build.")
    # The state omits the review sheet, which is kept with the release's recipe.
    kept = plan.results.recipe_of(state.release) / KEPT_SHEET
    sheet = kept.read_bytes() if kept.is_file() else b""
    current = {key: getattr(plan, key) for key in ("run", "release_libraries", "libraries_by_export", "lent_packages")}
    current |= {"batches": [], "sheet": sheet}
    return last.model_copy(update=current | {"libraries": last.libraries | {"episeal": __version__}})


def plan_record(plan: Plan, record_id: str, cores: int | None) -> Plan:
    """Return a plan that converts only one record."""
    entry = next((entry for entry in plan.entries if entry.id == record_id), None)
    if entry is None:
        hint = suggestion(record_id, (entry.id for entry in plan.entries))
        raise UserError(f"{plan.dataset.name} has no record `{record_id}`: {hint}")
    refuse_lost_formats(plan, [] if entry.is_absent else [entry])
    return plan.only([entry], *batches(plan, [work_of(plan, entry)], cores))
