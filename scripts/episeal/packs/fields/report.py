"""What report.html shows of packs: slices of the fields, and the distribution of the error."""

from pathlib import Path
from typing import Any

import numpy as np

from episeal.model.findings import Finding
from episeal.model.selection import spread
from episeal.packs.fields.check import COVERAGE
from episeal.packs.fields.payload import PACK, PREVIEW, Payload
from episeal.storage import files
from episeal.work.build import Build

FIELDS_SHOWN = 80


def report(build: Build, findings: list[Finding], release: Path | None) -> dict[str, Any]:
    payloads = [Payload.model_validate(record.payload) for record in build.shipped]
    shown = [(build.shipped[index], payloads[index]) for index in spread(range(len(payloads)), FIELDS_SHOWN)]
    tallies = [payload.tally for payload in payloads]
    return {
        "fields": [
            {
                "id": record.id,
                "about": payload,
                "bytes": record.files[PACK].bytes,
                "preview": build.stored(record, PREVIEW).read_bytes(),
            }
            for record, payload in shown
        ],
        "count": len(payloads),
        "errors": np.sum([tally.errors for tally in tallies], axis=0).tolist() if tallies else [],
        "totals": {
            "voxels": sum(tally.voxels for tally in tallies),
            "invalid": sum(tally.invalid for tally in tallies),
            "rounded": sum(tally.off_grid.count for tally in tallies),
            "clipped": sum(tally.clipped for tally in tallies),
        },
        "coverage": release and files.read_json(release, COVERAGE),
    }
