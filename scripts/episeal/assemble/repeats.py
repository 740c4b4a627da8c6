"""Finds a release's motionless episodes and near-duplicates, from the cached outlines of its data files."""

import itertools
from functools import lru_cache

import numpy as np

from episeal.assemble.data_files import OUTLINES
from episeal.assemble.merge_order import MergeOrder
from episeal.checks.similarity import Glance, compare_episodes, glance_at
from episeal.convert.samples import Samples
from episeal.model.findings import Findings
from episeal.work.build import Build

ORIGINALS = "originals"  # for the report


def near_duplicates(build: Build, order: MergeOrder, findings: Findings) -> dict[int, str]:
    """Maps each near-duplicate's index to the id of the episode that it repeats."""
    states = (build.cached_files(file.key).get(OUTLINES) for file in order.totals.data_files)
    blocks = [np.load(build.cache.path(state), mmap_mode="r") for state in states if state]
    samples = lru_cache(1)(lambda sha256: Samples(build.plan.results.stored(sha256), len(order.layout.cameras)))
    ids: dict[int, str] = {}

    def glance_of(index: int) -> Glance:
        episode = order.episode(index)
        ids[index] = episode.id
        thumbnails = samples(episode.samples_sha256).thumbnails(episode.position) if episode.samples_sha256 else {}
        return glance_at(itertools.chain(*(pair for _, pair in sorted(thumbnails.items()))))

    similarity = compare_episodes(blocks, glance_of)
    splits = {index: name for name, members in order.totals.splits.items() for index in members}
    similarity.report(range(order.totals.end.episode), splits.get, ids.__getitem__, findings)
    return {copy: ids[original] for copy, original in similarity.originals.items()}
