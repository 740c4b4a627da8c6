"""Fills the staging folder, where no reader looks."""

import shutil

from episeal.kinds import load_kind
from episeal.kinds.contract import Build
from episeal.release.licences import link_licences
from episeal.storage.plan import Plan


def merge(plan: Plan) -> None:
    build = Build(plan)
    shutil.rmtree(build.staging, ignore_errors=True)
    load_kind(plan.dataset.kind).merge(build)
    link_licences(build)
    build.leave_note("links", build.links)
