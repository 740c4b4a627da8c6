"""Takes a source's own words out of the account that a release gives of it. They stay in the records and the report."""

from typing import Any

from episeal.model.codes import CODES, Code
from episeal.model.findings import Finding

# Their messages quote what is not in the release: tasks, cells, paths, or the names of files, arrays and topics.
QUOTING_CODES = {
    code.id
    for code in (
        Code.ARCHIVE_UNSAFE,
        Code.EPISODES_INVALID,
        Code.FEATURE_UNDECLARED,
        Code.FILE_STRAY,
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


def published_finding(finding: Finding) -> Finding:
    if not (finding.is_local or finding.code in QUOTING_CODES):
        return finding
    code = CODES[finding.code]
    file = None if code is Code.FILE_STRAY else finding.file
    return finding.model_copy(update={"message": code.meaning, "remedy": code.remedy, "file": file, "is_local": False})


def published_recipe(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns a release's settings without the old wordings in `tasks`."""
    return settings | {"sources": list(map(_without_old_wordings, settings["sources"]))}


def _without_old_wordings(level: dict[str, Any]) -> dict[str, Any]:
    level = dict(level)
    if "tasks" in level:
        level["tasks"] = {f"(old wording {number})": new for number, new in enumerate(level["tasks"].values(), 1)}
    for key in level.keys() & {"per_record", "settings_by_record"}:
        level[key] = {record: _without_old_wordings(own) for record, own in level[key].items()}
    return level
