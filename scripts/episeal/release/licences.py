"""Includes a source's own licence in the release: its files, and the terms in its card."""

import re

from episeal.model.record import LICENCES
from episeal.release.source_card import UNREADABLE, licence_in
from episeal.work.build import Build
from episeal.work.job import Job

LICENCE_FILE = re.compile(r"(licen[sc]e|copying|notice)([.-][\w.-]*)?", re.IGNORECASE)


def keep_licences(job: Job) -> None:
    for name in job.record.source_files if job.path.is_dir() else ():
        terms = licence_in(job.path / name) if name == "README.md" else None
        if terms:
            job.record.origin["license"] = terms
        # A card that we cannot read is included whole, so that a person can read it.
        if LICENCE_FILE.fullmatch(name) or terms == UNREADABLE:
            job.files.copy(f"{LICENCES}{name}", job.path / name, job.source_hash(name))
            job.files.read_back(f"{LICENCES}{name}")
            job.used.add(name)


def link_licences(build: Build) -> None:
    for record in build.summaries:
        for name, state in record.licences.items():
            build.place(state, f"provenance/{LICENCES}{record.id}/{name.removeprefix(LICENCES)}", record.id)
