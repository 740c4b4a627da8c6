"""Daily use: what is stale, and the record, manifest, audit and prune targets."""

import json
import os
import shutil
from pathlib import Path

import pytest

import damage
from episeal.model.findings import UserError
from episeal.steps import convert
from project import faults, snapshot
from recordings import DATA, video_file, write_recording

pytestmark = pytest.mark.integration


@pytest.fixture
def built(project):
    write_recording("raw/a")
    write_recording("raw/b", source=2)
    project.build()
    return project


def is_up_to_date(project):
    status = project.plan()[1]
    return not status.stale and not status.release


def test_a_touched_source_is_not_stale_and_an_edit_under_the_same_time_is(built):
    os.utime(Path("raw/a", DATA))
    assert is_up_to_date(built)
    damage.flip_bit(Path("raw/b", DATA), keep_time=True)
    assert built.stale() == {"b": "changed"}


def test_only_settings_that_records_use_convert_them_again(built):
    assert built.stale(on_error="skip", repo_id="lab/set") == {}
    assert built.plan()[1].release == ["the recipe has changed"]
    plan, status = built.plan(max_drift=0.5)[:2]
    assert str(status.stale[0]) == "changed  a: max_drift was not set, and is 0.5"
    assert status.explained(plan, is_brief=True).endswith("\n  changed  a, b: max_drift was not set, and is 0.5")


@pytest.mark.parametrize("sources", [["raw/*"], ["raw/a", "raw/b"]])
@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_vanished_source_stops_the_build_until_it_is_excluded(built, sources, leaves_mount_point):
    shutil.rmtree("raw/b")
    if leaves_mount_point:
        Path("raw/b").mkdir()
    for attempt in (lambda: built.build(sources=sources, on_error="skip"), lambda: built.chore("prune")):
        with pytest.raises(UserError, match=r"vanished:\n  b: raw/b"):
            attempt()
    assert built.build(exclude=["b"]).info["total_episodes"] == 4


def test_a_source_that_left_the_recipe_may_vanish(built):
    shutil.rmtree("raw/b")
    assert built.build(sources=["raw/a"]).info["total_episodes"] == 4
    assert "0 episodes added, 4 removed" in built.said


def test_a_recording_that_never_shipped_may_be_deleted(built):
    damage.one_nan(write_recording("raw/c", source=3))
    with pytest.raises(UserError):
        built.build()
    shutil.rmtree("raw/c")
    built.build()
    assert "is sealed" in (built.results / "report.html").read_text()
    assert is_up_to_date(built)


def test_audit_finds_silent_damage_and_the_next_build_repairs_it(built):
    release = built.release.root
    assert "every byte is as recorded" in built.chore("audit")
    damage.flip_bit(video_file(release, number=2))
    assert is_up_to_date(built)

    with pytest.raises(UserError, match=r"episeal run results/set/records/b.json --force --cores 1"):
        built.chore("audit")

    assert built.stale() == {"b": "damaged"}
    assert built.build().root == release
    assert is_up_to_date(built)
    assert "every byte is as recorded" in built.chore("audit")


@pytest.mark.parametrize("name", [DATA, "SHA256SUMS", "provenance/manifest.json"])
def test_manifest_restores_what_no_record_wrote(built, name):
    release = built.release.root
    damage.flip_bit(release / name)
    with pytest.raises(UserError, match="episeal run manifest"):
        built.chore("audit")
    records = snapshot(built.results / "records")

    built.chore("manifest")

    assert (built.release.root, faults(release)) == (release, set())
    assert snapshot(built.results / "records") == records
    assert is_up_to_date(built)


@pytest.mark.parametrize("keep_time", [True, False])
def test_manifest_never_blesses_a_damaged_file(built, keep_time):
    release = built.release.root
    sums = (release / "SHA256SUMS").read_text()
    damage.flip_bit(video_file(release), keep_time=keep_time)
    if keep_time:
        built.chore("manifest")
    else:
        with pytest.raises(UserError, match="damaged  a"):
            built.chore("manifest")
    assert (built.release.root / "SHA256SUMS").read_text() == sums
    assert "seal.changed" in faults(release)


def test_manifest_converts_nothing(built):
    release = built.release.root
    write_recording("raw/c", source=3)
    assert "a build is still needed for c" in built.chore("manifest")
    assert (built.release.root, built.stale()) == (release, {"c": "new"})


def test_one_record_mends_every_release_that_shares_its_file(built):
    older = built.release.root
    newer = built.build(repo_id="lab/set").root
    damage.flip_bit(video_file(newer))
    assert "repaired 2 of the releases' files" in built.chore("record", record_id="a")
    assert faults(older) == faults(newer) == set()
    assert is_up_to_date(built)


def test_one_record_with_other_bytes_asks_for_a_build(built):
    sealed = snapshot(built.release.root)
    shutil.rmtree("raw/a")
    write_recording("raw/a", source=5)
    assert "Run a build" in built.chore("record", record_id="a")
    assert snapshot(built.release.root) == sealed
    assert (built.stale(), is_up_to_date(built)) == ({}, False)


def test_a_stray_file_is_moved_out_of_the_release_and_kept(built):
    release = built.release.root
    (release / "meta/relative_stats.json").write_text("hours of work")
    assert not is_up_to_date(built)
    assert built.build().root == release
    assert (built.results / f"strays/{release.name}/meta/relative_stats.json").read_text() == "hours of work"


@pytest.mark.parametrize("name", ["records/a.json", "release", "release.json", "report.html", "work/state.json"])
def test_a_deleted_result_comes_back(built, name):
    release = built.release.root
    (built.results / name).unlink()
    assert not is_up_to_date(built)
    assert built.build().root == release
    assert (built.results / name).exists()


def test_prune_keeps_exactly_what_the_newest_release_needs(built):
    release = built.build(exclude=["b"]).root
    assert "removed 1 older release" in built.chore("prune")
    assert list((built.results / "releases").iterdir()) == [release]
    assert list(snapshot(built.results / "records")) == ["a.json"]
    stored = {Path(name).name for name in snapshot(built.results / "work/store")}
    entries = [json.loads(path.read_text()) for path in built.results.glob("work/cache/*")]
    assert len(entries) == 7  # the part, the data file, its stretch of the manifest, and four of the video
    owners = built.record("a"), *entries
    assert stored == {file["sha256"] for owner in owners for file in owner["files"].values()}
    assert is_up_to_date(built)
    assert faults(release) == set()


def test_records_that_were_converted_before_a_stop_are_not_converted_again(project, monkeypatch):
    def stop(_plan):
        raise KeyboardInterrupt

    write_recording("raw/a")
    with pytest.raises(KeyboardInterrupt):
        project.build(before={"check_video": stop})
    monkeypatch.delattr(convert, "convert_record")
    assert project.build().info["total_episodes"] == 4
    assert snapshot(project.results / "work/runs") == {}


@pytest.mark.parametrize("lose", [lambda: shutil.rmtree("raw/b/videos"), lambda: shutil.rmtree("raw/b/meta")])
def test_a_half_mounted_source_does_not_shrink_a_release_even_with_skip(built, lose):
    lose()
    with pytest.raises(UserError, match="b, with 4 episodes: raw/b has lost files"):
        built.build(on_error="skip")
    assert built.build(exclude=["b"]).info["total_episodes"] == 4


def test_after_an_audit_a_build_mends_older_releases_too(built):
    older = built.release.root
    built.build(repo_id="lab/set")
    video_file(older).unlink()
    (older / "data/chunk-000/._file-000.parquet").write_text("")
    with pytest.raises(UserError, match="not part of the release"):
        built.chore("audit")
    assert not is_up_to_date(built)
    built.build()
    assert (faults(older), is_up_to_date(built)) == (set(), True)
