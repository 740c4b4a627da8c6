"""Paths into JSON, such as `data[*].command.qpos`, `texts[0]` or `[episode_id=17].task_name`."""

import re
from typing import Any

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, QuotingError, counted
from episeal.model.names import suggestion

SELECTOR = re.compile(r"\[(?:(?P<every>\*)|(?P<place>-?\d{1,9})|(?P<key>[^=\]]+)=(?P<value>[^\]]*))\]")
KEY_END = re.compile(r"[.\[]|$")


class AbsentFieldError(QuotingError):
    def __init__(self, message: str, file: str | None = None) -> None:
        remedy = "Correct the `field`. If only some episodes lack it, leave them out with `on_error: skip`."
        super().__init__(Code.FEATURE_MISSING, message, file, remedy)


def follow(value: Any, path: str, walked: str = "") -> Any:
    """Return what a path leads to. A key applies to each entry of a list, as it does after `[*]`."""
    rest = path.removeprefix(".")
    if not rest:
        return value
    where = f"`{walked.removeprefix('.')}`" if walked else "the file"
    if isinstance(value, dict):
        key = _key_at_start(value, rest, where)
        return follow(value[key], rest[len(key) :], f"{walked}.{key}")
    if not isinstance(value, list):
        raise AbsentFieldError(f"{where} is {'null' if value is None else 'a single value'}, and has no `{rest}`")
    selector = SELECTOR.match(rest)
    rest = rest[selector.end() :] if selector else rest
    if selector is None or selector["every"]:
        return [follow(entry, rest, f"{walked}[{place}]") for place, entry in enumerate(value)]
    return follow(_selected(value, selector, where), rest, walked + selector[0])


def _key_at_start(value: dict[str, Any], path: str, where: str) -> str:
    """A key may itself have dots, so the longest one that the object has is taken."""
    candidates = [path[: end.start()] for end in KEY_END.finditer(path)]
    for key in reversed(candidates):
        if key in value:
            return key
    raise AbsentFieldError(f"{where} has no `{path.partition('[')[0] or path}`: {suggestion(path, value)}")


def _selected(entries: list[Any], selector: re.Match[str], where: str) -> Any:
    if selector["place"]:
        if not -len(entries) <= int(selector["place"]) < len(entries):
            raise AbsentFieldError(f"{where} has {len(entries):,} entries, and so no {selector[0]}")
        return entries[int(selector["place"])]
    key, wanted = selector["key"], selector["value"]
    found = [entry for entry in entries if isinstance(entry, dict) and key in entry and str(entry[key]) == wanted]
    if not found:
        raise AbsentFieldError(f"{where} has no entry whose `{key}` is {wanted}")
    if any(entry != found[0] for entry in found):
        message = f"{where} has {counted(len(found), 'different row')} whose `{key}` is {wanted}"
        raise BadInputError(Code.ROWS_VALUE, message, remedy="Remove all but one from the file.")
    return found[0]
