"""`take`: which training episodes a sample leaves out.

Each group of equal episodes draws a number from its values and the seed, and a sample has the lowest draws. So a
smaller sample lies inside a larger one, and neither order nor history matters.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from episeal.model.codes import Code
from episeal.model.findings import Findings, counted, some
from episeal.recipe.dataset import Dataset
from episeal.recipe.splits import draw_of
from episeal.recipe.taking import PerTask, Take, as_typed, wanted_of


class Candidate(NamedTuple):
    """A training episode that would be released without `take`. `source` is its source's position in the recipe."""

    record: str
    number: int
    source: int
    group: str
    task: str


def not_taken(dataset: Dataset, candidates: Iterable[Candidate], findings: Findings) -> dict[str, dict[int, str]]:
    """Returns the reasons, by record and then by number. The dataset samples what the sources have taken."""
    reasons: dict[str, dict[int, str]] = defaultdict(dict)
    seed = dataset.seed if dataset.take_seed is None else dataset.take_seed
    by_source = defaultdict(list)
    for candidate in candidates:
        by_source[candidate.source].append(candidate)

    def sample(take: Take | None, own: list[Candidate], level: str, name: str) -> list[Candidate]:
        if take is None:
            return own
        pools = _pools(take, own)
        if shortage := _shortage(take, pools):
            # With a record, only the `accept` of that source or of the dataset counts.
            record = own[0].record if own and level == "source" else None
            findings.add(Code.TAKE_SHORT, f"{name} has {as_typed(take)}, but {shortage}", record=record)
        chosen = set()
        for groups in pools.values():
            # With the same draws at both levels, the dataset would prefer the sources that were sampled hardest.
            groups.sort(key=lambda group: (draw_of(f"take of {level} {group}", seed), group))
            chosen.update(groups[: wanted_of(take, len(groups))])
        for candidate in own:
            if candidate.group not in chosen:
                reasons[candidate.record][candidate.number] = f"the {level}'s {as_typed(take)} does not choose it"
        return [candidate for candidate in own if candidate.group in chosen]

    taken = []
    for position, source in enumerate(dataset.sources):
        taken += sample(source.take, by_source[position], "source", f"source {position + 1}")
    sample(dataset.take, taken, "dataset", "the dataset")
    return dict(reasons)


def _pools(take: Take, candidates: list[Candidate]) -> dict[str, list[str]]:
    """Returns the groups that are sampled together: those of each task, or all.

    Copies may have different tasks. They count under the one that sorts first, which no order changes.
    """
    tasks: dict[str, str] = {}
    for candidate in candidates:
        tasks[candidate.group] = min(candidate.task, tasks.get(candidate.group, candidate.task))
    pools = defaultdict(list)
    for group, task in tasks.items():
        pools[task if isinstance(take, PerTask) else ""].append(group)
    return pools


def _shortage(take: Take, pools: dict[str, list[str]]) -> str | None:
    if not pools:
        return "no training episode"
    short = sorted((len(groups), task) for task, groups in pools.items() if len(groups) < wanted_of(take, len(groups)))
    if not short:
        return None
    if isinstance(take, PerTask):
        sizes = some([f"{task[:100]!r} has {size:,}" for size, task in short])
        return f"fewer distinct training episodes of {counted(len(short), 'task')}: {sizes}"
    return f"only {counted(short[0][0], 'distinct training episode')}"
