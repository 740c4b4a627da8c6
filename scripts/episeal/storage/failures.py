"""Tells a temporary machine failure from a damaged file. Only a damaged file may reject a source."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, UserError

# The errors that a file's own content or name can cause. Any other number is the machine's.
OF_THE_FILE = {errno.EINVAL, errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.EOVERFLOW, errno.ERANGE, errno.ENOSYS}
# HDF5, zlib, Pillow and Python's threads give the cause only in words.
NUMBER_IN_WORDS = re.compile(r"errno = (\d+)")
SHORTAGE = re.compile(
    r"(out of|insufficient|not enough|allocate) memory|memory allocation failed|start new thread", re.IGNORECASE
)


def _is_machine_failure(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or SHORTAGE.search(str(error)):
        return True
    in_words = NUMBER_IN_WORDS.search(str(error))
    number = int(in_words[1]) if in_words else error.errno if isinstance(error, OSError) else None
    return number in errno.errorcode and number not in OF_THE_FILE


def raise_if_machine_failure(error: BaseException) -> None:
    """Raise if any cause in the chain is a machine failure. `zipfile` and others report I/O errors as bad files."""
    cause: BaseException | None = error
    while cause:
        if not isinstance(cause, BadInputError) and _is_machine_failure(cause):
            if isinstance(cause, MemoryError) or getattr(cause, "errno", None):
                raise cause
            raise OSError(errno.ENOMEM if SHORTAGE.search(str(cause)) else errno.EIO, str(cause)) from cause
        cause = cause.__cause__ or cause.__context__


@contextmanager
def reading(what: str, file: str | None) -> Iterator[None]:
    """Turn the many kinds of error that a library raises on damaged data into a fault of that file."""
    try:
        yield
    except (BadInputError, UserError):
        raise
    except Exception as error:
        raise_if_machine_failure(error)
        raise BadInputError(Code.FILE_UNREADABLE, f"{what} cannot be read: {error}"[:400], file) from error
