"""Makes a dataset's plan: its records, and the batches in which the stale ones are converted."""

import datetime
import os
import uuid
from collections.abc import Iterable
from importlib import metadata

from episeal import __version__
from episeal.kinds import KINDS
from episeal.model.codes import EPISODE_CHECKS
from episeal.model.findings import UserError
from episeal.model.names import suggestion
from episeal.model.record import digest_of
from episeal.planning.batching import batches
from episeal.planning.discovery import built_and_absent, discover, refuse_gaps, with_archived
from episeal.planning.ledger import Ledger
from episeal.planning.overrides import sources_with_overrides
from episeal.planning.staleness import Stale, Status, assess
from episeal.recipe.dataset import Dataset
from episeal.recipe.exports import EXPORTS
from episeal.recipe.source import Source
from episeal.storage.plan import Entry, Plan, State

# Raise this when a step would write other bytes, or judge a source otherwise: every record is then redone.
STEPS_VERSION = 1


def _date(dataset: Dataset) -> str | None:
    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    if dataset.date or not epoch:
        return dataset.date.isoformat() if dataset.date else None
    try:
        return datetime.datetime.fromtimestamp(int(epoch), datetime.UTC).isoformat()
    except (ValueError, OverflowError, OSError) as error:
        raise UserError(f"SOURCE_DATE_EPOCH is {epoch!r}. Set it to a number of seconds, or unset it.") from error


def new_plan(dataset: Dataset, state: State | None, *, in_conda: bool = False) -> Plan:
    """The records that the recipe asks for, with no batches yet."""
    present = discover(dataset)
    absent = built_and_absent(dataset, present, state)
    discovery = with_archived(dataset, present, absent, state)
    refuse_gaps(dataset, discovery, absent, state)
    libraries, tailored = _versions(KINDS[dataset.kind], in_conda), sources_with_overrides(dataset, discovery)

    def key_of(source: Source) -> str:
        checks = [code.id for code in EPISODE_CHECKS if dataset.kind == "lerobot"]
        return digest_of([dataset.kind, dataset.settings_of(source), STEPS_VERSION, checks, libraries])

    keys = [key_of(source) for source in dataset.sources]
    entries = [
        Entry(
            id=found.id,
            path=str(found.path),
            source=found.source,
            key=key_of(tailored[found.id]) if found.id in tailored else keys[found.source],
            tailored=tailored.get(found.id),
            is_absent=found.is_absent,
        )
        for found in discovery.found
    ]
    return Plan(
        run=new_run(),
        dataset=dataset,
        date=_date(dataset),
        libraries=libraries | {"episeal": __version__},
        export_libraries=_versions([name for form in dataset.exports for name in EXPORTS[form].libraries], in_conda),
        entries=entries,
        excluded=discovery.excluded,
    )


def new_run() -> str:
    return f"{datetime.datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


def _versions(libraries: Iterable[str], in_conda: bool) -> dict[str, str]:
    """conda-forge's av has another build of FFmpeg, which writes other bytes."""
    return {name: metadata.version(name) + ("+conda" if in_conda and name == "av" else "") for name in libraries}


def plan_build(
    dataset: Dataset, state: State | None, cores: int | None, *, afresh: bool = False, in_conda: bool = False
) -> tuple[Plan, Status]:
    plan = new_plan(dataset, state, in_conda=in_conda)
    if afresh:
        status = Status(
            [Stale(entry, "changed", "forced") for entry in plan.entries if not entry.is_absent], [], is_damaged=True
        )
    else:
        ledger = Ledger(plan.results)
        status = assess(plan, state, ledger.holds)
        ledger.save()
    if lost := [f"  {found}" for found in status.stale if found.entry.is_absent]:
        raise UserError(
            "\n".join(
                [
                    f"{dataset.name}: these archived records must be converted again:",
                    *lost,
                    "Restore their sources, or `exclude` them.",
                ]
            )
        )
    plan.afresh, plan.mend = afresh, status.is_damaged
    plan.batches = batches(plan, [found.entry for found in status.stale], cores)
    return plan, status


def plan_record(plan: Plan, record_id: str, cores: int | None) -> Plan:
    """For converting one of a plan's records again."""
    entry = next((entry for entry in plan.entries if entry.id == record_id), None)
    if entry is None:
        hint = suggestion(record_id, [entry.id for entry in plan.entries[:50]])
        raise UserError(f"{plan.dataset.name} has no record `{record_id}`: {hint}")
    if entry.is_absent:
        raise UserError(f"The source of {record_id} is archived. Restore it to convert the record again.")
    return plan.only([entry], *batches(plan, [entry], cores)).model_copy(update={"afresh": True})
