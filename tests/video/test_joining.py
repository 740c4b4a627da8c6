"""`join_videos` gives fewer files by packet copy."""

from pathlib import Path

import pytest

from episeal.assemble import video_files
from episeal.checks import hub
from episeal.model.findings import UserError
from raw_files import write_campaign
from recordings import TOP, WRIST, assert_stamps_agree, video_file, write_recording

pytestmark = pytest.mark.integration

B_FRAMES = {"gop": 6, "options": {"preset": "fast", "bf": "2"}}


def pictures_of(release):
    return [episode["fingerprint"]["pictures"] for episode in release.manifest["episodes"]]


@pytest.mark.parametrize("coding", [{}, B_FRAMES, {"codec": "libsvtav1"}], ids=["h264", "b-frames", "av1"])
def test_joined_clips_keep_their_packets_and_their_rows(project, coding):
    write_recording("raw/a", version="v2.1", cameras=(TOP, WRIST), **coding)
    apart = project.build()
    joined = project.build(join_videos={"seconds": 1}, exports=["lerobot-v2.1"])

    assert joined.validation["videos"][TOP]["shards_made"] == {"joined": 2}
    assert len(assert_stamps_agree(joined.root, (TOP, WRIST))) == 4
    assert pictures_of(joined) == pictures_of(apart) == pictures_of(project.export("lerobot-v2.1"))


def test_a_new_day_changes_only_the_last_file_and_another_coding_gets_its_own(project):
    write_recording("raw/a", version="v2.1", lengths=[10] * 3)
    first = project.build(join_videos={"seconds": 0.7})
    write_recording("raw/b", version="v2.1", source=2, lengths=[10], **B_FRAMES)
    write_recording("raw/c", version="v2.1", source=3, lengths=[10])

    second = project.build()

    assert video_file(second.root).samefile(video_file(first.root))
    assert second.validation["videos"][TOP]["shards_made"] == {"joined": 2, "passed": 1}
    assert len(assert_stamps_agree(second.root)) == 5
    assert second.root.name == project.clean_release()


def test_the_size_is_a_limit_too(project):
    root = write_recording("raw/a", version="v2.1", lengths=[10] * 4)
    limit = 2.5 * max(path.stat().st_size for path in root.rglob("*.mp4"))
    release = project.build(join_videos={"size_mb": limit / 1e6})
    assert [path.stat().st_size <= limit for path in release.root.rglob("*.mp4")] == [True, True]


def test_bake_json_says_what_was_done_and_the_hubs_warning_names_the_key(project, monkeypatch):
    write_campaign(Path("raw/sim"))
    monkeypatch.setattr(hub, "MOST_FILES", 8)
    apart, joined = project.build(), project.build(join_videos=True)
    stated = [list(release.json("meta/bake.json")["video_files"].values()) for release in (apart, joined)]
    assert stated == [[None, None, 0.8, 4, 0], [800, 200, 3.2, 1, 1]]
    assert ["join_videos" in one["remedy"] for one in apart.findings("warning") if one["code"] == "hub.limit"] == [True]


def test_pieces_that_were_joined_in_the_wrong_order_are_refused(project, monkeypatch):
    write_recording("raw/a", version="v2.1", lengths=[8, 8])
    join = video_files.join_files

    def swapped(pieces, *rest):
        join([(pieces[1][0], pieces[0][1]), (pieces[0][0], pieces[1][1])], *rest)

    monkeypatch.setattr(video_files, "join_files", swapped)
    with pytest.raises(UserError, match="changed when they were joined"):
        project.build(join_videos=True)
