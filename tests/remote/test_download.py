from types import SimpleNamespace

import pytest

from episeal.model.findings import UserError
from episeal.remote.download import download
from episeal.remote.listing import Listing, RemoteFile

ENCRYPTED = Listing(files={"a": RemoteFile(bytes=4, method="etag", digest=f'"{"0" * 32}"')})


def serving(*readings):
    answers = iter(readings)
    return SimpleNamespace(read=lambda *_: [next(answers)])


def test_where_an_etag_is_no_md5_two_readings_must_agree(tmp_path):
    download(serving(b"same", b"same"), ENCRYPTED, "a", tmp_path / "a", "s3://b")
    assert (tmp_path / "a").read_bytes() == b"same"
    with pytest.raises(UserError, match="downloaded twice"):
        download(serving(b"this", b"that"), ENCRYPTED, "a", tmp_path / "b", "s3://b")
    assert not (tmp_path / "b").exists()
