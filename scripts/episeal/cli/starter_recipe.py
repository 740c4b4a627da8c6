"""Writes a first recipe, for the example recordings or for the user's own."""

import glob
import json
import math
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from natsort import natsorted

from episeal import locations
from episeal.cli.surveying import Found, Group, grouped, is_recording, recordings_in, trim_advice, unknown_episodes_in
from episeal.cli.unknown_folders.recipe import FolderSource
from episeal.cli.workflow_files import write_workflow_files
from episeal.demo import write_examples
from episeal.formats import format_of, readable_formats
from episeal.formats.bags.survey import USUAL_FPS, Proposal
from episeal.formats.folders.layouts import known_layouts
from episeal.locations import DEFAULT_RECIPE
from episeal.model.findings import UserError, some
from episeal.model.names import composed
from episeal.model.recipe_lines import as_yaml
from episeal.recipe.section import SAFE_NAME

EXAMPLES = Path("examples/recordings")
SCHEMA = Path("config/schema.json")
REASONS_SHOWN = 3
KEYFRAME_SECONDS = 0.25  # for a campaign; the simulator's own converter uses this interval


def start_project(folder: Path, data: list[Path]) -> str:
    """Write the project's files, and return the message for the user."""
    if not data and is_recording(folder):
        folder, data = Path(), [folder]
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give `episeal init` a folder for the project.")
    for name in (DEFAULT_RECIPE, SCHEMA, *([] if data else [EXAMPLES])):
        if (folder / name).exists():
            raise UserError(
                f"{folder / name} exists already, and was left as it is. Give `episeal init` another folder."
            )
    paths, described, left_out = _all_recordings(folder, data)
    groups = grouped(paths) if paths else []
    template = (locations.workflow_folder() / DEFAULT_RECIPE).read_text(encoding="utf-8")
    recipe = _recipe_for(folder, groups, described) if data else template
    if not data:
        write_examples(folder / EXAMPLES)
    (folder / DEFAULT_RECIPE).parent.mkdir(parents=True, exist_ok=True)
    (folder / DEFAULT_RECIPE).write_text(recipe, encoding="utf-8")
    shutil.copyfile(locations.workflow_folder() / SCHEMA, folder / SCHEMA)
    notes = write_workflow_files(folder)
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    lacking = dict.fromkeys(key for group in groups for found in group.members for key in found.lacking)
    lacking |= dict.fromkeys(key for source in described for key in source.lacking)
    first = f"Fill in {', '.join(lacking)} there, then build" if lacking else "To build"
    lines = [
        f"`{_name(folder, number)}` cannot be merged with the first dataset: {_printable(group.reasons[0])}."
        for number, group in enumerate(groups[1:], 2)
    ]
    for found in (group.members[0] for group in groups):
        if found.proposal:
            lines += [f"The topics of {found.path.name}:", *(f"  {_printable(one)}" for one in found.proposal.topics)]
    lines += [_printable(line) for source in described for line in source.listing]
    if any("# check:" in line for source in described for line in source.lines):
        lines.append("Some settings are only likely. Read the recipe's lines that are marked `check`.")
    if left_out:
        lines.append(_printable(f"The recipe leaves out files of another kind: {some(left_out)}."))
        lines.append("If they are episodes too, put each kind in a folder of its own, and give each a `--from`.")
    written = f"Wrote {folder / DEFAULT_RECIPE}{'' if data else ' and example recordings'}."
    return "\n".join([*lines, *notes, f"{written} {first}:", f"  {enter}episeal run"])


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would replace a link's name with its target's)


def _all_recordings(folder: Path, data: list[Path]) -> tuple[list[Path], list[FolderSource], list[str]]:
    """Return the known recordings, a description of each folder of other episodes, and files that are in neither."""
    paths: dict[Path, None] = {}
    described, others = [], list[Path]()
    for given in dict.fromkeys(data):
        source, names = unknown_episodes_in(_absolute(given))
        others += [given / name for name in names]
        if source and source.lines:
            described.append(source)
        elif found := dict.fromkeys(map(_absolute, recordings_in(given))):
            paths |= found
        else:
            message = f"No recording was found in {given}. episeal reads {readable_formats()}."
            raise UserError("\n".join([message, *map(_printable, source.listing if source else ())]))
    whole_folders = [source.root for source in described if not source.glob]
    if any(_absolute(folder).is_relative_to(path) for path in (*paths, *whole_folders)):
        raise UserError(f"{folder} is inside a recording, and sources are never written to. Choose another folder.")
    return list(paths), described, list(map(str, others))


def _shown(project: Path, path: Path) -> Path:
    return Path(os.path.relpath(path, project)) if path.is_relative_to(project.parent) else path


def _bag_needs(found: Found) -> str:
    """Return the settings that bags must have in common to share one source entry."""
    settings = found.proposal.settings if found.proposal else {}
    features = {name: one | {"max_age": None} for name, one in settings.get("features", {}).items()}
    return json.dumps(settings | {"fps": None, "features": features}, sort_keys=True)


def _with_largest_ages(alike: list[Found]) -> Found:
    """Return the first recording, with each feature's `max_age` raised to the largest that any of them needs."""
    bags = [one.proposal.settings["features"] for one in alike if one.proposal and one.layout]
    for name in bags[0] if bags else ():
        if largest := max(features[name].get("max_age", 0) for features in bags):
            bags[0][name]["max_age"] = largest
    return alike[0]


def _patterns(project: Path, members: list[Found]) -> Iterator[tuple[str, Found]]:
    """Yield each source's `path`, with the recording that represents it.

    Similar recordings share a glob if it matches exactly those. Otherwise each one is listed by its own path.
    """
    alike: dict[tuple[Path, str, object], list[Found]] = defaultdict(list)
    for found in members:
        alike[found.path.parent, found.path.suffix, format_of(found.path)].append(found)
    for (parent, suffix, _), own in alike.items():
        shown = _shown(project, parent)
        is_exact = len(own) > 1 and set(parent.glob(f"[!.]*{suffix}")) == {one.path for one in own}
        needs = {(*one.lacking, *one.dropped, _bag_needs(one)) for one in own if one.layout}
        if is_exact and len(needs) <= 1 and (suffix or parent != project) and not glob.has_magic(suffix):
            yield str(shown / f"*{suffix}"), _with_largest_ages(own)
        else:
            yield from ((str(shown / one.path.name), one) for one in natsorted(own, key=lambda one: one.path))


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _name(folder: Path, number: int) -> str:
    name = "-".join(SAFE_NAME.findall(composed(folder.resolve().name)))[:90] or "dataset"
    return f"{name}-{number}" if number > 1 else name


def _bag_lines(found: Found, proposal: Proposal, fps: float) -> Iterator[str]:
    yield _printable(f"  # The topics of {found.path.name}. A clock offset is the receive time less the stamp.")
    yield from (_printable(f"  #   {line}") for line in proposal.topics)
    settings: dict[str, Any] = proposal.settings and proposal.settings | {"fps": fps}
    for key, value in settings.items():
        if key == "features":
            yield "  features:  # check that each topic is the one that you mean"
            for feature, keys in value.items():
                flow = yaml.safe_dump(keys, default_flow_style=True, width=math.inf, sort_keys=False).strip()
                yield f"    {_quoted(feature)}: {flow}" + "  # the topic has pauses" * ("max_age" in keys)
        else:
            yield f"  {key}: {_quoted(value)}"


def _source_lines(pattern: str, found: Found, name: str | None, fps: float) -> Iterator[str]:
    yield f"- path: {_quoted(pattern)}"
    if name:
        yield f"  name: {name}  # keeps the ids of the sources apart"
    if found.recorder:
        yield f"  layout: {found.recorder}"
        hints = known_layouts()[found.recorder].hints
        yield from (_printable(f"  # {hint}") for key, hint in hints.items() if key in found.lacking)
    yield from (f"  {key}:  # FILL IN, as in `{key}: {example}`" for key, example in found.lacking.items())
    if found.dropped:
        yield f"  drop_features: {_quoted(found.dropped)}  # the next row's images, on which lerobot's policies fail"
    if found.proposal:
        yield from _bag_lines(found, found.proposal, fps)
    if not (found.layout and found.origin):
        yield _printable(f"  # {found.path.name} does not open yet: {found.trouble}")
    if found.proposal or not (found.layout and found.origin):
        return
    what = f"has the layout {found.recorder}" if found.recorder else f"is {found.origin['format']}"
    yield _printable(f"  # {found.path.name} {what}. It gives these features:")
    made_from = None if found.recorder else found.origin["features"]
    for feature_name, feature in found.layout.features.items():
        parts = made_from[feature_name].get("from") if isinstance(made_from, dict) else None
        paths = [part["array"] for part in parts if "array" in part] if isinstance(parts, list) else []
        arrays = f", from {' + '.join(paths)}" if paths else ""
        yield _printable(f"  #   {feature_name}: {feature.dtype} {feature.shape}{arrays}")


def _dataset_lines(folder: Path, number: int, group: Group) -> Iterator[str]:
    yield f"- name: {_quoted(_name(folder, number))}"
    if group.reasons:
        yield "  # These recordings cannot be merged with those of the first dataset as they are:"
        yield from (_printable(f"  #   {reason}") for reason in group.reasons[:REASONS_SHOWN])
        yield "  # To merge them anyway, move their sources there. The build then prints the lines that it needs."
    yield "  sources:"
    patterns = list(_patterns(_absolute(folder), group.members))
    fps = next((found.layout.fps for found in group.members if found.layout and "fps" not in found.lacking), USUAL_FPS)
    stems = [found.path.name.partition(".")[0] for _, found in patterns]
    for place, (pattern, found) in enumerate(patterns, 1):
        name = f"source{place}" if len(set(stems)) < len(stems) else None
        yield from (f"    {line}" for line in _source_lines(pattern, found, name, fps))
    if rate := next((found.layout.fps for found in group.members if found.bake and found.layout), None):
        encoding = (
            f"{{codec: h264, quality: 23, preset: medium, keyframe_interval: {max(1, round(rate * KEYFRAME_SECONDS))}}}"
        )
        yield f"  encoding: {encoding}  # renders have one keyframe, which makes training slow"
    if advice := trim_advice(group):
        yield f"  # This `below` is just above the noise at rest. {advice.effect}"
        yield _printable(f"  # {advice.line}")
    yield from ("  # drop_features: []", "  # on_error: skip")


def _folder_lines(folder: Path, number: int, source: FolderSource) -> Iterator[str]:
    yield f"- name: {_quoted(_name(folder, number))}"
    yield "  sources:"
    yield from (_printable(f"    # {line}") for line in source.listing)
    yield f"    - path: {as_yaml(str(_shown(_absolute(folder), source.root) / source.glob))}"
    yield from (f"      {line}" for line in source.lines)
    if source.exclude:
        yield f"  exclude: {as_yaml(source.exclude)}  # files whose names only look like those of further episodes"
    yield "  # on_error: skip"


def _recipe_for(folder: Path, groups: list[Group], described: list[FolderSource]) -> str:
    lines = [line for number, group in enumerate(groups, 1) for line in _dataset_lines(folder, number, group)]
    for number, source in enumerate(described, len(groups) + 1):
        lines += _folder_lines(folder, number, source)
    datasets = (f"  {line}" for line in lines)
    return "\n".join(["# yaml-language-server: $schema=schema.json", "datasets:", *datasets, ""])
