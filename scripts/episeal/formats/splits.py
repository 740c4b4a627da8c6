"""The episodes that a source holds out from training."""

import re
from collections.abc import Iterable, Mapping

NOT_HELD_OUT = ("train", "training", "all")
HELD_OUT_NAME = re.compile(r"val|valid|validation|dev|test|testing|eval|evaluation", re.IGNORECASE)


def held_out(splits: Mapping[str, Iterable[int]]) -> dict[str, list[int]]:
    """Returns the episodes of each split but `train`, under a name that is safe for a file.

    A source's only split is held out if its name says so. An episode that is also in `train` is held out.
    """
    found: dict[str, list[int]] = {}
    for name, numbers in splits.items():
        if name.lower() not in NOT_HELD_OUT and (len(splits) > 1 or HELD_OUT_NAME.fullmatch(name)):
            found.setdefault(re.sub(r"[^\w-]", "_", name)[:100] or "_", []).extend(numbers)
    return found
