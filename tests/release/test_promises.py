"""Each of the six promises, with a test that fails without it."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import damage
from episeal.convert import clips, part
from episeal.model.findings import UserError
from episeal.steps import convert as convert_step
from project import Project, faults, snapshot
from recordings import DATA, EPISODES, TOP, assert_stamps_agree, video_file, write_recording, write_tasks


def nudge_one_value(root):
    with damage.editing_rows(root / DATA) as rows:
        rows[5]["action"][0] += 1e-6


def swap_task_texts(root):
    write_tasks(root / "meta/tasks.parquet", ["open the drawer", "pick the cube"])
    with damage.editing_rows(root / EPISODES) as entries:
        for entry in entries:
            entry["tasks"] = ["open the drawer" if entry["tasks"] == ["pick the cube"] else "pick the cube"]


def link_another_video(root):
    video_file(root).unlink()
    shutil.copy(video_file(root, number=1), video_file(root))


@pytest.mark.parametrize(
    ("harm", "expected"),
    [
        (nudge_one_value, "no longer matches its checksum"),
        (swap_task_texts, "the tasks do not match source episode a#0"),
        (damage.swap_windows, f"the frames of `{TOP}` do not match source episode a#0"),
        (link_another_video, "differs from its original"),
        (damage.statistics_of_half, "stats.wrong"),
        (damage.gap_in_index, "no longer matches its checksum"),
    ],
)
def test_proved_a_wrong_write_is_never_sealed(project, harm, expected):
    write_recording("raw/a")
    with pytest.raises(UserError, match=expected):
        project.build(before={"write_manifests": lambda plan: harm(plan.folder / "release")})
    assert not (project.results / "releases").exists()


def test_proved_rows_that_were_stored_out_of_order_are_caught(project, monkeypatch):
    write_recording("raw/a")
    rows = part._rows
    monkeypatch.setattr(
        part, "_rows", lambda sound, *others: rows(sound, *others).take([1, 0, *range(2, sound.episode.frames)])
    )
    with pytest.raises(UserError, match=r"proof\.rows"):
        project.build()


def test_proved_a_copy_of_a_video_is_read_back(project):
    def spoil_the_copy(plan):
        damage.flip_bit(plan.results.stored(hashlib.sha256(video_file(root).read_bytes()).hexdigest()))

    root = write_recording("raw/a")
    with pytest.raises(UserError, match="differs from the original"):
        project.build(before={"check_video": spoil_the_copy})
    assert len(assert_stamps_agree(project.build().root)) == 4


def test_proved_a_window_that_moved_in_the_record_is_caught(project, monkeypatch):
    write_recording("raw/a")
    passed = clips._passed
    monkeypatch.setattr(clips, "_passed", lambda *given: passed(*given).model_copy(update={"start": 0}))
    with pytest.raises(UserError, match="changed when they were copied"):
        project.build()


def test_accounted_for_every_episode_and_file(project):
    good, bad = write_recording("raw/good"), write_recording("raw/bad", source=2)
    write_recording("raw/rig-test", source=3)
    damage.lfs_pointer(write_recording("raw/clone", source=4) / "meta/info.json")
    damage.one_nan(bad)
    damage.set_info(good, total_frames=1, operator="night shift")
    (good / "notes.txt").write_text("calibrated")
    (good / ".DS_Store").write_text("")

    release = project.build(
        on_error="skip", exclude=["*-test"], sources=[{"path": "raw/*", "repo_id": "lab/raw", "revision": "abc"}]
    )

    outcomes = {
        row["episode_id"] or row["record"]: (row["status"], row["reason"].partition(":")[0]) for row in release.sheet
    }
    assert outcomes == {
        **{f"good#{n}": ("included", "") for n in range(4)},
        **{f"bad#{n}": ("included", "") for n in (0, 2, 3)},
        "bad#1": ("skipped", "rows.value"),
        "clone": ("skipped", "file.lfs_pointer"),
        "rig-test": ("excluded", "the recipe leaves it out"),
    }
    assert [f["message"] for f in release.findings("repair") if f["record"] == "good"] == [
        "total_frames is 1, but the data has 47"
    ]
    assert (project.record("good")["not_carried"], project.record("good")["ignored"]) == (["notes.txt"], [".DS_Store"])
    source = next(source for source in release.manifest["sources"] if source["id"] == "good")
    assert (source["repo_id"], source["revision"]) == ("lab/raw", "abc")
    assert (
        source["origin"].items()
        >= {
            "codebase_version": "v3.0",
            "data_file_count": 2,
            "video_file_count": 2,
            "unknown_info_keys": {},
        }.items()
    )
    assert source["not_published"] == {"files": 1, "attributes": 1}
    assert release.validation["excluded_datasets"] == ["rig-test"]


def test_sealed_releases_never_change_and_share_nothing_with_sources(project):
    write_recording("raw/a")
    sources = snapshot(Path("raw"))
    first = project.build().root
    sealed = snapshot(first)
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=first, check=True)
    assert first.name == hashlib.sha256((first / "SHA256SUMS").read_bytes()).hexdigest()[:12]
    assert snapshot(Path("raw")) == sources
    assert all(path.stat().st_nlink == 1 for path in Path("raw").rglob("*.mp4"))
    assert not any(path.is_symlink() for path in first.rglob("*"))

    shutil.rmtree("raw/a")
    damage.one_nan(write_recording("raw/a", source=2))
    with pytest.raises(UserError, match="is unchanged"):
        project.build()
    assert project.release.root == first
    assert project.build(on_error="skip").root != first
    assert snapshot(first) == sealed
    assert not (project.results / "release").readlink().is_absolute()


def test_reproducible_whatever_the_folder_cores_and_history(project, tmp_path_factory, monkeypatch):
    write_recording("raw/c", source=9)
    project.build()
    shutil.rmtree("raw/c")
    for source, name in enumerate("cab"):
        write_recording(f"raw/{name}", source=source, gop=10)
        damage.one_nan(Path("raw", name))
        with_history = project.build(on_error="skip").root

    elsewhere = Project(tmp_path_factory.mktemp("ünï code"))
    copies = shutil.copytree("raw", elsewhere.root / "moved", copy_function=shutil.copyfile)
    (copies / "a/.DS_Store").write_text("")
    monkeypatch.chdir(elsewhere.root)
    monkeypatch.setattr(os, "link", lambda *_: (_ for _ in ()).throw(OSError(18, "no links here")))
    clean = elsewhere.build(cores=8, on_error="skip", sources=[f"{copies}/*"]).root

    assert (clean / "SHA256SUMS").read_text() == (with_history / "SHA256SUMS").read_text()


def test_a_date_comes_only_from_the_recipe_or_the_environment(project, monkeypatch):
    write_recording("raw/a", cameras=())
    assert project.build().manifest["date"] is None
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert project.build().manifest["date"] == "1970-01-02T00:00:00+00:00"
    assert project.build(date="2026-03-04").manifest["date"] == "2026-03-04"


def test_incremental_new_work_costs_what_is_new(project, monkeypatch):
    write_recording("raw/a")
    first = project.build().root
    converted, convert_record = [], convert_step.convert_record
    monkeypatch.setattr(
        convert_step,
        "convert_record",
        lambda plan, entry, *rest: converted.append(entry.id) or convert_record(plan, entry, *rest),
    )
    write_recording("raw/b", source=2)

    second = project.build(repo_id="lab/set").root

    assert converted == ["b"]
    assert video_file(second).samefile(video_file(first))
    assert "4 episodes added, 0 removed" in project.said


def test_repair_what_follows_from_the_data_and_never_guess(project):
    root = write_recording("raw/a")
    damage.set_cell(root / EPISODES, 1, "data/file_index", 1)
    release = project.build()
    assert release.codes("repair") == {"episodes.pointer"}
    assert len(assert_stamps_agree(release.root)) == 4

    damage.wrong_task(root)
    with pytest.raises(UserError, match=r"a, episode 0, data/chunk-000/file-000.parquet: rows have(.|\n)*on_error"):
        project.build()
    assert faults(release.root) == set()


def test_a_source_that_changes_while_it_is_read_is_not_recorded(project, monkeypatch):
    root = write_recording("raw/a")
    carry = part.carry_videos
    monkeypatch.setattr(part, "carry_videos", lambda *given, **named: (nudge_one_value(root), carry(*given, **named)))
    with pytest.raises(UserError, match="changed while it was read"):
        project.build()
    assert not (project.results / "records").exists()
