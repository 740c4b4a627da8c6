import time
from pathlib import Path

import pytest

from episeal.checks.hub_licence import HUB_LICENCES, check_hub_licence
from episeal.model.findings import Findings
from episeal.release.source_card import READ_BYTES, UNREADABLE, licence_in
from field_files import FIELD, write_field
from project import lines_of
from recordings import write_recording

pytestmark = pytest.mark.integration

BOTH = "mit, cc-by-nc-4.0"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
CARDS = {
    "flow list": ("license: [mit, 'cc-by-nc-4.0']", BOTH),
    "block list": ("license:\n- mit\n# and\n- cc-by-nc-4.0\ntags: [x]", BOTH),
    "quoted": ('"license": "CC BY-NC 4.0" # ours', "CC BY-NC 4.0"),
    "repeated key": ("license: mit\nlicense: cc-by-nc-4.0", BOTH),
    "alias": ("terms: &terms [mit, cc-by-nc-4.0]\nlicense: *terms", BOTH),
    "other": ("license_name: lab-nc\nlicense: [mit, other]", "mit, other (lab-nc)"),
    "name alone": ("license_name: lab-nc", "lab-nc"),
    "broken elsewhere": ("title: a: b\nlicense:\n  - mit\n\n  - cc-by-nc-4.0\ntags: [", BOTH),
    "long": ("files:\n" + "- name\n" * 100_000 + "license: [mit, cc-by-nc-4.0]", BOTH),
    "bomb elsewhere": (BOMB + MERGE_BOMB + "license: mit", "mit"),
    "no key": ("tags: [x]", None),
    "empty": ("license:", None),
    "nested key": ("gated:\n  license: checkbox", None),
    "unclosed": ("license: [mit, cc-by-nc-4.0", UNREADABLE),
    "no space": ("license:mit", UNREADABLE),
    "mapping": ("license: {data: cc-by-nc-4.0}", UNREADABLE),
    "merged": ("<<: {license: cc-by-nc-4.0}", UNREADABLE),
    "bomb": (BOMB + "license: *a30", UNREADABLE),
    "loop": ("license: &self [*self]", UNREADABLE),
    "deep": ("license: " + "[" * 20_000, UNREADABLE),
    "surrogate": ('license: "\\ud800"', UNREADABLE),
    "huge": ("\n" * READ_BYTES + "license: mit", UNREADABLE),
}


@pytest.mark.parametrize(("front", "expected"), CARDS.values(), ids=CARDS)
def test_a_cards_terms_are_read_or_called_unreadable(tmp_path, front, expected):
    (card := tmp_path / "README.md").write_text(f"---\n{front}\n---\nlicense: of the text\n")
    started = time.process_time()
    assert licence_in(card) == expected
    assert time.process_time() - started < 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_card_from_windows_is_read(tmp_path, encoding):
    (card := tmp_path / "README.md").write_text("---\nlicense:\n- mit\n- cc-by-nc-4.0\n---\n", encoding, newline="\r\n")
    assert licence_in(card) == BOTH


def test_all_terms_reach_the_release_and_an_unreadable_card_goes_along(project):
    for source, (name, case) in enumerate({"a": "block list", "b": "unclosed"}.items()):
        write_recording(f"raw/{name}", source=source, cameras=())
        Path(f"raw/{name}/README.md").write_text(f"---\n{CARDS[case][0]}\n---\n")

    release = project.build()

    assert [source["license"] for source in release.manifest["sources"]] == [BOTH, UNREADABLE]
    assert f"| {BOTH} |" in (release.root / "README.md").read_text()
    assert "cc-by-nc-4.0" in (release.root / "provenance/licenses/b/README.md").read_text()
    assert "The licence in the card of b cannot be read" in project.said
    project.build(sources=[{"path": "raw/*", "license": BOTH}])
    assert "cannot be read" not in project.said


def suggested(licence):
    check_hub_licence(licence, None, findings := Findings())
    (finding,) = findings
    return lines_of(finding.remedy)


@pytest.mark.parametrize(
    ("licence", "expected"),
    [("CC BY 4.0", "cc-by-4.0"), ("Apache  2.0", "apache-2.0"), ("CC BY-NC 3.0", "cc-by-nc-3.0")],
)
def test_an_id_with_spaces_is_spelled_out(licence, expected):
    assert suggested(licence) == {"license": expected}


def test_each_id_in_capitals_leads_back_to_itself():
    assert [suggested(one.upper())["license"] for one in HUB_LICENCES] == HUB_LICENCES


@pytest.mark.parametrize(
    "licence", ["CC BY-NC", "MIT-NC", "cc-by-nc-2.5", "Apache 2.0 (research only)", "MIT 非商用", BOTH]
)
def test_a_suggestion_drops_no_term(licence):
    assert suggested(licence) == {"license": "other", "description": f"Licence terms: {licence}"}


@pytest.mark.parametrize(
    ("kind", "licence", "in_card"),
    [("lerobot", "CC BY-NC 4.0", "license: cc-by-nc-4.0"), ("fields", "MIT, non-commercial", "MIT, non-commercial")],
)
def test_the_suggested_lines_end_the_warning(project, kind, licence, in_card):
    if kind == "fields":
        write_field("raw/a.tar")
        project.dataset |= {"kind": kind, "field": FIELD}
    else:
        write_recording("raw/a", cameras=())
    warnings = project.build(license=licence, description='Our "cubes".').findings("warning")
    (remedy,) = [warning["remedy"] for warning in warnings if warning["code"] == "hub.license"]

    release = project.build(**lines_of(remedy))

    assert "hub.license" not in release.codes("warning")
    assert in_card in (release.root / "README.md").read_text()
    assert 'Our "cubes".' in (release.root / "README.md").read_text()
