"""`episodes`, `exclude_episodes` and `min_frames`: why an episode is left out."""

from episeal.model.episode import Recording
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source


def unwanted_episodes(recording: Recording, source: Source) -> dict[int, str]:
    wanted = set(recording.lengths if source.episodes is None else source.episodes) - set(source.exclude_episodes)
    reason = "the recipe or the review sheet leaves it out"
    return {number: reason for number in recording.lengths if number not in wanted} | recording.filtered


def short_episodes(lengths: dict[int, int | None], dataset: Dataset) -> dict[int, str]:
    """An episode without any rows is a fault, unless `min_frames` is set."""
    least = dataset.min_frames
    short = (number for number, frames in lengths.items() if least > 1 and frames is not None and frames < least)
    return dict.fromkeys(short, f"it has fewer than {least} frames")
