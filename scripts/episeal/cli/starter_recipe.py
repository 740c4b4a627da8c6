"""A first recipe, for example recordings or for the user's own."""

import glob
import json
import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from natsort import natsorted

from episeal import locations
from episeal.demo import write_examples
from episeal.formats import format_of, open_recording
from episeal.formats.sim import campaign
from episeal.locations import DEFAULT_RECIPE
from episeal.model.episode import Reading, Recording
from episeal.model.findings import BadInputError, Findings, MissingSettingError, UserError
from episeal.model.names import composed
from episeal.recipe.dataset import Dataset
from episeal.recipe.section import SAFE_NAME
from episeal.transforms.pipeline import Pipeline

EXAMPLES = Path("examples/recordings")
SCHEMA = Path("config/schema.json")
CLUSTER = "slurm/profile.yaml"
SEARCH_DEPTH = 4
# Enough to open a source and see what else it lacks. These never reach the recipe.
STAND_INS = {"fps": 1, "task": "?", "control_space": "joint_pos"}


def start_project(folder: Path, data: list[Path]) -> str:
    """Returns what to tell the user."""
    if not data and _is_recording(folder):
        folder, data = Path(), [folder]
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give `episeal init` a folder for the project.")
    for name in (DEFAULT_RECIPE, SCHEMA, *([] if data else [EXAMPLES])):
        if (folder / name).exists():
            raise UserError(
                f"{folder / name} exists already, and was left as it is. Give `episeal init` another folder."
            )
    template, lacking = (locations.workflow_folder() / DEFAULT_RECIPE).read_text(encoding="utf-8"), list[str]()
    recipe = _recipe_for(folder, data, lacking) if data else template
    if not data:
        write_examples(folder / EXAMPLES)
    (folder / DEFAULT_RECIPE).parent.mkdir(parents=True, exist_ok=True)
    (folder / DEFAULT_RECIPE).write_text(recipe, encoding="utf-8")
    shutil.copyfile(locations.workflow_folder() / SCHEMA, folder / SCHEMA)
    if not (folder / CLUSTER).parent.exists():
        (folder / CLUSTER).parent.mkdir()
        shutil.copyfile(locations.workflow_folder() / "profiles" / CLUSTER, folder / CLUSTER)
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    first = f"Fill in {', '.join(dict.fromkeys(lacking))} there, then build" if lacking else "To build"
    return f"Wrote {folder / DEFAULT_RECIPE}{'' if data else ' and example recordings'}. {first}:\n  {enter}episeal run"


def _is_recording(path: Path) -> bool:
    return format_of(path) is not None or campaign.is_campaign(path)


def _recordings(path: Path, depth: int = 0) -> Iterator[Path]:
    if _is_recording(path):
        yield path
    elif path.is_dir() and depth < SEARCH_DEPTH and not (path / "releases").is_dir():
        for inner in natsorted(path.glob("[!.]*")):
            yield from _recordings(inner, depth + 1)


def _patterns(folder: Path, data: list[Path]) -> Iterator[tuple[str, Path]]:
    """A glob for each set of like recordings that one can match exactly, and its first recording."""
    alike: dict[tuple[Path, str, object], list[Path]] = defaultdict(list)
    for given in data:
        found = [Path(os.path.abspath(path)) for path in _recordings(given)]  # noqa: PTH100 (links keep their names)
        if not found:
            raise UserError(
                f"No recording was found in {given}. episeal reads LeRobot, HDF5, Zarr and simulator campaigns."
            )
        for path in found:
            alike[path.parent, path.suffix, format_of(path)].append(path)
    project = Path(os.path.abspath(folder))  # noqa: PTH100
    for (parent, suffix, _), paths in alike.items():
        if any(project.is_relative_to(path) for path in paths):
            raise UserError(f"{folder} is inside a recording, and sources are never written to. Choose another folder.")
        shown = Path(os.path.relpath(parent, project)) if parent.is_relative_to(project.parent) else parent
        is_exact = len(paths) > 1 and set(parent.glob(f"[!.]*{suffix}")) == set(paths) and (suffix or parent != project)
        if is_exact and not glob.has_magic(suffix):
            yield str(shown / f"*{suffix}"), paths[0]
        else:
            yield from ((str(shown / path.name), path) for path in paths)


def _look_into(path: Path) -> tuple[Recording | None, dict[str, str], str]:
    """The recording if it opens, the keys that it lacks with an example of each, and why it does not open."""
    settings: dict[str, Any] = {"path": str(path)}
    if campaign.is_campaign(path):
        settings["include_failures"] = True
        path = next((imgs.parent for imgs in natsorted(path.glob("data/*/ep_*/imgs"))), path)
    lacking: dict[str, str] = {}
    while True:
        try:
            dataset = Dataset.model_validate({"name": "any", "sources": [settings]})
            read = open_recording(Reading(path, dataset.sources[0], Findings()))
            is_empty = len(read.filtered) == len(read.lengths)
            return read if is_empty else Pipeline(read, dataset.sources[0], dataset, Findings()).recording, lacking, ""
        except MissingSettingError as missing:
            lacking |= missing.examples
            if not missing.examples or not missing.examples.keys() <= STAND_INS.keys() - settings.keys():
                return None, lacking, missing.message
            settings |= {key: STAND_INS[key] for key in missing.examples}
        except BadInputError as bad:
            return None, lacking, f"{bad.file}: {bad.message}" if bad.file else bad.message


def _comment(text: str) -> str:
    return "        # " + "".join(character if character.isprintable() else " " for character in text)


def _recipe_for(folder: Path, data: list[Path], all_lacking: list[str]) -> str:
    name = json.dumps(
        "-".join(SAFE_NAME.findall(composed(folder.resolve().name)))[:100] or "dataset", ensure_ascii=False
    )
    lines = ["# yaml-language-server: $schema=schema.json", "datasets:", f"  - name: {name}", "    sources:"]
    patterns = list(_patterns(folder, data))
    stems = [first.name.partition(".")[0] for _, first in patterns]
    for number, (pattern, first) in enumerate(patterns, 1):
        recording, lacking, trouble = _look_into(first)
        all_lacking += lacking
        lines.append(f"      - path: {json.dumps(pattern, ensure_ascii=False)}")
        if len(set(stems)) < len(stems):
            lines.append(f"        name: source{number}  # keeps the ids of the sources apart")
        lines += [f"        {key}:  # FILL IN, as in `{key}: {example}`" for key, example in lacking.items()]
        if recording is None:
            lines.append(_comment(f"{first.name} does not open yet: {trouble}"))
            continue
        lines.append(_comment(f"{first.name} is {recording.origin['format']}. It gives these features:"))
        made_from = recording.origin.get("features")
        for name, feature in recording.layout.features.items():
            parts = made_from[name].get("from") if isinstance(made_from, dict) else None
            arrays = f", from {' + '.join(part['array'] for part in parts)}" if isinstance(parts, list) else ""
            lines.append(_comment(f"  {name}: {feature.dtype} {feature.shape}{arrays}"))
    return "\n".join([*lines, "    # drop_features: []", "    # on_error: skip", ""])
