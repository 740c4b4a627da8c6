"""What a reader is asked for, and which episodes are wanted. Both follow from the recipe alone."""

from pathlib import Path

from episeal import ops
from episeal.compile.dropping import Dropping
from episeal.formats.reading import Reading
from episeal.model.findings import Findings
from episeal.model.number_ranges import NumberRanges
from episeal.model.scope import Scope
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source


def relabelling(source: Source) -> ops.Relabel:
    return ops.Relabel(task=source.fixed_task, wordings=source.tasks, by_episode=source.relabel)


def compile_selection(source: Source, dataset: Dataset) -> ops.Selection:
    return ops.Selection(
        chosen=None if source.episodes is None else NumberRanges(source.episodes),
        excluded=NumberRanges(source.exclude_episodes),
        clauses=(*source.clauses, *dataset.clauses),
        sheet=source.from_sheet,
        min_frames=dataset.min_frames,
    )


def _made_by_recipe(source: Source, dataset: Dataset) -> frozenset[str]:
    """Return the features that `rename` or `derive` make without needing a feature of that name from the source."""
    made = {*source.rename.values(), *dataset.rename.values()}
    made |= {name for name in (*source.derive, *dataset.derive) if not (source.reads(name) or dataset.reads(name))}
    return frozenset(made - {*source.rename, *dataset.rename})


def compile_reading(
    path: Path,
    source: Source,
    dataset: Dataset,
    findings: Findings,
    scratch: Path | None = None,
    scope: Scope | None = None,
) -> Reading:
    return Reading(
        path=path,
        settings=source,
        findings=findings,
        dropped=Dropping.before_reading(source, dataset).unread,
        made=_made_by_recipe(source, dataset),
        tasks=relabelling(source),
        selection=compile_selection(source, dataset),
        may_pass_video=dataset.encoding is None,
        scratch=scratch,
        scope=scope,
    )
