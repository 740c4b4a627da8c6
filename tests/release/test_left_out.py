"""What is listed as left out is in none of the release's files, and the account names every cause."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import damage
from episeal.convert import clips, cutting
from episeal.video import proved
from project import Project, faults
from recordings import DATA, STATE, TOP, assert_stamps_agree, read_items, read_stamp, video_file, write_recording
from remedies import refusal

pytestmark = pytest.mark.integration

CODECS = [
    {"gop": 2},
    {"gop": 7},
    {"gop": 250},
    {"gop": 6, "options": {"preset": "medium", "bf": "2"}},
    {"gop": 2, "codec": "libsvtav1"},
]


def every_picture(root):
    """The (source, episode, frame) of all that decodes from a folder's video files, edit lists ignored."""
    found = set()
    for path in root.rglob("*.mp4"):
        with av.open(str(path), options={"ignore_editlist": "1"}) as container:
            found |= {tuple(read_stamp(frame.to_ndarray(format="rgb24"))[:3]) for frame in container.decode(video=0)}
    return found


def kept_pictures(release):
    return {tuple(map(int, item[STATE][:3])) for item in read_items(release.root)}


def listed_as_trimmed(release):
    clips = [episode["origin"]["videos"][TOP] for episode in release.manifest["episodes"]]
    return {(clip["source_file"], frame) for clip in clips for frame in clip.get("trimmed_frames", ())}


def assert_nothing_else_ships(release):
    assert_stamps_agree(release.root)
    kept = kept_pictures(release)
    others = every_picture(release.root) - kept
    assert all({(source, number, frame - 1), (source, number, frame + 1)} & kept for source, number, frame in others)
    assert len(others) == len(listed_as_trimmed(release))


@settings(max_examples=12)
@given(st.sampled_from(CODECS), st.sets(st.integers(0, 3), max_size=2), st.integers(0, 3), st.integers(0, 3))
def test_no_picture_that_was_left_out_can_be_decoded(video, excluded, start, end):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_recording("raw/a", lengths=(9, 8, 11, 8), per_file=4, fps=10, **video)
        source = {"path": "raw/a", "exclude_episodes": sorted(excluded)}
        trim = {"trim": {"start": start / 10, "end": end / 10}} if start or end else {}
        project = Project(Path(folder))

        release = project.build(sources=[source], exports=["lerobot-v2.1"], **trim)

        assert_nothing_else_ships(release)
        assert every_picture(project.export("lerobot-v2.1").root) == kept_pictures(release)


@pytest.mark.parametrize(("gop", "is_encoded"), [(2, False), (250, True)])
def test_no_picture_that_is_not_taken_can_be_decoded(project, gop, is_encoded):
    write_recording("raw/a", lengths=(8, 6, 10, 8), per_file=4, gop=gop)
    release = project.build(take=2)
    assert_nothing_else_ships(release)
    assert len({number for _, number, _ in every_picture(release.root)}) == 2
    assert ("video.reencoded" in release.codes("warning")) == is_encoded


@pytest.mark.parametrize("codec", ["libx264", "libsvtav1"])
@pytest.mark.parametrize("join", [False, True])
def test_the_usual_keyframes_need_no_encoding(project, monkeypatch, codec, join):
    write_recording("raw/a", lengths=(10, 12, 10, 14), codec=codec, fps=10)
    monkeypatch.setattr(proved, "encode", None)
    release = project.build(
        sources=[{"path": "raw/a", "exclude_episodes": [1]}], trim={"start": 0.3, "end": 0.3}, join_videos=join
    )
    assert_nothing_else_ships(release)
    assert every_picture(release.root) - kept_pictures(release) == {(1, number, 2) for number in (0, 2, 3)}


def test_an_av1_group_is_not_cut_where_a_packet_may_hold_a_later_picture(project):
    write_recording("raw/a", lengths=(10, 22), codec="libsvtav1", gop=32)
    release = project.build(sources=[{"path": "raw/a", "exclude_episodes": [1]}])
    assert release.validation["videos"][TOP]["shards_made"] == {"encoded": 1}


def test_frames_that_an_edit_list_hides_do_not_ship(project):
    root = write_recording("raw/a", lengths=(6,), gop=250)
    secret = video_file(write_recording("secret", source=9, lengths=(10,), gop=250))
    with av.open(str(secret)) as source, av.open(str(video_file(root)), "w") as output:
        copy = output.add_stream_from_template(source.streams.video[0])
        for packet in filter(lambda packet: packet.size, source.demux(video=0)):
            packet.pts = packet.dts = packet.pts - 4 * packet.duration
            packet.stream = copy
            output.mux(packet)
    assert len(every_picture(root)) == 10
    assert every_picture(project.build().root) == {(9, 0, frame) for frame in range(4, 10)}


@pytest.mark.parametrize("gop", [2, 250])
def test_the_copy_of_a_dropped_episode_goes_too(project, gop):
    shutil.copytree(write_recording("raw/a", lengths=(8, 8, 8), per_file=3, gop=gop), "raw/b")
    Path("r.csv").write_text("episode_id,decision,new_task\na#1,drop,\nb#2,,wave\n")
    release = project.build(review="r.csv", drop_duplicates=True)
    assert (1, 1) not in assert_stamps_agree(release.root)
    assert every_picture(release.root) == kept_pictures(release)
    assert project.clean_release() == release.root.name


def test_the_proof_counts_the_pictures_in_a_file_that_was_copied_whole(project, monkeypatch):
    write_recording("raw/a", gop=250)
    monkeypatch.setattr(clips, "sum", lambda _lengths: 10**6, raising=False)
    told = refusal(project, sources=[{"path": "raw/a", "exclude_episodes": [0]}])
    assert "the file holds 12 pictures of no episode of the release" in told


def test_the_proof_does_not_trust_the_margins_of_a_cut(project, monkeypatch):
    write_recording("raw/a", gop=250)
    monkeypatch.setattr(cutting, "all", lambda _verdicts: True, raising=False)
    assert "pictures of no episode of the release" in refusal(project, trim={"start": 0.1})


def test_check_counts_the_pictures_of_a_sealed_release(project):
    write_recording("raw/a", lengths=(12, 12))
    copy = shutil.copytree(project.build(sources=[{"path": "raw/a", "episodes": [0]}]).root, "copy")
    damage.writable(video_file(copy))
    shutil.copy(video_file("raw/a"), video_file(copy))
    assert "proof.pictures" in faults(copy)


def test_an_export_that_left_the_recipe_loses_its_link(project):
    write_recording("raw/a", cameras=())
    project.build(exports=["lerobot-v2.1", "tsfile"])
    Path("results/set/exports/mine").symlink_to("../release")

    project.build(exports=["tsfile"])

    assert sorted(path.name for path in Path("results/set/exports").iterdir()) == [
        "mine",
        "releases",
        "tsfile",
        "tsfile.json",
    ]
    assert (
        project.build(exports=["lerobot-v2.1"]).root.name
        == project.export("lerobot-v2.1").manifest["payload"]["release"]
    )


def test_an_export_that_fails_does_not_go_on_serving_a_dropped_episode(project):
    def fail(_plan):
        raise KeyboardInterrupt

    write_recording("raw/a", cameras=())
    project.build(exports=["tsfile"])
    with pytest.raises(KeyboardInterrupt):
        project.build(sources=[{"path": "raw/a", "exclude_episodes": [1]}], before={"export": fail})
    assert not Path("results/set/exports/tsfile").is_symlink()


def test_the_card_and_the_report_count_and_list_every_cause(project):
    write_recording("raw/a", lengths=(12, 12, 3, 14, 12, 12, 12), cameras=(), per_file=7)
    shutil.copytree(write_recording("raw/b", source=2, lengths=[12], cameras=()), "raw/copy")
    write_recording("raw/test", source=3, cameras=())
    damage.set_cell(Path("raw/a", DATA), 0, "action", [np.nan] * 3)
    Path("r.csv").write_text("episode_id,decision,drop_reason\na#1,drop,a face | <b>\n")
    source = {"path": "raw/*", "per_record": {"a": {"exclude_episodes": [4]}}}
    keys = {"where": "frames < 14", "min_frames": 4, "drop_duplicates": True, "exclude": ["test"], "on_error": "skip"}

    card = (project.build(sources=[source], review="r.csv", **keys).root / "README.md").read_text()

    assert "6 episodes and 1 whole record left out." in card
    assert "<dd>6</dd><dt>episodes left out</dt>" in project.report
    for reason in ("rows.value", "a face", "min_frames", "frames", "exclude_episodes", "duplicate", "recipe leaves it"):
        assert reason in card.partition("## Left out")[2].partition("\n## ")[0]
        assert reason in project.report.partition("<h2>Left out")[2].partition("</section>")[0]
    assert "<b>" not in card


def test_what_changed_names_labels(project):
    write_recording("raw/a", cameras=())
    project.build()
    Path("r.csv").write_text("episode_id,label.good\na#1,yes\n")
    project.build(review="r.csv")
    assert "1 with other labels" in project.said
    assert "1 episode with other labels" in project.report
