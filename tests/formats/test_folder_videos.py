"""The videos and image series that labs record, in any container, at any stated rate."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from episeal.convert import encoder
from episeal.formats.folders.samples import ImageFiles, Video
from episeal.model.findings import BadInputError, ProofError
from episeal.video import retiming
from episeal.video.packets import Packets
from folders import B_FRAMES, film, joint_columns, source, write_csv, write_episode, write_filmed_episode
from recordings import (
    STATE,
    TOP,
    WRIST,
    assert_stamps_agree,
    read_episodes,
    read_stamp,
    read_video,
    stamped,
    video_file,
)
from remedies import refusal

UNEVEN = [7, 8, 12, 13, 14, 20, 21, 25, 26, 27, 40, 41]
COPIED = {
    "wrong rate": ("a.mp4", {}),
    "B-frames at uneven times": ("a.mp4", {"options": B_FRAMES, "times": UNEVEN}),
    "mp4v": ("a.mp4", {"codec": "mpeg4"}),
    "xvid": ("a.avi", {"codec": "mpeg4", "tag": "XVID"}),
    "mkv": ("a.mkv", {"options": B_FRAMES}),
    "mov": ("a.mov", {"fps": 10}),
    "webm": ("a.webm", {"codec": "libvpx-vp9"}),
}
ENCODED = {
    "mjpg": ("a.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    "h264 in avi": ("a.avi", {"options": B_FRAMES}),
    "xvid with B-frames": ("a.avi", {"codec": "mpeg4", "options": {"bf": "2"}}),
    "uncompressed": ("a.avi", {"codec": "rawvideo", "pix_fmt": "bgr24"}),
    "huffyuv": ("a.avi", {"codec": "huffyuv", "pix_fmt": "yuv422p"}),
    "grey": ("a.mkv", {"codec": "ffv1", "pix_fmt": "gray"}),
    "vp8": ("a.webm", {"codec": "libvpx"}),
}
PICTURES = [stamped(0, 0, frame, 0) for frame in range(12)]


def only_video(file):
    return source({TOP: {"file": file}, WRIST: None})


def opened(file):
    return Video(Path(), file, 10, may_pass=True)


@pytest.mark.parametrize("kind", COPIED)
def test_packets_are_copied_with_the_times_of_the_rows(project, kind):
    file, coding = COPIED[kind]
    write_filmed_episode("raw/a", 0, file, **coding)
    release = project.build(sources=only_video(file))
    assert_stamps_agree(release.root)
    assert release.validation["proof"][TOP] == "copied"
    assert "video.retimed" in release.codes("repair")
    np.testing.assert_array_equal(read_video(video_file(release.root)), read_video(Path("raw/a", file)))


@pytest.mark.parametrize("kind", ENCODED)
def test_other_videos_give_their_frames_in_order_to_the_encoder(project, kind):
    file, coding = ENCODED[kind]
    film(file, PICTURES, **coding)
    pictures = list(opened(file).take(list(range(12))).read())
    assert [read_stamp(picture)[2] for picture in pictures] == list(range(12))
    np.testing.assert_array_equal(pictures, read_video(file))


@pytest.mark.parametrize(("kind", "proof"), [("mkv", "copied"), ("mjpg", "encoded")])
def test_a_video_with_its_own_stamps_builds_on_two_cores(project, kind, proof):
    file, coding = (COPIED | ENCODED)[kind]
    write_filmed_episode("raw/a", 0, file, **coding)
    write_csv("raw/a/stamps.csv", {"ms": np.arange(12) * 100})
    time = {"file": "stamps.csv", "field": "ms", "unit": "ms"}
    features = {STATE: {"file": "joints.csv", "time": time}, TOP: {"file": file, "time": time}, WRIST: None}
    release = project.build(cores=2, sources=source(features))
    assert_stamps_agree(release.root)
    assert release.validation["proof"][TOP] == proof


@pytest.mark.parametrize(("start", "made"), [(4, "cut"), (2, "encoded")])
def test_a_retimed_video_is_trimmed(project, start, made):
    write_filmed_episode("raw/a", 0, "a.mkv", options=B_FRAMES)
    release = project.build(sources=only_video("a.mkv"), trim={"start": start / 10})
    assert_stamps_agree(release.root)
    assert read_episodes(release.root, STATE)[0][:, 2].tolist() == list(range(start, 12))
    assert ("video.reencoded" in release.codes("warning")) == (made == "encoded")


@pytest.mark.parametrize("hidden", [4, 2])
def test_frames_that_an_edit_list_hides_stay_out(project, hidden):
    write_csv("raw/a/joints.csv", joint_columns(0, 12))
    film("raw/a/a.mp4", [stamped(9, 9, 9, 9)] * hidden + PICTURES, options=B_FRAMES, times=range(-hidden, 12))
    release = project.build(sources=only_video("a.mp4"))
    assert_stamps_agree(release.root)
    assert Packets.scan(video_file(release.root), "").pictures == 12


def test_a_retimed_video_is_copied_again_only_for_another_rate(project, monkeypatch):
    write_filmed_episode("raw/a", 0, "a.mp4")
    project.build(sources=only_video("a.mp4"))
    with monkeypatch.context() as patch:
        patch.setattr(retiming, "_write", None)
        project.build(sources=[only_video("a.mp4")[0] | {"task": "dry the table"}])
    release = project.build(sources=[only_video("a.mp4")[0] | {"fps": 15}])
    assert Packets.scan(video_file(release.root), "").stream.rate == "15/1"


def test_a_retiming_that_shows_frames_in_decoding_order_fails_the_proof(project, monkeypatch):
    write_filmed_episode("raw/a", 0, "a.mp4", options=B_FRAMES)
    monkeypatch.setattr(retiming, "_frame_numbers", lambda shown: np.arange(len(shown)))
    with pytest.raises(ProofError, match="order of frames"):
        project.build(sources=only_video("a.mp4"))


def test_a_retiming_at_the_wrong_rate_fails_the_proof(project, monkeypatch):
    write_filmed_episode("raw/a", 0, "a.mp4")
    write = retiming._write
    monkeypatch.setattr(retiming, "_write", lambda *given: write(*given[:3], 11, given[4]))
    assert "video.times" in refusal(project, sources=only_video("a.mp4"))


@pytest.mark.parametrize("kind", ["xvid", "mkv", "webm", "mjpg"])
@pytest.mark.parametrize("lost", [3, 300])
def test_a_file_that_is_cut_short_is_a_fault(project, kind, lost):
    file, coding = (COPIED | ENCODED)[kind]
    film(file, PICTURES, **coding)
    Path(file).write_bytes(Path(file).read_bytes()[:-lost])
    with pytest.raises(BadInputError, match="truncated"):
        opened(file)


def test_a_dropped_frame_of_an_avi_file_is_a_fault(project):
    film("a.avi", PICTURES, codec="mjpeg", pix_fmt="yuvj420p", times=[*range(5), *range(6, 13)])
    with pytest.raises(BadInputError, match=r"frame 5 is empty.*12 of 13"):
        opened("a.avi")


@pytest.mark.parametrize("file", ["list.avi", "list.mkv", "list.mov"])
def test_a_playlist_is_not_followed(project, file):
    film("a.mp4", PICTURES)
    Path(file).write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(BadInputError, match="not a readable"):
        opened(file)


def test_b_frames_with_times_in_the_order_of_their_packets_are_refused(project):
    film("a.mp4", PICTURES, options=B_FRAMES)
    retiming._write(Packets.scan(Path("a.mp4"), "a.mp4"), np.arange(12), np.arange(12), 25, Path("bare.mp4"))
    with pytest.raises(BadInputError, match="order of its B-frames"):
        opened("bare.mp4")


def test_a_video_of_16_bits_is_refused(project):
    film("a.mkv", PICTURES, codec="ffv1", pix_fmt="gray16le")
    with pytest.raises(BadInputError, match="gray16le"):
        opened("a.mkv")


@pytest.mark.parametrize("file", ["a.mkv", "a.mov"])
def test_a_rotated_video_is_turned_upright(project, file):
    film(file, [np.rot90(stamped(1, 2, 3, 4, size=(32, 64)), -1).copy()], rotation=90)
    assert [read_stamp(picture) for picture in opened(file).take([0]).read()] == [[1, 2, 3, 4]]


@pytest.mark.parametrize("codec", ["libx264", "libvpx-vp9", "mpeg4", "ffv1"])
@pytest.mark.parametrize("colours", [{"colorspace": 1}, {"color_range": 2}])
def test_colours_are_read_and_copied_as_they_are_tagged(project, codec, colours):
    size = (64, 64) if codec == "libx264" else (33, 47)
    film("a.mkv", [np.full((*size, 3), (30, 220, 60), np.uint8)], codec=codec, colours=colours)
    pictures = list(opened("a.mkv").again([0]))
    if retiming.is_copyable(packets := Packets.scan(Path("a.mkv"), "a.mkv")):
        retiming.retime_spans(packets, [range(1)], 10, Path("a.mp4"))
        pictures += read_video("a.mp4")
    assert np.abs(np.array(pictures, int) - (30, 220, 60)).max() <= 4


def test_an_episode_of_another_size_or_codec_is_named(project):
    for episode in range(2):
        write_filmed_episode(f"raw/{episode}", episode, "a.mkv")
    write_filmed_episode("raw/2", 2, "a.mkv", codec="mpeg4")
    release = project.build(sources=only_video("a.mkv"))
    assert_stamps_agree(release.root)
    assert "h264 in 0, 1; mpeg4 in 2" in str(release.findings("warning"))
    film("raw/2/a.mkv", [stamped(0, 2, frame, 0, size=(32, 64)) for frame in range(12)])
    assert "64x32x3 in 2" in refusal(project)


def series(image, name, **options):
    image.save(name, **options)
    return next(ImageFiles(Path(), name, [name]).take([0]).read())


@pytest.mark.parametrize("mode", ["RGBA", "P", "L", "LA"])
def test_an_image_of_any_mode_and_size_gives_its_colours(project, mode):
    image = Image.fromarray(PICTURES[5][:63, :61]).convert(mode)
    np.testing.assert_array_equal(series(image, "a.png"), image.convert("RGB"))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_an_image_is_turned_as_its_tag_says(project, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image = Image.fromarray(np.rot90(stamped(1, 2, 3, 4, size=(32, 64))))
    assert read_stamp(series(image, name, exif=exif)) == [1, 2, 3, 4]


def test_transparent_pixels_are_refused(project):
    with pytest.raises(BadInputError, match=r"a\.png: it has transparent pixels"):
        series(Image.new("RGBA", (8, 8)), "a.png")


def test_a_new_task_or_table_beside_a_series_encodes_nothing(project, monkeypatch):
    folder = write_episode("raw/a", 0)
    (folder / "task.txt").write_text("wipe")
    project.build(sources=source({WRIST: None}, task={"file": "task.txt"}))
    monkeypatch.setattr(encoder, "encode_proved", None)
    (folder / "task.txt").write_text("dry the table")
    write_csv(folder / "joints.csv", joint_columns(1, 12))
    release = project.build()
    assert release.manifest["episodes"][0]["tasks"] == ["dry the table"]
    assert read_episodes(release.root, STATE)[0][0, 1] == 1
