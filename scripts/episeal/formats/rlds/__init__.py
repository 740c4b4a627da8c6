"""RLDS datasets, as TensorFlow Datasets stores them. TensorFlow is not needed."""

from episeal.formats.rlds import folder
from episeal.recipe.descriptors import Format
from episeal.recipe.reading import MappedSettings

RLDS = Format(
    description="an RLDS dataset",
    read="episeal.formats.rlds.reader:open_recording",
    settings=MappedSettings,
    recognises=folder.is_dataset,
    stated_episodes=folder.stated_episodes,
    libraries=("protobuf",),
)
