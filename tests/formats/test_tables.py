"""A table gives the same values however it was saved, or says why it cannot."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from episeal.formats.folders.data_files import open_data_file
from episeal.model.findings import BadInputError

VALUES = [[0.5, -1.25, 3], [1.5, 2, 4]]
SAVED = {
    "clean": "a,b,c\n0.5,-1.25,3\n1.5,2,4\n",
    "semicolons": "a;b;c\r\n0,5;-1,25;3\r\n1,5;2;4\r\n",
    "tabs": "a\tb\tc\n0.5\t-1.25\t3\n1.5\t2\t4",
    "quoted commas": 'a,b,c\n"0,5","-1,25",3\n"1,5",2,4\n',
    "byte order mark": "\ufeffa,b,c\n0.5,-1.25,3\n1.5,2,4\n",
    "title": "Run 7, left arm\n\na,b,c\n0.5,-1.25,3\n1.5,2,4\n",
    "padded title": "Run 7;;\n;;\na;b;c\n0,5;-1,25;3\n1,5;2;4\n",
    "empty ends": "a,b,c,\n0.5,-1.25,3,\n1.5,2,4,\n,,,\n\n",
    "typeset minus": "a,b,c\n+0.5,\N{MINUS SIGN}1.25,3\n1.5,2.,+4\n",
    "spaces": "a, b, c\n0.5, -1.25, 3\n1.5, 2, 4\n",
    "pandas": ",a,b,c\n0,0.5,-1.25,3\n1,1.5,2,4\n",
    "savetxt": "# a b c\n5e-01 -1.25e+00 3e+00\n1.5e+00 2e+00 4e+00\n",
    "numbered": "0,1,2\n0.5,-1.25,3\n1.5,2,4\n",
    "numbered by pandas": ",0,1,2\n0,0.5,-1.25,3\n1,1.5,2,4\n",
    "no headings": "0.5,-1.25,3\n1.5,2,4\n",
    "title and no headings": "Run 7\n0,5;-1,25;3\n1,5;2;4\n",
}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    table = open_data_file(tmp_path, "a.csv")
    columns = [table.array(field).read().tolist() for field in table.fields]
    return table.fields, [list(row) for row in zip(*columns, strict=True)]


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_form_gives_the_same_values(tmp_path, form, encoding):
    names = ["0", "1", "2"] if "numbered" in form or "no headings" in form else ["a", "b", "c"]
    text = SAVED[form] if encoding == "utf-8" else SAVED[form].removeprefix("\ufeff")
    assert read(tmp_path, text, encoding) == (names, VALUES)


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("0,1\n0.5,1\n1,1\n", "may number the columns or may be the first row"),
        ("a;b\n1,234;2\n1,235;3\n", "line 2 has `1,234` in the column `a`, where a mark may be decimal"),
        ("a;b\n0,5;1.5\n1;2\n", "`1.5` in the column `b`"),
        ("a,b\n0.5,1\n0.6,\n0.7,3\n", "line 3 has an empty cell in the column `b`"),
        ("a,b\n0.5,#N/A\n0.6,2\n0.7,3\n", "line 2 has `#N/A` in the column `b`"),
        ("a,b\n0.5,\n0.6,\n", "line 2 has an empty cell in the column `b`"),
        ("0.5,#N/A\n0.6,2\n0.7,3\n", "line 1"),
        ("a,b\ns,rad\n0.6,2\n0.7,3\n", "line 2 may be headings, units or a damaged row"),
        ("a,b\n0.5,1\n0,6,2\n0.7,3\n", "line 3 has 3 cells"),
        ("a\n0,5\n1,5\n", "one with a decimal comma"),
        ("a,a\n0.5,1\n0.6,2\n", "two columns are called `a`"),
    ],
)
def test_an_ambiguous_or_damaged_table_names_the_cause(tmp_path, text, told):
    with pytest.raises(BadInputError, match=told):
        read(tmp_path, text)


def test_a_damaged_first_row_spoils_only_its_column(tmp_path):
    (tmp_path / "a.csv").write_text("stamp,a,b\n1714373556409885123,0.5,n/a\n1714373556409885124,0.6,2\n3,0.7,3\n")
    table = open_data_file(tmp_path, "a.csv")
    assert table.array("a").read().tolist() == [0.5, 0.6, 0.7]
    assert table.array("stamp").read().tolist() == [1714373556409885123, 1714373556409885124, 3]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize("text", ['[\n{"q": [0.5, 1]},\n{"q": [2, 3]}]', '{"q": ["0.5", "1"]}\r\n{"q": ["2", "3"]}\n'])
def test_json_gives_the_same_values_in_lines_and_in_quotes(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert open_data_file(tmp_path, name).array("q").read().tolist() == [[0.5, 1], [2, 3]]


@given(st.text('01.,; \t\n"a-e', max_size=40))
def test_any_text_is_read_or_refused(tmp_path, text):
    try:
        names, rows = read(tmp_path, text)
    except BadInputError as bad:
        assert bad.file == "a.csv"  # noqa: PT017
    else:
        assert all(len(row) == len(names) for row in rows)
