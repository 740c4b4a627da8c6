"""Exports: a release in another format. Each module has `write` and `check`, as `contract.Exporter` says."""

import importlib
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from episeal.exports.contract import Exporter

EXPORTS = {"tsfile": "tsfile_table", "lerobot-v2.1": "lerobot_v21"}


def load_exporter(name: str) -> "Exporter":
    return cast("Exporter", importlib.import_module(f"episeal.exports.{EXPORTS[name]}"))
