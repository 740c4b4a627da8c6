"""Adds statistics to the staging folder."""

from episeal.kinds import load_kind
from episeal.kinds.contract import Build
from episeal.storage.plan import Plan


def stats(plan: Plan, threads: int = 1) -> None:
    load_kind(plan.dataset.kind).add_statistics(Build(plan, threads))
