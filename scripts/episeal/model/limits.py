"""Every limit on input, each set well above real use. docs/limits.md is made from this list."""

from typing import Any, NamedTuple

GIB = 2**30


class Limit(NamedTuple):
    value: int
    meaning: str


METADATA_BYTES = Limit(GIB, "bytes in one JSON, JSON Lines, CSV, text or image file")
# The parser stops at 200, and a manifest holds a source's metadata some levels down.
JSON_DEPTH = Limit(180, "levels of nesting in a source's JSON or attributes")
SHEET_BYTES = Limit(256 * 2**20, "bytes, or cells, in a review sheet")
RECIPE_BYTES = Limit(4 * 2**20, "bytes in a recipe")
RECIPE_VALUES = Limit(1_000_000, "values in a recipe, with its aliases expanded")
FORMULA_LENGTH = Limit(4000, "characters in one formula")
FORMULA_DEPTH = Limit(60, "levels of nesting in one formula")
FORMULA_CHANNELS = Limit(10_000, "channels that `concat` or `pad` may give")
FUNCTION_BYTES = Limit(2**20, "bytes in the Python file of a `transform`")
URDF_BYTES = Limit(4 * 2**20, "bytes in a URDF")
FOLDER_DEPTH = Limit(32, "levels of folders inside one source")
EPISODE_BYTES = Limit(2 * GIB, "bytes in one episode's arrays other than images, once decompressed")
CHUNK_BYTES = Limit(4 * GIB, "bytes in one chunk of an HDF5 or Zarr array, once decompressed")
FIELD_VOXELS = Limit(2**30, "voxels in one field")
ARCHIVE_MEMBERS = Limit(100_000, "members in one archive")
MEMBER_NAME = Limit(255, "bytes in the name of an archive's member")
ARCHIVE_EXPANSION = Limit(100, "times its own size to which an archive may expand, beyond its first GiB")
BAG_CHUNK_BYTES = Limit(GIB, "bytes in one chunk or message of a bag, once decompressed")
DEFINITION_BYTES = Limit(2**20, "bytes in the definition of one message type")
RLDS_RECORD_BYTES = Limit(2**31 - 1, "bytes in one episode of an RLDS dataset, as protobuf allows")
RLDS_EPISODES = Limit(10**7, "episodes in one RLDS dataset")
ALIGNED_ROWS = Limit(10_000_000, "rows in one episode of a bag, or of a source with a `time`")
PICTURE_PIXELS = Limit(8192 * 8192, "pixels in one image")


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(JSON_DEPTH.value):
        containers = (one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list))
        if not (level := [part for parts in containers for part in parts if isinstance(part, dict | list)]):
            return False
    return True
