"""The kinds of dataset. They share planning, records, sealing and the report; only the payload differs.

A kind's modules are imported when they are needed, as each conda environment has only its own rules' libraries.
"""

from episeal.kinds.contract import RecordSteps, ReleaseSteps
from episeal.recipe.dataset import KindName


def record_steps(kind: KindName) -> RecordSteps:
    match kind:
        case "lerobot":
            from episeal.kinds.lerobot.convert import convert
            from episeal.kinds.lerobot.verify import verify
        case "fields":
            from episeal.kinds.fields.convert import convert
            from episeal.kinds.fields.verify import verify
        case "zarr":
            from episeal.kinds.zarr.convert import convert, verify
    return RecordSteps(convert, verify)


def release_steps(kind: KindName) -> ReleaseSteps:
    match kind:
        case "lerobot":
            from episeal.kinds.lerobot.admit import admit
            from episeal.kinds.lerobot.check import check, recognises
            from episeal.kinds.lerobot.merge import make_files, merge
            from episeal.kinds.lerobot.prove import prove
            from episeal.kinds.lerobot.report import report
            from episeal.kinds.lerobot.statistics import add_statistics

            return ReleaseSteps(admit, merge, add_statistics, prove, report, recognises, check, make_files)
        case "fields":
            from episeal.kinds.fields.check import check, recognises
            from episeal.kinds.fields.release import add_statistics, admit, merge, prove
            from episeal.kinds.fields.report import report
        case "zarr":
            from episeal.kinds.zarr.check import check, recognises
            from episeal.kinds.zarr.release import add_statistics, admit, merge, prove
            from episeal.kinds.zarr.report import report
    return ReleaseSteps(admit, merge, add_statistics, prove, report, recognises, check)
