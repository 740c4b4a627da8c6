"""What a record of a field holds."""

from typing import Any

from pydantic import BaseModel

from episeal.kinds.fields.codes import Tally

PACK, PREVIEW = "pack.tar.gz", "preview.png"
QUANTISATION, STATES, SCHEMA = "quantization.json", "states.npz", "array_schema.json"
READER, VALIDATION = "read_sample.py", "conversion_validation.json"
GZIP_LEVEL = 4


class Payload(BaseModel):
    """`source` is the source's name, hash and size. `validation` is what the pack says of itself, and
    `codes_sha256` the hash of its codes' member once they were compared with the source."""

    shape: list[int]
    source: tuple[str, str, int]
    source_dtype: str
    views: list[str]
    metadata: dict[str, Any]
    tally: Tally
    validation: dict[str, Any]
    value_range: tuple[float, float] | None
    codes_sha256: str = ""
