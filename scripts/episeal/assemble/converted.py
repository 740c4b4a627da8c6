"""The converted records, grouped by the parts of the recipe that apply to them."""

from collections.abc import Iterator
from typing import NamedTuple

from episeal.assemble.ordering import Ordering
from episeal.compile.accounting import Accountant
from episeal.model.account import Account, Level
from episeal.model.findings import some
from episeal.model.layout import Layout
from episeal.model.record import Record
from episeal.model.scores import is_score_file
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms
from episeal.work.build import Build


class Converted(NamedTuple):
    """A record with its own settings. Only one that is released has a `layout`.

    If the record has no account of its own, `account` has only what follows from the names in its source.
    `attributes` are the names of what it holds besides features, and does not publish, and of its score files.
    """

    record: Record
    source: Source
    layout: Layout | None
    account: Account
    attributes: set[str]


class Scope(NamedTuple):
    """The dataset, a source or an entry of `per_record`, with its records. `place` ends a message about it."""

    level: Level
    settings: Transforms
    records: list[Converted]
    place: str = ""


def converted_records(build: Build, order: Ordering) -> dict[str, Converted]:
    records = {}
    for entry, record in zip(build.plan.entries, build.records, strict=True):
        source = build.plan.source_of(entry)
        account = record.account or Accountant(source, build.plan.dataset, record.origin.get("features", ())).account()
        attributes = {*build.carriers[record.id].withheld, *record.origin.get("arrays_not_carried", ())}
        attributes.update(filter(is_score_file, record.source_files))
        records[record.id] = Converted(record, source, order.layouts.get(record.id), account, attributes)
    return records


def scopes_of(build: Build, records: dict[str, Converted]) -> Iterator[Scope]:
    for source, pairs in build.by_source():
        ids = [entry.id for entry, _ in pairs]
        yield Scope("source", source, [records[name] for name in ids], f" (the source of {some(ids)})")
        matched: dict[str, list[Converted]] = {pattern: [] for pattern in source.per_record}
        for name in ids:
            for pattern in source.overrides_of(name):
                matched[pattern].append(records[name])
        for pattern, shaping in source.per_record.items():
            yield Scope("source", shaping, matched[pattern], f" (under `per_record`, `{pattern}`)")
    yield Scope("dataset", build.plan.dataset, list(records.values()))
