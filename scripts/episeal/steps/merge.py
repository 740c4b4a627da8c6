"""Writes the release's files into the staging folder, which readers never see."""

import shutil

from episeal.kinds import release_steps
from episeal.model.findings import Findings, counted
from episeal.release.licences import link_licences
from episeal.release.report import fail
from episeal.runtime.progress import log
from episeal.storage.run_state import Task
from episeal.work.build import Build


def merge(task: Task) -> None:
    build, steps, findings = Build(task.plan, task.threads), release_steps(task.plan.dataset.kind), Findings()
    log.info("%s: merging %s", task.plan.dataset.name, counted(len(task.plan.entries), "record"))
    steps.make_files(build, findings)
    if faults := list(findings):
        fail(build, faults, faults)
    shutil.rmtree(build.staging, ignore_errors=True)
    steps.merge(build)
    link_licences(build)
    build.save("links", build.links)
    build.save("cached", build.cached)
