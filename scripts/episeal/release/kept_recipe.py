"""Keeps the recipe that built a release. It holds paths, so it is stored beside the release, outside the seal."""

import datetime
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from episeal.recipe.formulas import with_files
from episeal.recipe.urdf import Urdf
from episeal.recipe.user_function import WITH_PATHS, UserFunction
from episeal.storage import files
from episeal.storage.history import note_build
from episeal.storage.plan import Plan
from episeal.storage.results import KEPT_SHEET

RECIPE = "recipe.yaml"


def _kept(file: UserFunction | Urdf, folder: Path) -> Path:
    """The file keeps its name, which is part of the release."""
    files.write_text(path := folder / f"transforms/{file.sha256:.12}" / file.file, file.text)
    return path


def _with_own_files(level: dict[str, Any], folder: Path) -> None:
    """Writes each `transform` function and each URDF to a file, and makes the recipe name that."""
    if "transform" in level:
        function = UserFunction.model_validate(level["transform"])
        listed = [os.path.abspath(name) for name in function.files]  # noqa: PTH100
        level["transform"] = function.entry(_kept(function, folder), files=listed, checksum=function.checksum)
    agreements = level.get("check", {}).get("agreements", {}).values()
    for entry in (*level.get("derive", {}).values(), *(agreement[side] for agreement in agreements for side in "ab")):
        if urdfs := entry.pop("urdfs", None):
            paths = {name: str(_kept(Urdf.model_validate(urdf), folder)) for name, urdf in urdfs.items()}
            entry["value"] = with_files(entry["value"], paths)
    for inner in (*level.get("sources", ()), *level.get("per_record", {}).values()):
        _with_own_files(inner, folder)


def keep_recipe(plan: Plan, release_id: str) -> None:
    folder = plan.results.recipe_of(release_id)
    dataset = plan.dataset.model_dump(mode="json", exclude_defaults=True, context=WITH_PATHS)
    _with_own_files(dataset, folder)
    for position, source in enumerate(dataset["sources"]):
        # A source on the Hub has its commit as `revision` by now. A link keeps its own name.
        source["path"] = plan.hub_urls.get(position) or os.path.abspath(Path(source["path"]).expanduser())  # noqa: PTH100
    if plan.dataset.review:
        with files.replacing(folder / KEPT_SHEET) as sheet:
            sheet.write_bytes(plan.sheet)
        dataset["review"] = str(folder / KEPT_SHEET)
    dataset["only"] = [*(entry.id for entry in plan.entries), *plan.excluded, *plan.passed_over]
    command = f"episeal run --configfile {shlex.quote(str(folder / RECIPE))}"
    if plan.date and not plan.dataset.date:
        command = f"SOURCE_DATE_EPOCH={datetime.datetime.fromisoformat(plan.date).timestamp():.0f} {command}"
    heading = f"# To build the release {release_id} again, with episeal {plan.libraries['episeal']}:\n#   {command}\n"
    files.write_text(folder / RECIPE, heading + yaml.safe_dump({"datasets": [dataset]}, sort_keys=False))
    note_build(plan.results, release_id)


def keep_exports(plan: Plan, release_id: str) -> None:
    """Update a kept recipe's `exports`, which can change without a new release."""
    if (path := plan.results.recipe_of(release_id) / RECIPE).is_file():
        heading, keyword, rest = path.read_text(encoding="utf-8").partition("\ndatasets:")
        with suppress(yaml.YAMLError, LookupError, TypeError):  # its owner may have edited it
            recipe = yaml.safe_load(keyword + rest)
            recipe["datasets"][0]["exports"] = plan.dataset.given["exports"]
            files.write_text(path, f"{heading}\n{yaml.safe_dump(recipe, sort_keys=False)}")
