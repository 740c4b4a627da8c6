from field_files import FIELD, write_field
from recordings import write_recording

REQUIRED = "@context @type conformsTo name description license url creator datePublished distribution"


def test_required_properties_are_filled_or_named(project):
    write_field("raw/a.tar")

    release = project.build(kind="fields", field=FIELD)

    described, missing = release.json("croissant.json"), release.validation["croissant_missing"]
    assert described["description"] == "set: 1 pack, 4 time steps, sealed by episeal."
    assert missing == [name for name in REQUIRED.split() if name not in described]
    assert "To complete croissant.json, set `license`, `repo_id`, `authors`, `date` in the dataset." in project.said
    assert release.codes("warning") == set()

    assert project.build(license="mit", authors="The lab", date="2026-01-02").validation["croissant_missing"] == ["url"]
    assert "set `repo_id` in the dataset" in project.said

    release = project.build(repo_id="lab/set", description="Radio.")
    assert release.json("croissant.json").keys() >= set(REQUIRED.split())
    assert release.json("croissant.json")["description"] == "Radio."
    assert release.validation["croissant_missing"] == []
    assert "croissant" not in project.said


def test_an_export_has_a_description_too(project):
    write_recording("raw/a", cameras=())
    project.build(exports="lerobot-v2.1")
    assert "4 episodes" in project.export("lerobot-v2.1").json("croissant.json")["description"]
