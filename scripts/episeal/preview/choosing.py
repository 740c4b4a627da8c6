"""Finds the records in which to look for the episode to preview."""

from pathlib import Path
from typing import NamedTuple

from episeal.launch.run import Run
from episeal.model.findings import UserError
from episeal.model.names import composed, suggestion
from episeal.recipe.loading import read_recipe
from episeal.recipe.review_sheet import EPISODE_ID
from episeal.storage.plan import Entry, Plan


class Choice(NamedTuple):
    """Without a `number`, any wanted episode of these records will do. `notes` are the planner's."""

    plan: Plan
    entries: list[Entry]
    number: int | None
    notes: list[str]


def choose(name: str, asked: str | None, recipe: Path | None) -> Choice:
    """`asked` is the id of an episode or a record."""
    run = Run(read_recipe(recipe).content, [recipe]) if recipe else Run({}, [])
    if (dataset := run.datasets.get(name)) and dataset.kind != "lerobot":
        raise UserError(f"{name} is of `kind: {dataset.kind}`, but only `lerobot` datasets have a preview.")
    for followed in run.followed.get(name, ()):
        if not followed.link.exists():
            raise UserError(f"{name} is made from {followed.link}, which is not built yet. Build that first.")
    plan = run.look_at(name)
    entries, number = (plan.entries, None) if asked is None else _named(plan, composed(asked))
    if not (present := [entry for entry in entries if not entry.is_absent]):
        raise UserError(
            f"The source of {entries[0].id} is archived and gone, and a preview reads the source. "
            f"Restore {entries[0].path}, or watch the released episodes with `episeal review {name}`."
        )
    notes = [note.removeprefix(f"{name}: ") for note in run.notes]
    return Choice(plan, present, number, notes)


def _named(plan: Plan, asked: str) -> tuple[list[Entry], int | None]:
    entries = {composed(entry.id): entry for entry in plan.entries}
    episode = None if asked in entries else EPISODE_ID.fullmatch(asked)
    record = episode[1] if episode else asked
    if record in entries:
        return [entries[record]], int(episode[2]) if episode else None
    if record in map(composed, plan.excluded):
        raise UserError(f"The recipe leaves the record `{record}` out. Include it, or preview another.")
    raise UserError(
        f"{plan.dataset.name} has no record `{record}`: {suggestion(record, entries)} "
        f"An episode's id is its record and its number, such as {plan.entries[0].id}#0."
    )
