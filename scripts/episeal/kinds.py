"""The kinds of dataset. They share planning, records, sealing and the report; only the payload differs.

A kind's modules are imported when they are needed, as each conda environment has only its own rules' libraries.
"""

from episeal.recipe.dataset import KindName
from episeal.work.contract import Check, RecordSteps, ReleaseSteps


def record_steps(kind: KindName) -> RecordSteps:
    match kind:
        case "lerobot":
            from episeal.convert.convert import convert
            from episeal.convert.verify import verify
        case "fields":
            from episeal.packs.fields.convert import convert
            from episeal.packs.fields.verify import verify
        case "zarr":
            from episeal.packs.zarr.convert import convert, verify
    return RecordSteps(convert, verify)


def release_steps(kind: KindName) -> ReleaseSteps:
    check: Check
    match kind:
        case "lerobot":
            from episeal.assemble.admit import admit
            from episeal.assemble.check import check, recognises
            from episeal.assemble.merge import make_files, merge
            from episeal.assemble.prove import prove
            from episeal.assemble.report import report
            from episeal.assemble.statistics import add_statistics

            return ReleaseSteps(admit, merge, add_statistics, prove, report, recognises, check, make_files)
        case "fields":
            from episeal.packs.fields.check import check, recognises
            from episeal.packs.fields.release import add_statistics, admit, merge, prove
            from episeal.packs.fields.report import report
        case "zarr":
            from episeal.packs.zarr.check import check, recognises
            from episeal.packs.zarr.release import add_statistics, admit, merge, prove
            from episeal.packs.zarr.report import report
    return ReleaseSteps(admit, merge, add_statistics, prove, report, recognises, check)
