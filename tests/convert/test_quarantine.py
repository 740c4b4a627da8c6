"""`on_error: skip`, and cutting video."""

from pathlib import Path
from types import SimpleNamespace

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

import damage
from episeal.convert.cutting import FramesInFile, plan_cuts
from episeal.model.findings import UserError
from project import faults
from recordings import DATA, TOP, assert_stamps_agree, read_stamp, read_video, video_file, write_recording

pytestmark = pytest.mark.integration

B_FRAMES = {"preset": "medium", "x264-params": "bframes=3:b-adapt=0:scenecut=0"}
OPEN_GROUPS = {"x265-params": "log-level=error:open-gop=1:bframes=3:b-adapt=0:scenecut=0"}
CODINGS = [{"codec": "libx264"}, {"codec": "libsvtav1"}, {"codec": "libx264", "options": B_FRAMES}]


def packets(*paths):
    found = set()
    for path in paths:
        with av.open(str(path)) as container:
            found |= {bytes(packet) for packet in container.demux(video=0) if packet.size}
    return found


def episodes_in_video(root):
    return {read_stamp(picture)[1] for path in root.rglob("*.mp4") for picture in read_video(path)}


@pytest.mark.parametrize("coding", CODINGS)
def test_a_bad_episode_is_cut_out_by_packet_copy(project, coding):
    source = write_recording("raw/a", lengths=[12, 12, 18, 7], per_file=4, gop=6, **coding)
    damage.one_nan(source)

    release = project.build(on_error="skip")

    assert assert_stamps_agree(release.root) == [(1, 0), (1, 2), (1, 3)]
    assert episodes_in_video(release.root) == {0, 2, 3}
    assert packets(*release.root.rglob("*.mp4")) < packets(video_file(source))
    assert "video.cut" in release.codes("repair")
    assert "video.reencoded" not in release.codes("warning")
    assert faults(release.root, full=True) == set()


@pytest.mark.parametrize("coding", CODINGS)
def test_only_the_episode_without_a_key_frame_is_encoded_again(project, coding):
    damage.one_nan(write_recording("raw/a", lengths=[12, 9, 15, 12], per_file=4, gop=6, **coding))

    release = project.build(on_error="skip")

    assert assert_stamps_agree(release.root) == [(1, 0), (1, 2), (1, 3)]
    assert episodes_in_video(release.root) == {0, 2, 3}
    assert [e["origin"]["videos"][TOP]["made"] for e in release.manifest["episodes"]] == ["cut", "encoded", "cut"]
    assert [f["episode"] for f in release.findings("warning") if f["code"] == "video.reencoded"] == [2]
    assert "video.reencoded" in (project.results / "report.html").read_text()


def test_open_groups_of_pictures_are_not_cut_through(project):
    coding = {"codec": "libx265", "options": OPEN_GROUPS}
    damage.one_nan(write_recording("raw/a", lengths=[12, 12, 18, 7], per_file=4, gop=6, **coding))
    release = project.build(on_error="skip", check={"video": "full"})
    assert assert_stamps_agree(release.root) == [(1, 0), (1, 2), (1, 3)]


def test_the_intact_episodes_of_a_crashed_recording_ship(project):
    root = write_recording("raw/a", lengths=[12] * 6, codec="libsvtav1")
    damage.truncate(root / "data/chunk-000/file-002.parquet", 0.9)
    damage.truncate(video_file(root, number=1), 0.9)

    release = project.build(on_error="skip")

    assert assert_stamps_agree(release.root) == [(1, 0), (1, 1), (1, 2)]
    lost = {row["episode_id"]: row["reason"].partition(":")[0] for row in release.sheet if row["status"] == "skipped"}
    assert lost == {"a#3": "video.truncated", "a#4": "file.unreadable", "a#5": "file.unreadable"}
    assert "Left out: 3 episodes" in project.said


def test_a_file_that_the_episode_table_never_heard_of_is_a_loss(project):
    Path(write_recording("raw/a"), "data/chunk-000/file-002.parquet").write_bytes(b"PAR1 and no footer")
    with pytest.raises(UserError, match="episodes in it are lost"):
        project.build()
    assert [row["status"] for row in project.build(on_error="skip").sheet] == ["included"] * 4 + ["skipped"]


def test_a_full_check_leaves_out_the_episode_with_a_corrupt_packet(project):
    damage.corrupt_packet(video_file(write_recording("raw/a", codec="libsvtav1")), 15, keep_framing=True)
    assert project.build(on_error="skip").info["total_episodes"] == 4

    release = project.build(check={"video": "full"})

    assert assert_stamps_agree(release.root) == [(1, 0), (1, 2), (1, 3)]
    assert faults(release.root, full=True) == set()


@pytest.mark.parametrize(("too_few", "enough"), [(0, 1), ("10%", "12.5%"), (0.1, 0.2)])
def test_max_skipped_fails_a_build_that_leaves_out_too_much(project, too_few, enough):
    write_recording("raw/a", cameras=())
    damage.one_nan(write_recording("raw/b", source=2, cameras=()))
    with pytest.raises(UserError, match="1 of 8 episodes are left out"):
        project.build(on_error="skip", max_skipped=too_few)
    assert project.build(max_skipped=enough).info["total_episodes"] == 7


def test_nothing_left_is_an_error(project):
    damage.lfs_pointer(write_recording("raw/a", per_file=4) / DATA)
    with pytest.raises(UserError, match=r"Git LFS pointer(.|\n)*no episode is left"):
        project.build(on_error="skip")


@pytest.mark.parametrize("coding", [{"gop": 2}, {"gop": 25, "options": B_FRAMES}])
def test_a_long_video_is_cut_between_episodes_by_packet_copy(project, coding):
    source = write_recording("raw/a", fps=1, lengths=[233, 301, 256, 199, 222], per_file=5, **coding)

    release = project.build()

    videos = sorted(release.root.rglob("*.mp4"))
    assert [len(read_video(path)) <= 800 for path in videos] == [True, True]
    assert packets(*videos) == packets(video_file(source))
    assert len(assert_stamps_agree(release.root)) == 5
    assert not {"video.long", "video.reencoded"} & release.codes("warning")


@given(st.lists(st.tuples(st.integers(1, 400), st.booleans()), min_size=1, max_size=12), st.integers(1, 30))
def test_planned_cuts_keep_each_episodes_frames_and_no_others(episodes, group):
    windows, total = {}, 0
    for number, (length, kept) in enumerate(episodes):
        if kept or number == 0:
            windows[number] = range(total, total + length)
        total += length

    packets = SimpleNamespace(
        pictures=total,
        copyable_span=lambda frames: range(frames.start // group * group, frames.stop),
        reach_of=lambda span: span.stop,
    )

    pieces, to_encode = plan_cuts(
        packets, {number: FramesInFile(window, 0, []) for number, window in windows.items()}, 1
    )

    assert sorted([*to_encode, *(number for piece in pieces for number in piece.cuts)]) == list(windows)
    for piece in pieces:
        frames = [frame for span in piece.spans for frame in span]
        assert len(frames) <= 800
        assert set(frames) <= {frame for window in windows.values() for frame in window}
        for number, cut in piece.cuts.items():
            assert frames[cut.start : cut.start + len(windows[number])] == list(windows[number])


@pytest.mark.parametrize("share", [0.29, "29%"])
def test_max_skipped_allows_its_exact_share(project, share):
    assert project.recipe(on_error="skip", max_skipped=share).skips_allowed(100) == 29


@pytest.mark.parametrize("gop", [4, 8])
def test_a_fault_in_a_clip_that_must_be_encoded_again_costs_only_its_episode(project, gop):
    root = write_recording("raw/a", lengths=[5, 11, 5, 6], per_file=4, size=(32, 32), gop=gop)
    damage.corrupt_packet(video_file(root), 8, keep_framing=True)
    release = project.build(on_error="skip", sources=[{"path": "raw/a", "exclude_episodes": [0]}])
    assert assert_stamps_agree(release.root) == [(1, 2), (1, 3)]
