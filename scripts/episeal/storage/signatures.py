"""Names the format of a file that did not open, so that a valid file of another format is not called damaged."""

import re
from pathlib import Path

from episeal.model.codes import Code
from episeal.model.findings import BadInputError

HEAD_BYTES = 512
SIGNATURES = {
    rb"MATLAB": "a MATLAB file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x0e\x03\x13\x01": "an HDF4 file",
    rb"CDF[\x01\x02\x05]": "a classic NetCDF file",
    rb"PK\x03\x04": "a zip file",
    rb"\x1f\x8b|BZh|\xfd7zXZ": "a compressed file",
    rb"\x28\xb5\x2f\xfd": "a Zstandard file",
    rb"7z\xbc\xaf|Rar!": "a 7-Zip or RAR archive",
    rb".{257}ustar": "a tar archive",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"PAR1": "a parquet file",
    rb"ARROW1": "an Arrow file",
    rb".{4}ftyp": "an MP4 file",
    rb"\x1a\x45\xdf\xa3": "a Matroska or WebM video",
    rb"RIFF.{4}AVI": "an AVI video",
    rb"#ROSBAG": "a ROS 1 bag",
    rb"\x89MCAP": "an MCAP file",
    rb"SQLite format 3": "an SQLite database",
    rb"(?i:\s*<(!doctype html|html))": "a web page, as a failed download leaves",
}


def format_by_signature(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    return next((what for pattern, what in SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), None)


def refuse_other_format(path: Path, name: str, expected: str, *also: str) -> None:
    """Raise if the file starts with the signature of a known format other than the expected ones."""
    if (found := format_by_signature(path)) not in (None, expected, *also):
        remedy = f"Save its content as {expected}, or add the record to `exclude`."
        raise BadInputError(Code.SOURCE_FORMAT, f"it is {found}, not {expected}", name, remedy)
