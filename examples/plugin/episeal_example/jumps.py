"""A check: no action may be far from the one before it."""

from collections.abc import Iterator

import numpy as np

from episeal.plugin import Episode, Layout, to_numpy
from episeal_example import JumpSettings


def find(episode: Episode, layout: Layout, settings: JumpSettings) -> Iterator[str]:
    if "action" in layout.features:
        steps = np.abs(np.diff(to_numpy(episode.rows["action"]).astype(float), axis=0))
        if steps.max(initial=0) > settings.limit:
            yield f"`action` jumps by {steps.max():g}"
