"""Includes a source's own licence in the release: its files, and the terms in its card."""

import re
from dataclasses import replace

from episeal.model.record import LICENCES
from episeal.release.source_card import UNREADABLE, licence_in
from episeal.work.build import Build
from episeal.work.job import Job
from episeal.work.outcome import Outcome

LICENCE_FILE = re.compile(r"(licen[sc]e|copying|notice)([.-][\w.-]*)?", re.IGNORECASE)


def with_licences(job: Job, outcome: Outcome) -> Outcome:
    stored = job.stored_files(outcome.files)
    origin = dict(outcome.origin)
    used = set(outcome.used)
    for name in job.source_files.states if job.path.is_dir() else ():
        terms = licence_in(job.path / name) if name == "README.md" else None
        if terms:
            origin["license"] = terms
        # A card that we cannot read is included whole, so that a person can read it.
        if LICENCE_FILE.fullmatch(name) or terms == UNREADABLE:
            stored.copy(f"{LICENCES}{name}", job.path / name, job.source_files.sha256(name))
            stored.read_back(f"{LICENCES}{name}")
            used.add(name)
    return replace(outcome, origin=origin, files=stored.states, used=frozenset(used))


def link_licences(build: Build) -> None:
    for record in build.summaries:
        for name, state in record.licences.items():
            build.place(state, f"provenance/{LICENCES}{record.id}/{name.removeprefix(LICENCES)}", record.id)
