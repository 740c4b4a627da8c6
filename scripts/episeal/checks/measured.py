"""Collects each episode's measures as `episeal check` reads a dataset, and compares the episodes at the end."""

from collections import defaultdict
from typing import Any

import numpy as np

from episeal.checks.pictures import PictureSample
from episeal.checks.similarity import Glance, compare_episodes, glance_at, outlines_of
from episeal.checks.survey import CheckedEpisode
from episeal.model.findings import Findings
from episeal.model.layout import Layout
from episeal.model.manifest import Manifest
from episeal.model.measures import NEAR_DUPLICATE, Measures
from episeal.statistics.motion import Signals


class Measured:
    def __init__(self, layout: Layout) -> None:
        self._signals, self._cameras = Signals.of(layout), len(layout.cameras)
        self._episodes: list[dict[str, Any]] = []
        self.measures: dict[int, Measures] = {}
        self._outlines: list[np.ndarray] = []
        self._glances: dict[int, list[Glance]] = defaultdict(list)

    def add(self, checked: CheckedEpisode) -> None:
        episode = checked.episode
        self._episodes.append({"episode": episode.number, "frames": episode.frames})
        if self._signals.moving:
            self._outlines.append(outlines_of(episode.rows, np.array([episode.frames]), self._signals))

    def add_sample(self, episode: int, sample: PictureSample) -> None:
        self._glances[episode].append(glance_at([sample.first, sample.last]))

    def finish(self, manifest: Manifest | None, findings: Findings) -> list[dict[str, Any]]:
        """Compare the episodes and return their measures. One with an undecodable frame is not compared."""
        numbers = [one["episode"] for one in self._episodes]
        places = [place for place, number in enumerate(numbers) if len(self._glances[number]) == self._cameras]
        numbers = [numbers[place] for place in places]
        blocks = [np.concatenate([self._outlines[place] for place in places])] if self._outlines and places else []
        similarity = compare_episodes(blocks, lambda place: np.array(self._glances[numbers[place]], np.uint8))

        def split_of(number: int) -> str | None:
            is_listed = manifest and number < len(manifest.episodes)
            return manifest.episodes[number].details.get("split") if manifest and is_listed else None

        similarity.report(numbers, split_of, "episode {}".format, findings)
        originals = {numbers[copy]: numbers[original] for copy, original in similarity.originals.items()}
        return [
            one | self.measures[one["episode"]]._asdict() | {NEAR_DUPLICATE: originals.get(one["episode"])}
            for one in self._episodes
        ]
