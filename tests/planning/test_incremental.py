"""An incremental build equals a clean one, whatever was edited in between."""

import contextlib
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import damage
from edits import EDITS, FILE_EDITS, arrays, bag, edited, episode_files, robots, transformed
from episeal.model.findings import UserError
from episeal.planning import keys, libraries
from episeal.recipe import plugins
from episeal.recipe.dataset import Dataset, Recipe
from episeal.recipe.descriptors import Exporter
from episeal.recipe.exports import ExportEntry
from episeal.recipe.section import Section, all_sections
from episeal.recipe.user_function import FunctionEntry, UserFunction
from episeal.video import proved
from project import CHECKOUT, Project, command, exhaustive, own_sections, snapshot
from raw_files import write_aloha
from recordings import assert_stamps_agree, video_file, write_recording


def outcome(project):
    """The ids of the release and its exports, or None for a refusal."""
    try:
        release = project.build()
    except UserError as error:
        if "episeal confirm" not in str(error):
            return None
        command("confirm", "set", "*")  # an episode with a decision was edited, which only its history shows
        return outcome(project)
    return [release.root.name, *(project.export(form).root.name for form in project.recipe().exports)]


def assert_as_clean(project):
    incremental = outcome(project)
    with project.elsewhere() as clean:
        assert incremental == outcome(clean), project.dataset
    return incremental


def scenes(all_of_them, *in_ci):
    others = exhaustive(*(scene for scene in all_of_them if scene not in in_ci))
    return pytest.mark.parametrize("scene", [*in_ci, *others], ids=lambda scene: scene.__name__)


@scenes(FILE_EDITS, robots)
@settings(max_examples=2, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
def test_after_each_of_a_sequence_of_edits(scene, random):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        project = Project(Path(folder))
        project.dataset |= scene() | ({"review": "review.csv"} if scene is robots else {})
        project.build()
        for _ in range(3):
            before = project.dataset
            if random.random() < 0.35:
                random.choice(FILE_EDITS[scene])()
            else:
                project.dataset = edited(before, *random.choice(EDITS[scene]))
            if assert_as_clean(project) is None:
                project.dataset = before


def content(project):
    """All that a build gives but the copy of its recipe."""
    hashes = {name: pair[0] for name, pair in snapshot(project.release.root).items()}
    return {name: one for name, one in hashes.items() if name not in ("SHA256SUMS", "provenance/recipe.yaml")}


# These change no byte here, and other tests show their effect.
WITHOUT_BYTES = {"name", "exports", "sources/0/archived", "hardware/encoder", "hardware/decoder", "keep_releases"}


@pytest.mark.integration
@scenes(EDITS, transformed, arrays, bag, episode_files)
def test_every_edit_takes_effect_and_can_be_undone(project, scene):
    project.dataset = start = project.dataset | scene()
    first, original = outcome(project), content(project)
    for path, value in EDITS[scene]:
        project.dataset = edited(start, path, value)
        is_refused = assert_as_clean(project) is None
        assert is_refused or path in WITHOUT_BYTES or content(project) != original, path
        project.dataset = start
        assert outcome(project) == first, path


def keys_on_the_way(value, path):
    """Each key on that path and below it, with the section that declares it."""
    if isinstance(value, ExportEntry):
        value = plugins.needed(Exporter, value.format).settings.model_validate(value.given)
    if isinstance(value, Section):
        for name, field in type(value).model_fields.items():
            key = field.alias or name
            if key == path[0] if path else name in value.model_fields_set:
                yield from (
                    (base, key) for base in type(value).__mro__ if base in all_sections() and key in base.key_names()
                )
                yield from keys_on_the_way(getattr(value, name), path[1:])
    elif isinstance(value, UserFunction) and value.reads:
        yield from ((FunctionEntry, key) for key in FunctionEntry.key_names())
    elif isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if not path or str(key) == path[0]:
                yield from keys_on_the_way(part, path[1:])


def test_every_key_of_a_recipe_has_an_edit(tmp_path):
    covered = set()
    for scene, edits in EDITS.items():
        (folder := tmp_path / scene.__name__).mkdir()
        with contextlib.chdir(folder):
            start = {"name": "set"} | scene()
            for path, value in edits:
                covered |= set(keys_on_the_way(Dataset.model_validate(edited(start, path, value)), path.split("/")))
    inherited = {(section, key) for section in all_sections() for base, key in covered if issubclass(section, base)}
    wanted = {(section, key) for section in own_sections() if section is not Recipe for key in section.key_names()}
    assert wanted - inherited == set(), "add an edit for each to tests/edits.py"
    assert Recipe.key_names() == ["datasets", "hardware"]


@pytest.mark.integration
@pytest.mark.parametrize("path", ["sources/0/fps", "sources/0/drop_features", "sources/0/features", "resize"])
def test_a_key_at_two_levels_or_in_another_order(project, path):
    project.dataset |= arrays()
    first = outcome(project)
    project.dataset = edited(project.dataset, path, dict(EDITS[arrays])[path])
    assert assert_as_clean(project) not in (None, first)


@pytest.mark.integration
@pytest.mark.parametrize("stage", keys.VERSIONS)
def test_raising_a_version_redoes_its_stage_and_no_earlier_one(project, monkeypatch, stage):
    write_aloha("raw/a.hdf5", size=(32, 32))
    project.build(sources=[{"path": "raw/*", "fps": 10, "task": "fold"}], exports=["tsfile"])
    monkeypatch.setitem(keys.VERSIONS, stage, 99)
    clips, encode = [], proved.encode
    monkeypatch.setattr(proved, "encode", lambda *given, **named: clips.append(encode(*given, **named)))

    project.build()

    assert len(clips) == (2 if stage == "clip" else 0)
    assert ("changed  a" in project.said) == (stage not in ("release", "export"))
    assert ("set: sealed" in project.said) == (stage != "export")
    assert ("exported tsfile" in project.said) == (stage == "export")


@pytest.mark.integration
def test_conda_jobs_have_the_versions_of_their_environment(tmp_path):
    text = (CHECKOUT / "envs/records.yaml").read_text().replace("numpy=2.4.6", "numpy=1.26.4")
    (tmp_path / "records.yaml").write_text(text)
    planned = libraries.versions(["av", "deflate", "numpy"], tmp_path / "records.yaml")
    assert planned.keys() == {"av", "ffmpeg", "svt-av1", "deflate", "numpy"}
    assert planned["numpy"] == "1.26.4"
    with pytest.raises(UserError, match=r"the run was planned for 1\.26\.4"):
        libraries.require_versions(planned)


@pytest.mark.integration
def test_an_edited_record_is_found_and_converted_again(project):
    write_recording("raw/a")
    release = project.build().root
    with damage.editing_json(project.results / "records/a.json") as record:
        record["payload"]["layout"]["fps"] += 1

    for target in ("audit", "manifest"):
        with pytest.raises(UserError, match="its record file is missing, unreadable or edited"):
            project.chore(target)
    assert project.build().root == release
    assert len(assert_stamps_agree(project.build(repo_id="lab/set").root)) == 4


@pytest.mark.integration
@pytest.mark.parametrize("pointer", ["release.json", "exports/tsfile.json"])
def test_an_outdated_pointer_is_written_again(project, pointer):
    write_recording("raw/a", cameras=())
    project.build(exports=["tsfile"])
    old = (project.results / pointer).read_text()
    project.build(repo_id="lab/set")
    new = json.loads((project.results / pointer).read_text())
    (project.results / pointer).write_text(old)
    project.build()
    assert json.loads((project.results / pointer).read_text()) == new


@pytest.mark.integration
def test_a_dry_run_writes_nothing_of_ours_and_keeps_what_audit_found(project):
    write_recording("raw/a")
    damage.flip_bit(video_file(project.build().root))
    with pytest.raises(UserError, match="audit failed"):
        project.chore("audit")
    Path("raw/a/meta/info.json").touch()
    before = [snapshot(Path(".snakemake/episeal")), snapshot(Path("results"))]
    assert "damaged  a" in project.run("-n")
    assert [snapshot(Path(".snakemake/episeal")), snapshot(Path("results"))] == before
