"""Each record's own settings: its source's, with `per_record` and the review sheet on top."""

import fnmatch
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from episeal.formats.arrays import HDF5, SUCCESS, ZARR
from episeal.formats.folders import FOLDERS
from episeal.formats.folders.layouts import layout_for, with_layout
from episeal.model.codes import CODES
from episeal.model.episode_warnings import ABOUT_A_RELEASE
from episeal.model.findings import IN_A_BUILD
from episeal.model.manifest import LABEL
from episeal.model.names import suggestion
from episeal.model.number_ranges import ends_of
from episeal.planning.discovery import Discovery, Found
from episeal.recipe import plugins
from episeal.recipe.conditions import check_condition, check_warnings
from episeal.recipe.dataset import Dataset
from episeal.recipe.labels import FromSheet
from episeal.recipe.mistakes import Location, Mistake
from episeal.recipe.pictures import PICTURE_KEYS
from episeal.recipe.review_sheet import LabelColumn, ReviewSheet
from episeal.recipe.source import Source
from episeal.recipe.transforms import Transforms
from episeal.storage.results import MANIFEST


def _on_top(source: Source, changes: dict[str, Any]) -> Source:
    """Apply overrides to a source. Mappings and lists of exclusions are merged; other keys are replaced."""
    merged = {}
    for key, value in changes.items():
        below = getattr(source, key)
        if key in PICTURE_KEYS:  # the first glob wins, so the record's own come first
            is_replaced = [name for pattern in value for name in fnmatch.filter(below, pattern)]
            value = value | {name: entry for name, entry in below.items() if name not in (*value, *is_replaced)}
        elif key == "derive":  # a record's corrections come before the formulas that all records share
            value = {name: derived for name, derived in value.items() if name not in below} | below | value
        elif isinstance(value, dict):
            value = below | value
        elif key == "exclude_episodes":
            value = sorted(dict.fromkeys([*below, *value]), key=ends_of)
        elif key in ("drop_features", "accept"):
            value = sorted({*below, *value})
        merged[key] = value
    return source.model_copy(update=merged)


def per_record_mistakes(dataset: Dataset, discovery: Discovery) -> Iterator[Mistake]:
    ids: dict[int, dict[str, None]] = defaultdict(dict)
    for record_id, position in [*((found.id, found.source) for found in discovery.found), *discovery.excluded]:
        ids[position][record_id] = None
    for position, source in enumerate(dataset.sources):
        used = {pattern for name in ids[position] if source.per_record for pattern in source.overrides_of(name)}
        for pattern in source.per_record:
            if pattern not in used:
                owner = next(
                    (other for other in ids for name in ids[other] if pattern in source.overrides_of(name)), None
                )
                cause = (
                    f"which is not a record: {suggestion(pattern, ids[position])}"
                    if owner is None
                    else f"which is a record of the source `{dataset.sources[owner].path}`. Move it there."
                )
                yield Mistake(("sources", position, "per_record", pattern), f"`per_record` has `{pattern}`, {cause}")


def levels_of(dataset: Dataset) -> dict[Location, Transforms]:
    levels: dict[Location, Transforms] = {(): dataset}
    for position, source in enumerate(dataset.sources):
        levels["sources", position] = source
        levels |= {("sources", position, "per_record", name): one for name, one in source.per_record.items()}
    return levels


def _label_names(found: Found, source: Source) -> list[str] | None:
    """Return the labels that a record may have, or None if only reading it can tell."""
    known = found.format
    if known is FOLDERS:
        described = with_layout(source, layout_for(found.path, source))
        return [*(found.scope.values if found.scope else ()), *described.labels]
    if known is None or known.package or source.names_files or source.labels or (found.path / MANIFEST).exists():
        return None
    return [SUCCESS] if known in (HDF5, ZARR) else []


def labels_of_sources(dataset: Dataset, discovery: Discovery, in_sheet: Collection[str]) -> set[str]:
    """Return labels that the sources may give, until all that a `where` needs are found. The gate has the last word."""
    clauses = [clause for level in levels_of(dataset).values() for clause in level.clauses]
    needed = {name for clause in clauses for name in clause.labels if name not in in_sheet}
    names: set[str] = set()
    for found in discovery.found:
        if needed <= names:
            break
        own = _label_names(found, dataset.sources[found.source])
        names |= needed if own is None else {LABEL + name for name in own}
    return names if discovery.found else needed


def _codes_of_warnings() -> list[str]:
    """A doubt that is accepted is a warning too."""
    codes = [*CODES.values(), *(code for plugin in plugins.installed().working for code in plugin.codes)]
    return [code.id for code in codes if IN_A_BUILD[code.gravity] == "warning" and code.id not in ABOUT_A_RELEASE]


def label_mistakes(dataset: Dataset, labels: dict[str, LabelColumn], of_sources: Collection[str]) -> Iterator[Mistake]:
    """Yield the mistakes in each `where`, and in formulas that read text labels. `labels` are the sheet's.

    A formula's `label.x` may also be a feature.
    """

    def why_text(names: Iterable[str]) -> str:
        odd = (name for name in sorted(names) if name in labels and labels[name].kind == "text")
        return "".join(f" `{name}` is text because the sheet has {labels[name].odd_cell}." for name in odd)

    for place, level in levels_of(dataset).items():
        if told := why_text(level.labels_in_formulas):
            yield Mistake((*place, "derive"), f"a formula reads only flags and numbers.{told}")
        try:
            if level.where:
                check_condition(level.where, {name: column.kind for name, column in labels.items()}, of_sources)
            for clause in level.clauses:
                check_warnings(clause, _codes_of_warnings())
        except ValueError as error:
            names = [name for clause in level.clauses for name in clause.labels]
            is_unknown = bool(set(names).difference(labels, of_sources))
            origin = " Labels come from a source, or from the `label.*` columns of the `review` sheet." * is_unknown
            yield Mistake((*place, "where"), f"{error}{why_text(names)}{origin}")


def with_overrides(dataset: Dataset, source: Source, record_id: str, sheet: ReviewSheet) -> Source | None:
    """Return a record's own settings, or None if it has only its source's. Only labels the recipe reads count."""
    layers = [
        {key: getattr(shaping, key) for key in shaping.given} for shaping in source.overrides_of(record_id).values()
    ]
    own = functools.reduce(_on_top, layers, source)
    read = {name for level in (own, dataset) for clause in level.clauses for name in clause.labels}
    read |= own.labels_in_formulas | dataset.labels_in_formulas
    ordered = sorted(sheet.decisions.get(record_id, {}).items())
    kept = [(number, decision) for number, decision in ordered if decision.keep is not False]
    labels = {number: {name: one.labels[name] for name in sorted(read & one.labels.keys())} for number, one in kept}
    of_sheet = {
        "relabel": {number: decision.task for number, decision in kept if decision.task},
        "exclude_episodes": [number for number, decision in ordered if decision.keep is False],
        "from_sheet": FromSheet(
            ranges={number: (one.keep_from, one.keep_to) for number, one in kept if one.is_trimmed},
            labels={number: values for number, values in labels.items() if values},
            kinds={name: sheet.labels[name].kind for name in sorted(read & sheet.labels.keys())},
        ),
    }
    if not (layers or of_sheet["relabel"] or of_sheet["exclude_episodes"] or of_sheet["from_sheet"] != FromSheet()):
        return None
    return _on_top(own, of_sheet).model_copy(update={"per_record": {}})
