"""Episodes as files that the recipe describes: tables and arrays, beside videos or series of images."""

from episeal.formats.folders.layouts import layout_of
from episeal.recipe.descriptors import Format
from episeal.recipe.reading import FolderSettings

FOLDERS = Format(
    description="an episode's files",
    read="episeal.formats.folders.reader:open_recording",
    settings=FolderSettings,
    recognises=lambda path: layout_of(path) is not None,
    libraries=("h5py", "hdf5plugin", "imagecodecs", "numcodecs", "zarr"),
)
