"""The payload of a field record."""

from typing import Any

from pydantic import BaseModel

from episeal.packs.fields.codes import Tally

PACK, PREVIEW = "pack.tar.gz", "preview.png"
QUANTISATION, STATES, SCHEMA = "quantization.json", "states.npz", "array_schema.json"
READER, VALIDATION = "read_sample.py", "conversion_validation.json"
GZIP_LEVEL = 4


class Payload(BaseModel):
    """The description of one pack.

    `source` is the source's name, checksum and size. `validation` is the pack's own validation file. `codes_sha256` is
    the checksum of the codes file, set once the codes have been compared with the source.
    """

    shape: list[int]
    source: tuple[str, str, int]
    source_dtype: str
    views: list[str]
    metadata: dict[str, Any]
    tally: Tally
    validation: dict[str, Any]
    value_range: tuple[float, float] | None
    codes_sha256: str = ""
