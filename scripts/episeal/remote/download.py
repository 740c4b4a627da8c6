"""Downloads one file, resuming after interruptions, and checks it against the listing."""

from pathlib import Path

from episeal.model.findings import UserError
from episeal.remote.failures import PassingError, patiently
from episeal.remote.listing import Listing, Remote
from episeal.storage import files

PIECE = 2**30  # the Hub serves at most 50 GB in one response


def download(remote: Remote, listing: Listing, name: str, partial: Path, where: str) -> None:
    """Download the rest of the file into `partial`. If its size or checksum is wrong, start again once."""
    file, first = listing.files[name], None

    def append() -> None:
        with partial.open("ab") as sink:
            while (start := sink.tell()) < file.bytes:
                for chunk in remote.read(listing.commit, name, file, start, min(start + PIECE, file.bytes)):
                    sink.write(chunk)
                    if sink.tell() > file.bytes:
                        return
                if sink.tell() == start:
                    raise PassingError(f"{where}: the server sent nothing of {name}.")

    for _ in range(2):
        partial.touch()
        patiently(append, lambda: partial.stat().st_size)
        if partial.stat().st_size == file.bytes:
            if not file.has_hash or file.matches(partial):
                return
            # The ETag of an encrypted object looks like an MD5 but is not one. Accept two identical downloads instead.
            earlier, first = first, files.sha256_of(partial)
            if file.method == "etag" and earlier == first:
                return
        partial.unlink()
    raise UserError(
        f"{where}: {name} was downloaded twice, and does not have the size and hash that the server lists. "
        "Try again later, or have its owner upload it again."
    )
