"""A manifest is written and read as a stream, in the format that it always had."""

import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from episeal.storage import files, long_json

TEXT = st.text(' \n{}[]",:a', max_size=12)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=6
)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(TEXT, VALUES), max_size=4), VALUES)
def test_it_has_the_bytes_of_a_whole_file_and_gives_each_item_back(items, other):
    with tempfile.TemporaryDirectory() as folder:
        whole, streamed = Path(folder, "whole"), Path(folder, "streamed")
        files.write_json(whole, {"before": {"items": other}, "items": items, "after": other})
        long_json.write(streamed, {"before": {"items": other}, "items": iter(items), "after": other})
        assert streamed.read_bytes() == whole.read_bytes()

        file = long_json.LongJson(streamed, ["items"])
        assert json.loads(file.rest) == {"before": {"items": other}, "items": [], "after": other}
        assert list(file.items("items", json.loads)) == items
