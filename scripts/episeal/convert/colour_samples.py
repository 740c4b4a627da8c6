"""Both readings of an image whose channel order is unknown, for the report of the stopped build."""

import base64
from contextlib import suppress

from episeal.checks.expected_pictures import expected_pictures
from episeal.checks.framing import Framing
from episeal.checks.windows import VideoFiles
from episeal.model.episode import Recording
from episeal.model.findings import BadInputError
from episeal.video.images import as_jpeg, thumbnail

ROW_SHOWN = 10  # a camera's first images may be dark
SIDE = 240


def colour_samples(read: Recording, cameras: dict[str, str]) -> dict[str, dict[str, str]]:
    """Returns a JPEG file in base64, by camera and `channel_order`. `cameras` has their names before any renaming."""
    samples: dict[str, dict[str, str]] = {}
    if (episode := next(read.episodes(), None)) is None:
        return samples
    row = min(ROW_SHOWN, episode.frames // 2)
    for name, old_name in cameras.items():
        column = read.mappings[old_name].parts[0].column if read.mappings else old_name
        framing = Framing(read.layout.features[column].shape[:2])
        with suppress(BadInputError):  # reported once the build goes on
            picture = next(expected_pictures(read, episode, column, [row], framing, VideoFiles()).read())
            samples[name] = {
                order: base64.b64encode(as_jpeg(thumbnail(reading, SIDE))).decode()
                for order, reading in (("rgb", picture), ("bgr", picture[:, :, ::-1]))
            }
    return samples
