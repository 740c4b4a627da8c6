"""Exports: a release in another format. Each module has `write` and `check`, as `contract.Exporter` says."""

import importlib
from typing import TYPE_CHECKING, cast

from episeal.recipe.exports import EXPORTS

if TYPE_CHECKING:
    from episeal.exports.contract import Exporter


def load_exporter(name: str) -> "Exporter":
    return cast("Exporter", importlib.import_module(f"episeal.exports.{EXPORTS[name].module}"))
