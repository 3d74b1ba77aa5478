import pytest

from siamese_edge.edge.core.errors import UserError
from siamese_edge.edge.core.types import Box
from siamese_edge.edge.station.teaching_list import read_teaching_list

CANONICAL_LIST = 'path,label,box,group\nparts/a.png,good,,\nparts/é b.png,Kratzer/划痕,"1,2,30,40",007\n'


@pytest.fixture
def parse_list(tmp_path):
    (tmp_path / "parts").mkdir()
    for name in ("a.png", "é b.png"):
        (tmp_path / "parts" / name).touch()

    def write_and_parse(text, encoding="utf-8"):
        (tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return [
            (item.image.name, item.label, item.box, item.group or None)
            for item in read_teaching_list(tmp_path / "list.csv")
        ]

    return write_and_parse


@pytest.mark.parametrize(
    "text",
    [
        CANONICAL_LIST,
        "\ufeff" + CANONICAL_LIST,
        CANONICAL_LIST.replace("\n", "\r\n"),
        CANONICAL_LIST.replace("\n", "\r"),
        CANONICAL_LIST.replace("parts/", "parts\\"),
        CANONICAL_LIST.replace("good", " Good "),
        CANONICAL_LIST.replace("good", "OK"),
        CANONICAL_LIST.replace("good", "ｇｏｏｄ."),
        CANONICAL_LIST.replace("é", "e\u0301"),
        CANONICAL_LIST.replace("\n", "\n\n,,,\n"),
        CANONICAL_LIST.replace(",", ", "),
        CANONICAL_LIST.replace("path,label", " Path ,LABEL"),
        CANONICAL_LIST.replace("\n", ",,\n"),
        CANONICAL_LIST.replace('"1,2,30,40"', '"(1.0, 2.0, 30.0, 40.0)"'),
        CANONICAL_LIST.replace('"1,2,30,40"', "1 2 30 40"),
        "Parts of week 12, press 3\n\n" + CANONICAL_LIST,
        "sep=;\npath;label;box;group\nparts/a.png;good;;\nparts/é b.png;Kratzer/划痕;1,2,30,40;007",
        "note\tgroup\tlabel\tpath\tbox\nx\t\tgood\tparts/a.png\n\t007\tKratzer/划痕\tparts/é b.png\t1,2,30,40\n",
    ],
)
def test_csv_dialects_parse_identically(parse_list, text):
    assert parse_list(text) == [("a.png", "good", None, None), ("é b.png", "Kratzer/划痕", Box(1, 2, 30, 40), "007")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("parts/a.png,good\n", "line 1: no header"),
        ("path,label\n", "lists no images"),
        ("path,label,label\n", "two columns named 'label'"),
        ("path,label,boxes\nparts/a.png,dent,1 2 3 4\n", "'boxes'.*'box'"),
        ("Title\npath,label\n\nparts/c.png,good\n", "line 4: there is no file 'parts/c.png'"),
        ("path,label\nparts/a.png,\n", "line 2: The label is empty"),
        ("path,label\n,good\n", "line 2: the path is empty"),
        ("path,label\nparts/a.png,Unknown\n", "line 2: The label 'unknown' is reserved"),
        ("path,label,box\nparts/a.png,dent,1,2,3,4\n", "line 2: .*in quotes"),
        ("path,label,box\nparts/a.png,dent,0.1 0.2 0.3 0.4\n", "line 2: The box .* whole numbers"),
        ('path,label\nparts/a.png,"dent\nparts/a.png,good\n', "line 2: .*quote"),
    ],
)
def test_invalid_list_is_refused_with_cause_and_line_number(parse_list, text, message):
    with pytest.raises(UserError, match=message):
        parse_list(text)


def test_list_that_is_not_utf8_is_refused(parse_list):
    with pytest.raises(UserError, match="Save it as CSV UTF-8"):
        parse_list(CANONICAL_LIST, "utf-16")
