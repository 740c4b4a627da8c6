"""Adds statistics to the staging folder."""

from episeal.kinds import release_steps
from episeal.storage.run_state import Task
from episeal.work.build import Build


def stats(task: Task) -> None:
    release_steps(task.plan.dataset.kind).add_statistics(Build(task.plan, task.threads))
