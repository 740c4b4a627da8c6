"""Checks stored statistics against the data. A reasonable estimate passes, and a wrong value does not."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.checks.relative_statistics import RelativeActions
from episeal.formats.lerobot import paths
from episeal.model.codes import Code
from episeal.model.episode import Episode, Recording, Statistics
from episeal.model.findings import Findings
from episeal.model.layout import ACTION, STATE
from episeal.statistics import exact
from episeal.statistics.exact import MOMENTS, QUANTILES, Summary
from episeal.statistics.pooling import pool, pool_rows

SHARE_OF_DEVIATION = 0.01
FLOAT32_SUMS = 1e-5  # of a channel's magnitude: what summing in float32 can cost
FLOAT32_VARIANCE = 1e-3  # the same for the deviation of a constant channel
RANK_SLACK = np.array([0.01, 0.02, 0.02, 0.02, 0.01])
HISTOGRAM_BIN = 2 / 5000  # of a channel's range: two of the bins in which lerobot estimates quantiles
HISTOGRAM_PADDING = 1e-9  # lerobot widens its bins by 1e-10, which shows in a channel of zeros
CAMERA_SLACK = 0.2
FLAT_CAMERA = 0.25
PENDING_BYTES, PENDING_EPISODES = 4 * 2**20, 500

Bounds = dict[str, tuple[NDArray[np.float64], NDArray[np.float64]]]


@dataclass
class Described:
    """A dataset's exact and stored statistics.

    `errors` is the largest absolute error of each stored statistic, where it could be compared. `spreads` is each
    channel's deviation within episodes.
    """

    exact: Statistics = field(default_factory=dict)
    stored: Statistics = field(default_factory=dict)
    errors: dict[str, dict[str, float]] = field(default_factory=dict)
    spreads: dict[str, list[float]] = field(default_factory=dict)


def episode_moments(by_channel: NDArray[Any], counts: NDArray[np.intp]) -> Summary:
    """Return each episode's moments as (episodes, channels), without sorting.

    `by_channel` is (channels, values), and `counts` has the number of values in each episode.
    """
    starts, found = counts.cumsum() - counts, []
    for channels in exact.channel_groups(*by_channel.shape):
        values = np.array(by_channel[channels], np.float64, order="C")
        least, most = np.minimum.reduceat(values, starts, axis=1), np.maximum.reduceat(values, starts, axis=1)
        mean = np.where(least == most, least, np.add.reduceat(values, starts, axis=1) / counts)
        values -= mean.repeat(counts, axis=1)
        found.append((least, most, mean, np.sqrt(np.add.reduceat(np.square(values, out=values), starts, 1) / counts)))
    return {name: np.concatenate(parts).T for name, parts in zip(MOMENTS, zip(*found, strict=True), strict=True)}


class StatisticsAudit:
    """Checks stored statistics, one block of episodes at a time.

    It keeps the values for quantiles only if the dataset stores quantiles, or if `with_quantiles` is set.
    """

    def __init__(
        self, recording: Recording, scratch: Path | None = None, threads: int = 1, *, with_quantiles: bool = False
    ) -> None:
        self._recording, self._stored, self._threads = recording, recording.statistics, threads
        overall = self._stored.overall.values() if self._stored else ()
        self._with_quantiles = with_quantiles or any(
            key in one for file in overall for one in file.values() for key in QUANTILES
        )
        self._channels: dict[str, exact.Channels] = defaultdict(lambda: exact.Channels(scratch))
        self._pending: dict[str, dict[int, NDArray[Any]]] = defaultdict(dict)
        self._moments: dict[str, list[tuple[Summary, float]]] = defaultdict(list)
        self._variances: dict[str, list[NDArray[np.float64]]] = defaultdict(list)
        self._episode_errors: dict[str, list[tuple[list[int], NDArray[np.float64]]]] = defaultdict(list)
        of_actions = self._stored.overall.get(paths.STATS, {}).get(ACTION, {}) if self._stored else {}
        self._relative = RelativeActions(recording, of_actions)
        self._frames = self._pending_bytes = self._pending_episodes = 0

    def add(self, episode: Episode) -> None:
        self._frames += episode.frames
        self._pending_episodes += 1
        self._relative.add(episode)
        for name, values in exact.numeric_columns(episode, self._recording.layout).items():
            # A view would keep its whole row group alive, images included.
            self._pending[name][episode.number] = values if values.nbytes >= PENDING_BYTES else values.copy()
            self._pending_bytes += values.nbytes
        if self._pending_bytes >= PENDING_BYTES or self._pending_episodes >= PENDING_EPISODES:
            self._take_block()

    def _take_block(self) -> None:
        numbers = {number for arrays in self._pending.values() for number in arrays}
        stored = {number: self._stored.of_episode(number) if self._stored else {} for number in numbers}
        for name, arrays in self._pending.items():
            first, *others = arrays.values()
            block, counts = (
                np.concatenate([first, *others]) if others else first,
                np.array(list(map(len, arrays.values()))),
            )
            actual = episode_moments(block.T, counts)
            self._moments[name].append((pool_rows(actual, counts), len(block)))
            self._variances[name].append(np.square(actual["std"]).mean(axis=0))
            if self._with_quantiles:
                self._channels[name].add(block)
            claims = {
                row: [stored[number].get(name, {}).get(key, ()) for key in MOMENTS] for row, number in enumerate(arrays)
            }
            if claims := {row: claim for row, claim in claims.items() if set(map(len, claim)) == {block.shape[1]}}:
                true = np.stack([actual[key] for key in MOMENTS], axis=1)[list(claims)]
                errors = np.abs(np.array(list(claims.values())) - true)
                self._episode_errors[name].append((np.array(list(arrays))[list(claims)].tolist(), errors))
        self._pending.clear()
        self._pending_bytes = self._pending_episodes = 0

    def add_part(self, moments: Statistics, frames: int) -> None:
        """Add the true moments of episodes that another audit has read. Quantiles are then not checked."""
        self._frames += frames
        self._with_quantiles = False
        for name, summary in moments.items():
            self._moments[name].append((summary, frames))

    def finish(self, findings: Findings, *, complete: bool) -> Described:
        """Report wrong statistics. The overall ones can be checked only if every episode was added."""
        self._take_block()
        described = Described(
            spreads={name: np.sqrt(np.mean(own, axis=0)).tolist() for name, own in self._variances.items()}
        )
        overall = self._stored.overall if self._stored and complete else {}
        layout = self._recording.layout
        for name, parts in self._moments.items():
            actual, bounds = self._describe(self._channels[name]) if self._with_quantiles else (pool(parts), {})
            described.exact[name] = actual
            self._judge_episodes(name, actual, findings)
            for file, statistics in overall.items():
                if (name, file) == (ACTION, paths.STATS) and (chunk := self._relative.chunk_size()):
                    verb = "are" if self._relative.has_values else "seem, by their count alone,"
                    message = f"the action statistics {verb} relative to `{STATE}`, for chunks of {chunk} frames"
                    findings.add(Code.STATS_RELATIVE, message, file=file)
                elif self._is_comparable(name, statistics.get(name), file, findings):
                    errors = self._judge(name, statistics[name], actual, bounds, file, findings)
                    if all(np.isfinite(errors[moment]) for moment in MOMENTS):
                        described.stored.setdefault(name, statistics[name])
                        described.errors.setdefault(
                            name, {key: error for key, error in errors.items() if np.isfinite(error)}
                        )
        for file, statistics in overall.items():
            for name in layout.cameras:
                if not statistics.get(name, {}).keys() >= set(MOMENTS):
                    findings.add(Code.STATS_MISSING, f"`{name}` has no statistics", file=file)
        return described

    def _describe(self, channels: exact.Channels) -> tuple[Summary, Bounds]:
        """Return the exact statistics, and the bounds within which each quantile's estimate is accepted."""

        def of_channels(ordered: NDArray[Any]) -> tuple[Summary, NDArray[np.float64], NDArray[np.float64]]:
            slack = RANK_SLACK + 1 / ordered.shape[1]
            least, most = (exact.quantiles(ordered, np.clip(exact.LEVELS + side, 0, 1)) for side in (-slack, slack))
            return exact.describe_sorted(ordered, self._frames), least, most

        summaries, least, most = zip(*channels.map_sorted(of_channels, self._threads), strict=True)
        pairs = zip(np.concatenate(least).T, np.concatenate(most).T, strict=True)
        return exact.join_channels(list(summaries)), dict(zip(QUANTILES, pairs, strict=True))

    def _is_comparable(self, name: str, stored: Summary | None, file: str, findings: Findings) -> bool:
        layout = self._recording.layout
        if stored is None or not stored.keys() >= set(MOMENTS):
            if name in layout.measurements:
                findings.add(Code.STATS_MISSING, f"`{name}` has no statistics", file=file)
            return False
        feature = layout.all_features[name]
        sizes = {len(values) for key, values in stored.items() if key in (*MOMENTS, *QUANTILES)}
        # Before v3.0, a feature with several axes had statistics for each element.
        if sizes not in ({feature.shape[-1]}, {feature.size}):
            findings.add(
                Code.STATS_WRONG, f"the statistics of `{name}` do not match its shape, {feature.shape}", file=file
            )
        return sizes == {feature.shape[-1]}

    def _judge(
        self,
        name: str,
        stored: Summary,
        actual: Summary,
        of_quantiles: Bounds,
        file: str,
        findings: Findings,
    ) -> dict[str, float]:
        slack = dict(zip(MOMENTS, _tolerance(actual), strict=True))
        bounds = {key: (actual[key] - slack[key], actual[key] + slack[key]) for key in MOMENTS}
        margin = slack["mean"] + HISTOGRAM_BIN * (actual["max"] - actual["min"])
        bounds |= {key: (low - margin, high + margin) for key, (low, high) in of_quantiles.items()}
        errors, wrong = {}, []
        for key, (low, high) in bounds.items():
            if key in stored:
                error = np.abs(stored[key] - actual[key])
                errors[key] = float(error.max())
                if not (sound := (low <= stored[key]) & (stored[key] <= high)).all():
                    worst = int(np.where(sound, -1, np.nan_to_num(error, nan=np.inf)).argmax())
                    channel = self._recording.layout.all_features[name].channel_names[worst]
                    wrong.append(
                        (key, f"{key} of channel {channel} is {stored[key][worst]:.6g}, not {actual[key][worst]:.6g}")
                    )
        if "count" in stored and stored["count"].tolist() != [self._frames]:
            wrong.append(("count", f"count is {stored['count'].tolist()}, not {self._frames}"))
        if wrong:
            others = f" (also wrong: {', '.join(key for key, _ in wrong[1:])})" if wrong[1:] else ""
            findings.add(Code.STATS_WRONG, f"`{name}`: {wrong[0][1]}{others}", file=file)
        return errors

    def _judge_episodes(self, name: str, actual: Summary, findings: Findings) -> None:
        tolerance = _tolerance(actual)
        wrong = [
            numbers[row]
            for numbers, errors in self._episode_errors[name]
            for row in np.flatnonzero(~(errors <= tolerance).all(axis=(1, 2)))
        ]
        if wrong and self._stored:
            code = Code.STATS_WRONG if name in self._recording.layout.measurements else Code.STATS_STALE_INDEX
            message = f"the statistics of `{name}` do not match the rows in {len(wrong):,} of the episodes"
            findings.add(code, message, episode=wrong[0], file=self._stored.episode_file)


def _tolerance(actual: Summary) -> NDArray[np.float64]:
    """Return the error allowed for each moment and channel."""
    magnitude = np.maximum(np.abs(actual["min"]), np.abs(actual["max"]))
    usual = SHARE_OF_DEVIATION * actual["std"] + FLOAT32_SUMS * magnitude + HISTOGRAM_PADDING
    of_deviation = np.where(
        actual["std"] == 0, FLOAT32_VARIANCE * magnitude + usual, usual - 0.9 * FLOAT32_SUMS * magnitude
    )
    return np.array([usual, usual, usual, of_deviation])


def check_camera_statistics(camera: str, stored: Summary, estimate: Summary, file: str, findings: Findings) -> None:
    """Report only gross errors, since both sides are estimates from different frames."""
    mean, std = stored.get("mean"), stored.get("std")
    if mean is None or std is None or not len(mean) == len(std) == len(estimate["mean"]):
        return
    near = (np.abs(mean - estimate["mean"]) <= CAMERA_SLACK) & (np.abs(std - estimate["std"]) <= CAMERA_SLACK)
    if stored.get("max", mean).max(initial=0) > 1 + 1 / 255:
        findings.add(Code.STATS_WRONG, f"the maximum of `{camera}` is not on a scale from 0 to 1", file=file)
    elif not near.all() or (std < FLAT_CAMERA * estimate["std"] - 1 / 255).any():
        said, found = (
            f"{m.mean():.3g} ± {s.mean():.3g}" for m, s in ((mean, std), (estimate["mean"], estimate["std"]))
        )
        findings.add(
            Code.STATS_WRONG, f"the statistics of `{camera}` say {said}, but its frames give {found}", file=file
        )
