"""Camera statistics, estimated from the histograms of a few frames of each episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from episeal.model.layout import Feature
from episeal.statistics.exact import QUANTILES, Summary

COLOUR_LEVELS = np.arange(256) / 255
DEPTH_CODES = 4095
DEPTH_DEFAULTS = {"video.depth_min": 0.01, "video.depth_max": 10.0, "video.shift": 3.5, "video.use_log": True}
DEPTH_BITS_KEPT = 12


@dataclass(frozen=True)
class Histogram:
    """A camera's pixel histogram. `weights[channel, i]` counts the pixels at `levels[i]`, in whole frames."""

    levels: NDArray[np.float64]
    weights: NDArray[np.float64]

    @classmethod
    def of(cls, pictures: list[NDArray[Any]], feature: Feature, frames: int) -> "Histogram":
        if not feature.is_depth:
            return cls.of_colours([Image.fromarray(picture).histogram() for picture in pictures], frames)
        levels, counts = _depth_counts(np.stack(pictures), feature)
        return cls(levels, counts * (frames / counts[0].sum()))

    @classmethod
    def of_colours(cls, of_images: list[list[int]], frames: int) -> "Histogram":
        """Add up histograms in Pillow's form."""
        counts = np.array(of_images, np.int64).sum(axis=0).reshape(3, 256)
        return cls(COLOUR_LEVELS, counts * (frames / counts[0].sum()))

    @classmethod
    def from_lists(cls, levels: list[float], weights: list[list[float]]) -> "Histogram":
        return cls(np.array(levels), np.array(weights))

    def as_lists(self) -> tuple[list[float], list[list[float]]]:
        return self.levels.tolist(), self.weights.tolist()

    def __add__(self, other: "Histogram") -> "Histogram":
        if self.levels is other.levels or np.array_equal(self.levels, other.levels):
            return Histogram(self.levels, self.weights + other.weights)
        levels = np.union1d(self.levels, other.levels)
        weights = np.zeros((len(self.weights), len(levels)))
        for part in (self, other):
            weights[:, np.searchsorted(levels, part.levels)] += part.weights
        return Histogram(levels, weights)

    def quantile(self, share: float) -> NDArray[np.float64]:
        running = self.weights.cumsum(axis=1)
        return np.asarray(self.levels[(running >= share * running[:, -1:]).argmax(axis=1)])

    def describe(self) -> Summary:
        running = self.weights.cumsum(axis=1)
        total = running[:, -1]
        mean = (self.weights * self.levels).sum(axis=1) / total
        variance = (self.weights * (self.levels - mean[:, None]) ** 2).sum(axis=1) / total
        present = self.weights > 0
        return {
            "min": self.levels[present.argmax(axis=1)],
            "max": self.levels[::-1][present[:, ::-1].argmax(axis=1)],
            "mean": mean,
            "std": np.sqrt(variance),
            "count": np.array([round(total[0])]),
        } | {name: self.levels[(running >= q * total[:, None]).argmax(axis=1)] for name, q in QUANTILES.items()}


def _depth_counts(pictures: NDArray[Any], feature: Feature) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Count depth values in the camera's own unit, rounded so that the number of levels stays small."""
    values = np.nan_to_num(pictures.astype(np.float64), posinf=0, neginf=0)
    mantissa, exponent = np.frexp(values)
    rounded = np.ldexp(np.round(mantissa * 2**DEPTH_BITS_KEPT), exponent - DEPTH_BITS_KEPT)
    levels, counts = np.unique(rounded, return_counts=True)
    return (_depth_of_codes(levels, feature) if feature.dtype == "video" else levels), counts[None]


def _depth_of_codes(codes: NDArray[np.float64], feature: Feature) -> NDArray[np.float64]:
    near, far, shift, use_log = (feature.info.get(key, default) for key, default in DEPTH_DEFAULTS.items())
    fraction = codes / DEPTH_CODES
    if use_log:
        metres = (near + shift) * ((far + shift) / (near + shift)) ** fraction - shift
    else:
        metres = near + (far - near) * fraction
    return np.asarray(metres * (1000 if feature.info.get("depth_unit") == "mm" else 1))


def accumulate(totals: dict[str, Histogram], camera: str, histogram: Histogram) -> None:
    totals[camera] = totals[camera] + histogram if camera in totals else histogram


def describe_each(histograms: list[Histogram], *, same_levels: bool) -> Summary:
    """Return each statistic as (histograms, channels). With `same_levels`, all are computed at once."""
    if not same_levels:
        summaries = [histogram.describe() for histogram in histograms]
        return {name: np.stack([summary[name] for summary in summaries]) for name in summaries[0]}
    weights = np.stack([histogram.weights for histogram in histograms])
    together = Histogram(histograms[0].levels, weights.reshape(-1, weights.shape[-1])).describe()
    counts = weights[:, :1].sum(axis=2).round().astype(np.int64)
    return {name: counts if name == "count" else values.reshape(len(weights), -1) for name, values in together.items()}
