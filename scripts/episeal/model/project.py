"""What our pyproject.toml declares. It travels with the code, so it also serves where episeal is not installed."""

import functools
import tomllib
from pathlib import Path
from typing import Any

from episeal.model.findings import UserError


@functools.cache
def project() -> dict[str, Any]:
    package = Path(__file__).resolve().parents[1]
    folder = package / "workflow" if (package / "workflow").is_dir() else package.parents[1]
    return dict(tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"])


def extras() -> dict[str, str]:
    """Return the pinned version of each optional library. Its extra has the same name."""
    pins = (pin for pins in project()["optional-dependencies"].values() for pin in pins)
    return dict(pin.split("==") for pin in pins if "==" in pin)


class MissingExtraError(UserError):
    """An optional library is absent. That is no fault of a source, so it never gives a rejected record."""

    def __init__(self, what: str, extra: str) -> None:
        super().__init__(
            f"{what} needs an extra. Install episeal again as `episeal[{extra}]` or `episeal[all]`; "
            "in a clone, that is `pip install '.[all]'`."
        )
