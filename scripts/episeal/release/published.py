"""Takes a source's own words out of the account that a release gives of it. They stay in the records and the report."""

import re
from typing import Any

from episeal.model.codes import CODES, Code
from episeal.model.findings import Finding
from episeal.model.record import LICENCES, Record
from episeal.storage.plan import Plan

# Their messages quote what is not in the release: tasks, cells, paths, or the names of files, arrays and topics.
QUOTING_CODES = {
    code.id
    for code in (
        Code.ARCHIVE_UNSAFE,
        Code.EPISODES_INVALID,
        Code.FEATURE_UNDECLARED,
        Code.FILE_STRAY,
        Code.FILE_UNREADABLE,
        Code.INFO_INVALID,
        Code.SOURCE_NOT_CARRIED,
        Code.SOURCE_OUTSIDE,
        Code.SOURCE_SETTING,
        Code.TASKS_IGNORED,
        Code.TASKS_INVALID,
        Code.TASKS_MISMATCH,
        Code.TASKS_REPLACED,
        Code.TASKS_UNUSED,
    )
}
ZARR_FILE = re.compile(r"\.z(group|array|attrs|metadata)|zarr\.json|c|(c\.)?[\d.]+")


def hidden_ids(plan: Plan) -> dict[str, str]:
    """Returns a stand-in for the id of each side file that a source's glob has matched."""
    return {name: f"(side file {number})" for number, name in enumerate(plan.side_files, 1)}


def published_finding(finding: Finding, hidden: dict[str, str]) -> Finding:
    if finding.record in hidden:
        finding = finding.model_copy(update={"record": hidden[finding.record], "file": None, "is_local": True})
    if not (finding.is_local or finding.code in QUOTING_CODES):
        return finding
    remedy = CODES[finding.code].remedy if finding.code in CODES else finding.remedy
    file = None if finding.code == Code.FILE_STRAY.id else finding.file
    return finding.model_copy(update={"message": finding.meaning, "remedy": remedy, "file": file, "is_local": False})


def published_files(record: Record) -> list[str]:
    """Returns the source's files that were used. A Zarr store is used whole, so its other content is left out here."""
    unused = set(record.not_carried)
    used = [name for name in record.source_files if name not in unused]
    groups = [name.removesuffix(end) for name in used for end in (".zgroup", "zarr.json") if name.endswith(end)]
    if not groups:
        return used
    store = min(groups, key=len)
    other_arrays = tuple(f"{store}{array}/" for array in record.origin.get("arrays_not_carried", ()))

    def is_published(name: str) -> bool:
        is_read = ZARR_FILE.fullmatch(name.rpartition("/")[2]) and not name.startswith(other_arrays)
        return bool(is_read or not name.startswith(store) or LICENCES + name in record.files)

    return list(filter(is_published, used))


def published_recipe(settings: dict[str, Any], hidden: dict[str, str]) -> dict[str, Any]:
    """Returns a release's settings without the old wordings in `tasks`, and the names of side files."""
    sources = [
        _without_old_wordings(source) | {"records": [hidden.get(name, name) for name in source["records"]]}
        for source in settings["sources"]
    ]
    return settings | {"sources": sources, "exclude": [name for name in settings["exclude"] if name not in hidden]}


def _without_old_wordings(level: dict[str, Any]) -> dict[str, Any]:
    level = dict(level)
    if "tasks" in level:
        level["tasks"] = {f"(old wording {number})": new for number, new in enumerate(level["tasks"].values(), 1)}
    for key in level.keys() & {"per_record", "settings_by_record"}:
        level[key] = {record: _without_old_wordings(own) for record, own in level[key].items()}
    return level
