"""The first ops of a record, which make features and encodable cameras of what its reader found."""

from collections.abc import Iterator

from episeal import ops
from episeal.compile.accounting import Accountant
from episeal.model.account import Setting
from episeal.model.codes import Code
from episeal.model.episode import Recording
from episeal.model.findings import BadInputError
from episeal.recipe.dataset import Dataset
from episeal.recipe.encoding import Encoding
from episeal.recipe.mapping import Mapping
from episeal.recipe.source import Source


def mappings_of(read: Recording, source: Source) -> dict[str, Mapping]:
    """Return how each feature is made from bare arrays. The recipe's own mappings win over the reader's."""
    mappings = {}
    for name, of_reader in (read.mappings or {}).items():
        mappings[name] = own = source.features.get(name, of_reader)
        if own.origins != {"from"} or source.is_timed:  # the reader has made its own arrays, and may know their names
            mappings[name] = own.model_copy(update={"parts": of_reader.parts, "names": own.names or of_reader.names})
    return mappings


def check_mappings(recording: Recording, source: Source, mappings: dict[str, Mapping], accountant: Accountant) -> None:
    """Refuse the keys for images on other features, and note which of the remaining keys suit their feature."""
    for name, mapping in source.features.items():
        suiting = {"names": True, "dtype": True, "scale": True}  # nothing is known of a feature that is not read
        if feature := recording.layout.features.get(name):
            if not feature.is_camera and (keys := mapping.given.keys() & {"scale", "flip", "channel_order"}):
                held = "numbers" if feature.is_numeric else "text"
                message = f"`{min(keys)}` is only for images, and `{name}` holds {held}"
                raise BadInputError(Code.SOURCE_SETTING, message, remedy=f"Remove `{min(keys)}` from that feature.")
            arrays = (recording.origin.get("arrays", {}).get(part.array, {}) for part in mappings[name].parts)
            has_floats = any("float" in array.get("dtype", "") for array in arrays)
            suiting = {"names": not feature.is_camera, "dtype": feature.is_numeric, "scale": has_floats}
        accountant.used |= {Setting("source", key, name) for key in mapping.given if suiting.get(key)}


def cast(recording: Recording, source: Source, mappings: dict[str, Mapping]) -> Iterator[ops.Cast]:
    numeric = recording.layout.measurements
    types: dict[str, str] = {name: made.dtype for name, made in mappings.items() if made.dtype and name in numeric}
    if types:
        yield ops.Cast(types, declared=frozenset(source.features))


def to_video(recording: Recording, dataset: Dataset, accountant: Accountant) -> Iterator[ops.ToVideo]:
    layout = recording.layout
    embedded = frozenset(
        name
        for name, camera in layout.cameras.items()
        if dataset.images_to_video
        and camera.dtype == "image"
        and not (camera.is_depth or name in recording.traits.deep)
    )
    if embedded:
        accountant.used.add(Setting("dataset", "images_to_video"))
    codec = (dataset.encoding or Encoding()).codec if dataset.reencode else None
    if embedded or layout.videos:
        yield ops.ToVideo(embedded, codec)


def to_colours(recording: Recording, mappings: dict[str, Mapping]) -> Iterator[ops.ToColours]:
    cameras = [name for name, camera in recording.layout.videos.items() if not camera.is_depth]
    if cameras:
        yield ops.ToColours({name: mappings.get(name, Mapping.of(name)) for name in cameras})
