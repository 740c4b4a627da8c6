"""Writes the source of a recipe for an unknown folder of episodes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any, NamedTuple

from episeal.cli.unknown_folders.contents import Content, Field, content_of, is_camera, is_data
from episeal.cli.unknown_folders.streams import Contents, Stream, first_of, pair, streams_in, times_in
from episeal.cli.unknown_folders.units import TAKE, Unit, find_unit
from episeal.model.findings import counted, some
from episeal.model.layout import ACTION, STATE, words_of
from episeal.model.patterns import SPLIT, WILDCARD, check_pattern, filled, wildcards_of
from episeal.model.recipe_lines import as_yaml

TASK_WORD = re.compile(r"(task|instruction|prompt|goal|text|language|description)s?")
MOST_FILES, MOST_NAMES = 60, 40


class FolderSource(NamedTuple):
    """`glob` is the end of the source's `path`, below `root`, and `lines` are its other keys.

    `listing` says what the files hold, and `lacking` what the user must fill in. `exclude` is for the dataset.
    `others` are the files that belong to no episode.
    """

    root: Path
    glob: str
    lines: list[str]
    listing: list[str]
    lacking: list[str]
    exclude: list[str]
    has_camera_files: bool
    others: list[str]


def _is_nameable(pattern: str, unit: Unit) -> bool:
    """A name with a brace of its own would be read as a pattern."""
    with suppress(ValueError):
        return set(wildcards_of(check_pattern(pattern))) <= unit.sample[0].keys()
    return False


def _contents(unit: Unit) -> Contents:
    nameable = [pattern for pattern in unit.patterns if _is_nameable(pattern, unit)]
    nameable.sort(key=lambda pattern: not (is_data(pattern) or is_camera(pattern)))
    contents = {
        pattern: [content_of(unit.root, pattern, values) for values in unit.sample] for pattern in nameable[:MOST_FILES]
    }
    return {pattern: own for pattern, own in contents.items() if any(own)}


def _episode_folder(patterns: list[str]) -> str:
    """Return the folder that holds all of an episode's files, if a glob names it as well as wildcards do."""
    folders = {pattern.partition(f"{{{TAKE}}}/")[0] for pattern in patterns}
    folder = folders.pop()
    is_one_folder = not folders and all(pattern.count(f"{{{TAKE}}}") == 1 for pattern in patterns)
    is_plain = re.fullmatch(r"[\w /-]*[\w-]", WILDCARD.sub("", folder)) and f"{{{SPLIT}}}" not in folder
    return f"{folder}{{{TAKE}}}/" if is_one_folder and is_plain and folder not in patterns else ""


def _told(content: Content) -> Iterator[str]:
    alike: dict[tuple[Any, ...], list[Field]] = defaultdict(list)
    for field in content.fields:
        alike[field.rows, field.shape, field.kind].append(field)
    for (rows, shape, kind), fields in alike.items():
        names = ", ".join(field.name for field in fields[:MOST_NAMES]) + ", ..." * (len(fields) > MOST_NAMES)
        if kind == "images":
            what = counted(rows or 1, "image") + (f" of {shape[1]}x{shape[0]}" if shape[1:] else "")
        elif rows is None:
            what = "one value" if kind in ("numbers", "text") else kind
        else:
            what = f"{counted(rows, 'row')} of {'x'.join(map(str, shape)) + ' ' if shape else ''}{kind}"
        yield f"{what}: {names}" if names else what
    if content.header_rate:
        yield f"its header says {content.header_rate:.4g} frames a second"
    for clock in content.clocks:
        where = (" and ".join(clock.fields) or "its values") if clock.fields else "the files' names"
        unit = f"in {clock.unit}" if clock.unit else "as dates"
        yield f"likely times: {where}, {unit}, {clock.rate:.4g} a second"
    if content.trouble:
        yield f"not read: {content.trouble}"


def _listing(unit: Unit, contents: Contents, folder: str) -> Iterator[str]:
    example = "/".join(unit.sample[0].values())
    opened = (
        f", of which {len(unit.sample)} were opened. The lengths are those of `{example}`" if unit.sample[1:] else ""
    )
    yield f"{unit.root.name} has {counted(unit.episodes, 'episode')}{opened}."
    for pattern, own in contents.items():
        present = sum(map(bool, own))
        yield f"  {pattern.removeprefix(folder)}" + f" (in {present} of {len(own)})" * (present < len(own))
        yield from (f"    {line}" for line in _told(first_of(own)))
    if others := [*(pattern for pattern in unit.patterns if pattern not in contents), *unit.others]:
        yield f"  Not opened: {some(others)}"


def _lookups(contents: Contents, word: re.Pattern[str], kinds: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """Yield the keys of each single value whose name, or else whose file's name, ends in such a word."""
    for pattern, own in contents.items():
        for field in first_of(own).fields:
            words = words_of(field.name) or words_of(WILDCARD.sub("", Path(pattern).stem))
            words = [word for word in words if word not in ("name", "is")]
            is_single = field.rows in (None, 1) or field.kind == "text"
            if words and word.fullmatch(words[-1]) and field.kind in kinds and is_single and not field.shape:
                is_list = (
                    field.rows and not first_of(own).is_table and pattern.endswith(".json") and "[*]" not in field.name
                )
                yield {"file": pattern} | ({"field": field.name + "[0]" * bool(is_list)} if field.name else {})


def _flow(keys: dict[str, Any], folder: str) -> str:
    def shortened(keys: dict[str, Any]) -> dict[str, Any]:
        inner = {key: shortened(value) for key, value in keys.items() if isinstance(value, dict)}
        return keys | inner | ({"file": keys["file"].removeprefix(folder)} if keys.get("file") else {})

    return as_yaml(shortened(keys))


def _feature_line(stream: Stream, folder: str, *, is_used: bool) -> str:
    field = stream.fields if stream.fields[1:] else stream.fields[0]
    keys = {key: value for key, value in {"file": stream.pattern, "field": field, "time": stream.time}.items() if value}
    line = f"{as_yaml(stream.name)}: {_flow(keys, folder)}"
    if not is_used:
        return f"  # {line}  # some episodes lack it"
    return f"  {line}" + f"  # {stream.note}" * bool(stream.note)


def _task_lines(contents: Contents, folder: str) -> list[str]:
    """Return the task's line, and those of its alternatives. With several, the user chooses."""
    lookups = list(_lookups(contents, TASK_WORD, ("text",)))
    tasks = [_flow(keys, folder) for keys in lookups]
    if len(tasks) == 1:
        name = lookups[0].get("field", "").removesuffix("[0]")
        fields = [field for own in contents[lookups[0]["file"]] if own for field in own.fields if field.name == name]
        empty = sum(not field.example for field in fields)
        note = f"  # check: it is empty in {counted(empty, 'opened episode')}, for which the build asks"
        return [f"task: {tasks[0]}" + note * bool(empty)]
    return ["task:  # FILL IN, as in `task: wipe the table`", *(f"# task: {task}" for task in tasks)]


def propose_source(root: Path, names: list[str]) -> FolderSource | None:
    """`names` is a listing of the folder. Return None if it has nothing that could be an episode."""
    if not (unit := find_unit(root, names)) or not (contents := _contents(unit)):
        return None
    streams = streams_in(contents)
    # A stream that only one of the opened episodes lacks is more likely lost there, which the build then reports.
    allowed = 1 if len(unit.sample) > 2 else 0
    used = [stream for stream in streams if stream.lengths.count(None) <= allowed] or streams
    folder = _episode_folder(list(contents))
    listing = list(_listing(unit, contents, folder))
    if not used:
        return FolderSource(root, "", [], listing, [], [], has_camera_files=False, others=[])
    pairing = pair(used, times_in(contents))
    lines = [f"fps: {pairing.fps:g}  # {pairing.basis}" if pairing.fps else "fps:  # FILL IN, as in `fps: 30`"]
    lines += _task_lines(contents, folder)
    lacking = [line.partition(":")[0] for line in lines if "# FILL IN" in line and not line.startswith("#")]
    lacking += [f"the `time` of {stream.name}" for stream in used if stream.note.startswith("FILL IN")]
    if outcome := next(_lookups(contents, re.compile("success"), ("numbers", "text")), None):
        lines += ["labels:", f"  success: {_flow(outcome, folder)}"]
    if pairing.spare:
        lines.append(f"# spare_frames: {pairing.spare}  # lengths differ; set this if all streams start together")
    unnamed = [role for role in (ACTION, STATE) if role not in (stream.name for stream in used)]
    lacking += [f"the name `{role}`" for role in unnamed]
    wanted = " and one ".join(f"`{role}`" for role in unnamed)
    lines.append("features:" + f"  # FILL IN: call one feature {wanted}. The files do not say which" * bool(unnamed))
    lines += [_feature_line(stream, folder, is_used=stream in used) for stream in streams]
    glob = filled(folder, dict.fromkeys(unit.sample[0], "*")).rstrip("/")
    read = " ".join(stream.pattern for stream in used)  # the build tells those files from episodes by itself
    exclude = [f"*{escape(ending)}" for ending in unit.false_endings if f"{{{TAKE}}}{ending}." not in read]
    has_cameras = any(is_camera(stream.pattern) for stream in used)
    return FolderSource(root, glob, lines, listing, lacking, exclude, has_cameras, unit.others)
