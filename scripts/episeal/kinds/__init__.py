"""The kinds of dataset. They share planning, records, sealing and the report; only the payload differs."""

import importlib
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from episeal.kinds.contract import Kind

KINDS = ("lerobot",)


def load_kind(name: str) -> "Kind":
    return cast("Kind", importlib.import_module(f"episeal.kinds.{name}.kind"))
