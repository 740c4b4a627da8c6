"""Video is read as seldom as its checks allow, and an edit that leaves its frames alone opens none of it."""

import hashlib
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import pytest

import damage
import project as project_module
from episeal.checks.pictures import Pictures
from episeal.convert import known_videos, part
from episeal.model.findings import UserError
from episeal.video.packets import Packets
from episeal.video.scans import Scan
from project import Project
from recordings import TOP, WRIST, assert_stamps_agree, video_file, write_recording

pytestmark = pytest.mark.integration

FORMULA = {"derive": {"twice": "action * 2"}}
SMALL = {"resize": {"*": [32, 32]}, "encoding": {"codec": "h264", "preset": "ultrafast"}}
_listeners = []


def _on_event(event, arguments):
    if event == "open" and _listeners and isinstance(arguments[0], str | Path) and arguments[1]:
        _listeners[-1](arguments[0])


sys.addaudithook(_on_event)  # it sees every way in which Python opens a file, and cannot be removed


def _is_video(path):
    with Path(path).open("rb") as file:
        return file.read(8)[4:] == b"ftyp"


@pytest.fixture
def work(monkeypatch):
    """What the steps do: the videos that each opens, the packets that are hashed, and the cameras that are decoded."""
    done = SimpleNamespace(opened=[], hashed=[], decoded=[])
    run_task, open_av, hashed, sample = project_module.run_task, av.open, Packets._hashed, Pictures.sample

    def watched(task):
        paths = []
        _listeners.append(paths.append)
        try:
            with monkeypatch.context() as patch:
                patch.setattr(
                    av, "open", lambda path, *more, **named: paths.append(path) or open_av(path, *more, **named)
                )
                patch.setattr(Packets, "_hashed", lambda own, *how: done.hashed.append(how[0]) or hashed(own, *how))
                patch.setattr(
                    Pictures, "sample", lambda own, full: done.decoded.append(own.camera) or sample(own, full=full)
                )
                run_task(task)
        finally:
            _listeners.pop()
        done.opened += [(task.step, str(path)) for path in paths if Path(path).is_file() and _is_video(path)]

    def clear():
        done.opened, done.hashed, done.decoded = [], [], []

    done.clear = clear
    monkeypatch.setattr(project_module, "run_task", watched)
    return done


def cache_entries(project):
    return {path.name for path in project.results.glob("work/cache/**/*.json")}


def test_a_copied_video_is_hashed_as_a_source_as_packets_and_as_a_copy(project, work, monkeypatch):
    video = video_file(write_recording("raw/a", per_file=4)).read_bytes()
    file_digest, hashed = hashlib.file_digest, []

    def counted(file, name):
        if Path(file.name).read_bytes() == video:
            hashed.append(Path(file.name).parts[0])
        return file_digest(file, name)

    monkeypatch.setattr(hashlib, "file_digest", counted)
    project.build(before={"gate": lambda _plan: monkeypatch.setattr(hashlib, "file_digest", file_digest)})

    assert hashed == ["results"], "the source is hashed while it is copied"
    assert len(work.hashed) == 4
    source = project.record("a")["source_files"][video_file("").as_posix()]
    assert source["sha256"] == hashlib.sha256(video).hexdigest()


@pytest.mark.parametrize(
    ("version", "keys"), [("v3.0", {}), ("v2.1", {}), ("v3.0", {"trim": {"start": 0.2}}), ("v3.0", SMALL)]
)
def test_an_edit_of_a_formula_task_or_label_opens_no_video(project, work, version, keys):
    write_recording("raw/a", version=version, cameras=(TOP, WRIST), gop=2)
    project.build(**keys)
    assert {"convert", "check_video"} <= {step for step, _ in work.opened}
    project.chore("prune")
    Path("r.csv").write_text("episode_id,new_task\na#1,wave\n")
    work.clear()

    for edit in (FORMULA, {"sources": [{"path": "raw/a", "task": "tidy up"}]}, {"review": "r.csv"}):
        release = project.build(**edit)
        assert work.opened == []

    assert release.root.name == project.clean_release()


def test_a_long_file_has_an_entry_of_its_own(project, work, monkeypatch):
    monkeypatch.setattr(known_videos, "MOST_PACKETS_IN_A_PART", 10)
    write_recording("raw/a")
    project.build()
    project.chore("prune")
    work.clear()
    release = project.build(**FORMULA)
    assert work.opened == []
    assert release.root.name == project.clean_release()


def test_a_mended_mistake_opens_no_video(project, work):
    write_recording("raw/a")
    project.build()
    with pytest.raises(UserError, match="actoin"):
        project.build(derive={"twice": "actoin * 2"})
    work.clear()
    project.build(**FORMULA)
    assert work.opened == []


def test_a_second_dataset_hashes_no_packet_and_decodes_nothing(project, work):
    write_recording("raw/a")
    project.build()
    work.clear()
    other = Project(project.root, "other")
    assert len(assert_stamps_agree(other.build(**FORMULA).root)) == 4
    assert work.hashed == work.decoded == []


def test_only_the_camera_that_changed_is_read_again(project, work):
    root = write_recording("raw/a", cameras=(TOP, WRIST))
    project.build()
    shutil.copy(video_file(write_recording("other", source=2, cameras=(TOP, WRIST)), WRIST), video_file(root, WRIST))
    work.clear()
    release = project.build()
    assert work.decoded == [WRIST] * 4
    assert release.root.name == project.clean_release()


def test_a_source_that_was_damaged_since_is_not_taken_for_the_known_one(project):
    root = write_recording("raw/a")
    project.build()
    damage.corrupt_packet(video_file(root), 0)
    with pytest.raises(UserError, match=r"video\.decode|file\.unreadable"):
        project.build(**FORMULA)


def test_nothing_is_cached_of_a_video_that_changed_between_its_scan_and_its_copy(project, monkeypatch):
    path, carry_videos = video_file(write_recording("raw/a")), part.carry_videos

    def after_a_change(*given, **named):
        damage.flip_bit(path)
        carry_videos(*given, **named)

    monkeypatch.setattr(part, "carry_videos", after_a_change)
    monkeypatch.setattr("episeal.storage.cache.Cache.withdraw", None)  # as if the job were killed before that
    with pytest.raises(UserError, match="changed while it was read"):
        project.build()
    assert cache_entries(project) == set()


@pytest.mark.parametrize("step", ["convert", "check_video"])
def test_a_forced_step_reads_the_video_again(project, work, step):
    write_recording("raw/a")
    project.build()
    work.clear()
    project.build(forced=[step])
    assert len(work.hashed) == len(work.decoded) == 4


def test_a_deeper_check_decodes_again(project, work):
    write_recording("raw/a")
    project.build()
    work.clear()
    project.build(check={"video": "full"})
    assert len(work.decoded) == 4


def test_damaged_entries_and_copies_are_made_again(project):
    root = write_recording("raw/a")
    project.build()
    for entry in project.results.glob("work/cache/**/*.json"):
        entry.write_text(entry.read_text().replace("0:12", "12:24").replace("false", "true"))
    checksum = hashlib.sha256(video_file(root).read_bytes()).hexdigest()
    damage.flip_bit(next(project.results.glob(f"work/store/*/{checksum}")), keep_time=False)
    assert project.build(**FORMULA).root.name == project.clean_release()


@pytest.mark.parametrize("keys", [SMALL, {"trim": {"start": 0.2}}])
def test_a_clip_that_the_disk_has_damaged_costs_no_episode(project, keys):
    write_recording("raw/a", lengths=[12, 12], gop=2)
    clip = next(project.build(on_error="skip", **keys).root.glob("videos/**/*.mp4"))
    before = clip.stat()
    damage.writable(clip)
    damage.corrupt_packet(clip, 1)
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(UserError, match="Check the disk"):
        project.build(check={"video": "full"})
    assert project.build().root.name == project.clean_release()


def test_the_summary_counts_the_video_that_a_conversion_did_not_read(project):
    write_recording("raw/a", per_file=4)
    project.build()
    project.build(**FORMULA)
    assert "For 1 linked file of earlier builds" in project.said
    project.build(forced=["convert"])
    assert "linked file" not in project.said


def test_prune_leaves_the_entries_of_a_clean_build(project):
    write_recording("raw/a")
    write_recording("raw/b", source=2)
    project.build()
    project.build(sources=["raw/a"], trim={"start": 0.2})
    project.chore("prune")
    with project.elsewhere() as other:
        other.build()
        other.chore("prune")
        assert len(cache_entries(project)) == len(cache_entries(other)) > 0


def test_the_number_of_entries_does_not_follow_that_of_episodes(project):
    write_recording("raw/a", version="v2.1", lengths=[4] * 12)
    project.build()
    assert 0 < len(cache_entries(project)) < 12


@pytest.mark.parametrize("codec", ["libsvtav1", "libx264"])
def test_a_stored_scan_gives_the_packets_of_the_file(project, codec):
    path = video_file(write_recording("raw/a", codec=codec))
    packets = Packets.scan(path, "a")
    stored = Scan.model_validate_json(Scan.of(packets).model_dump_json()).packets(path, "a")
    assert repr(stored) == repr(packets)
