"""Fills the staging folder, where no reader looks."""

import shutil

from episeal.kinds import release_steps
from episeal.kinds.contract import Build
from episeal.release.licences import link_licences
from episeal.storage.run_state import Task


def merge(task: Task) -> None:
    build = Build(task.plan)
    shutil.rmtree(build.staging, ignore_errors=True)
    release_steps(task.plan.dataset.kind).merge(build)
    link_licences(build)
    build.save("links", build.links)
