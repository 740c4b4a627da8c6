"""Warns of late cameras, with the `delay` line that mends each."""

from episeal.checks.cameras import JudgedRecord, report_delay
from episeal.model.findings import Findings
from episeal.work.build import Build


def report_delays(build: Build, judged: dict[str, JudgedRecord], findings: Findings) -> None:
    for record, own in judged.items():
        for camera, delay in own.late_cameras.items():
            report_delay(camera, delay, findings, record=record)
