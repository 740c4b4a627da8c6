"""Carries a source's own licence along: its files, and the name in its card."""

import re

from episeal.kinds.build import Build
from episeal.kinds.job import Job
from episeal.model.record import LICENCES

LICENCE_FILE = re.compile(r"(licen[sc]e|copying|notice)([.-][\w.-]*)?", re.IGNORECASE)
IN_A_CARD = re.compile(r"\A---\n(?:(?!---)[^\n]*\n)*?license: *[\"']?([\w.+-]+)")
CARD_BYTES = 2**16


def keep_licences(job: Job) -> None:
    for name in job.record.source_files if job.path.is_dir() else ():
        if LICENCE_FILE.fullmatch(name):
            job.files.copy(f"{LICENCES}{name}", job.path / name, job.source_hash(name))
            job.files.read_back(f"{LICENCES}{name}")
            job.used.add(name)
        elif name == "README.md":
            with (job.path / name).open(encoding="utf-8-sig", errors="replace") as card:
                if named := IN_A_CARD.match(card.read(CARD_BYTES)):
                    job.record.origin["license"] = named[1]


def link_licences(build: Build) -> None:
    for record in build.summaries:
        for name, state in record.licences.items():
            build.place(state, f"provenance/{LICENCES}{record.id}/{name.removeprefix(LICENCES)}", record.id)
