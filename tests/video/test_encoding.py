import os
import threading

import av
import numpy as np
import psutil
import pytest
from av.video.reformatter import VideoReformatter

from episeal.model.findings import BadInputError, ProofError, UserError
from episeal.recipe.encoding import Encoding
from episeal.video import proved
from episeal.video.compare import _mean_square, compare, compare_planes
from episeal.video.decode import decode, pictures_at
from episeal.video.encode import encode
from episeal.video.packets import Packets
from project import Project
from raw_files import actions, write_aloha, write_demos, write_hdf5
from recordings import TOP, WRIST, assert_stamps_agree, read_items, read_video, stamped

SOURCES = [{"path": "raw/*", "fps": 10, "task": "fold"}]


def moving_scene(seed=0, frames=20):
    """Soft colours that drift by one pixel a frame."""
    y, x = np.mgrid[:96, :128]
    phases = np.random.default_rng(seed).uniform(0, 6, 3)
    return [
        np.stack([128 + 90 * np.sin((x + frame) / 9 + phase) * np.cos(y / 13) for phase in phases], -1).astype(np.uint8)
        for frame in range(frames)
    ]


def decoded(path):
    packets = Packets.scan(path, path.name)
    return decode(packets, range(packets.frames))


@pytest.mark.parametrize("codec", ["av1", "h264", "hevc"])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda pictures: [pictures[0], *pictures[:-1]],
        lambda pictures: [*pictures[1:], pictures[-1]],
        lambda pictures: [np.ascontiguousarray(picture[..., ::-1]) for picture in pictures],
        lambda pictures: [picture[::-1] for picture in pictures],
        lambda pictures: [picture[:-2] for picture in pictures],
        lambda pictures: moving_scene(seed=1),
        lambda pictures: [*pictures[:9], pictures[9] // 2, *pictures[10:]],
    ],
    ids=["late", "early", "colours", "flip", "size", "camera", "one picture"],
)
def test_the_proof_passes_a_true_encoding_and_fails_a_spoiled_one(tmp_path, codec, spoil):
    scene, path = moving_scene(), tmp_path / "clip.mp4"
    encode(scene, path, 30, Encoding(codec=codec))
    assert compare_planes(scene, decoded(path)) > 30
    compare(scene, read_video(path))
    encode(spoil(scene), path, 30, Encoding(codec=codec))
    with pytest.raises(BadInputError, match="source"):
        compare_planes(scene, decoded(path))
    with pytest.raises(BadInputError, match="source"):
        compare(scene, read_video(path))


def test_pure_noise_is_no_false_alarm(tmp_path):
    noise = list(np.random.default_rng(0).integers(0, 256, (6, 48, 64, 3), np.uint8))
    encode(noise, tmp_path / "clip.mp4", 30, Encoding())
    compare_planes(noise, decoded(tmp_path / "clip.mp4"))
    assert _mean_square(noise[0], read_video(tmp_path / "clip.mp4")[0]) > 25**2


@pytest.mark.parametrize("codec", ["av1", "h264"])
@pytest.mark.parametrize("size", [(64, 64), (65, 97), (66, 330), (67, 333)])
def test_saturated_colours_are_no_false_alarm(tmp_path, codec, size):
    corners = np.random.default_rng(0).integers(0, 2, (7, 34, 3), np.uint8) * 255
    pictures = [corners.repeat(10, 0).repeat(10, 1)[: size[0], : size[1]]] * 3
    encode(pictures, tmp_path / "clip.mp4", 30, Encoding(codec=codec))
    assert compare_planes(pictures, decoded(tmp_path / "clip.mp4")) > 30


@pytest.mark.parametrize(
    "bug",
    [{"dst_colorspace": "ITU709"}, {"dst_color_range": "JPEG"}],
    ids=["matrix", "range"],
)
def test_a_build_that_converts_to_yuv_wrongly_fails(project, monkeypatch, bug):
    class Wrong:
        def reformat(self, frame, **options):
            planes = VideoReformatter().reformat(frame, **options, **bug).to_ndarray()
            return av.VideoFrame.from_ndarray(planes, format="yuv420p")  # without the tags that would tell

    write_hdf5("raw/e.hdf5", {"action": actions(0, 5), "top": np.array(moving_scene(frames=5))})
    monkeypatch.setattr("episeal.video.encode.VideoReformatter", Wrong)
    with pytest.raises(UserError, match=r"(?s)video\.differs.*when read as"):
        project.build(sources=SOURCES)


@pytest.mark.parametrize(("tag", "value"), [("colorspace", 1), ("color_range", 2)])
def test_true_planes_with_tags_for_other_colours_fail(tmp_path, tag, value):
    scene = moving_scene(frames=2)
    encode(scene, tmp_path / "clip.mp4", 30, Encoding())
    frames = list(decoded(tmp_path / "clip.mp4"))
    setattr(frames[1], tag, value)
    with pytest.raises(BadInputError, match="tagged"):
        compare_planes(scene, frames)


def test_a_build_whose_encoder_shifts_pictures_fails(project, monkeypatch):
    write_aloha("raw/e.hdf5")
    monkeypatch.setattr(
        proved, "encode", lambda pictures, *rest, **options: encode(np.roll(list(pictures), 1, 0), *rest, **options)
    )
    with pytest.raises(UserError, match=r"video\.differs"):
        project.build(sources=SOURCES)


def test_a_clip_that_fast_av1_spoils_is_encoded_again_with_care(project):
    write_aloha("raw/e.hdf5", frames=24)
    release = project.build(sources=SOURCES, encoding={"keyframe_interval": 6})
    assert assert_stamps_agree(release.root, (TOP, WRIST)) == [(1, 0)]
    assert "video.retried" in release.codes("warning")


@pytest.mark.parametrize("codec", ["av1", "h264", "hevc"])
def test_odd_sizes_work(project, codec):
    pictures = np.array(moving_scene(frames=5))[:, :65, :97]
    write_hdf5("raw/e.hdf5", {"action": actions(0, 5), "top": pictures})
    release = project.build(sources=SOURCES, encoding={"codec": codec})
    assert release.validation["videos"][TOP]["codecs"] == [codec]
    assert np.abs(read_items(release.root)[4][TOP].astype(int) - pictures[4]).mean() < 6


def test_pictures_that_an_encoder_refuses_get_a_remedy(project):
    write_hdf5("raw/e.hdf5", {"action": actions(0, 5), "top": np.zeros((5, 8, 8, 3), np.uint8)})
    with pytest.raises(UserError, match=r"hevc cannot encode frames of 8x8 at 10 fps\n.*codec: av1"):
        project.build(sources=SOURCES, encoding={"codec": "hevc"})


@pytest.mark.parametrize("codec", ["av1", "h264", "hevc"])
def test_bytes_do_not_depend_on_the_cores(project, tmp_path_factory, monkeypatch, codec):
    recipe = {"sources": [str(write_demos(project.root / "demos.hdf5", "libero"))], "encoding": {"codec": codec}}
    alone = project.build(cores=1, **recipe).root.name
    monkeypatch.chdir(elsewhere := tmp_path_factory.mktemp("other"))
    assert Project(elsewhere).build(cores=4, **recipe).root.name == alone


def test_a_new_task_encodes_nothing_and_a_new_quality_does(project, monkeypatch):
    write_aloha("raw/e.hdf5")
    project.build(sources=SOURCES)
    monkeypatch.delattr(proved, "encode")
    assert (
        project.build(sources=[SOURCES[0] | {"task": "unfold"}], check={"video": "full"}).sheet[0]["tasks"] == "unfold"
    )
    with pytest.raises(NameError):
        project.build(encoding={"quality": 20})


def test_the_mean_square_does_not_overflow():
    black, white = np.zeros((2, 8192, 3), np.uint8), np.full((2, 8192, 3), 255, np.uint8)
    assert _mean_square(black, white) == _mean_square(white, black) == 255**2
    a, b = np.random.default_rng(0).integers(0, 256, (2, 9, 7, 3), np.uint8)
    assert _mean_square(a, b) == np.mean((a.astype(float) - b) ** 2)


@pytest.mark.skipif(os.geteuid() != 0, reason="SVT-AV1 raises its priority only for root")
def test_encoding_as_root_leaves_time_for_other_programs(tmp_path):
    def pictures():
        for picture in moving_scene():
            yield picture
            policies.update(os.sched_getscheduler(thread.id) for thread in psutil.Process().threads())

    policies = set()
    encode(pictures(), tmp_path / "clip.mp4", 30, Encoding())
    assert policies == {os.SCHED_OTHER}


def test_small_h264_frames_give_the_same_bytes_each_time(tmp_path):
    pictures, found = [stamped(1, 2, frame, 0, size=(32, 32)) for frame in range(6)], set()
    for attempt in range(10):
        litter = [np.full(size, attempt * 25, np.uint8) for size in range(100, 30_000, 150)]  # what x264 would read
        del litter
        encode(pictures, tmp_path / "clip.mp4", 30, Encoding(codec="h264"))
        found.add((tmp_path / "clip.mp4").read_bytes())
    assert len(found) == 1


@pytest.mark.parametrize("codec", ["av1", "h264", "hevc"])
def test_colour_tags_that_only_the_container_has_are_applied(tmp_path, codec):
    plain, tagged = tmp_path / "plain.mp4", tmp_path / "tagged.mp4"
    encode([np.full((64, 64, 3), (210, 50, 20), np.uint8)] * 2, plain, 10, Encoding(codec=codec))
    with av.open(plain) as source, av.open(tagged, "w") as output:
        copy = output.add_stream_from_template(source.streams.video[0], opaque=True)
        context = copy.codec_context
        context.color_range = av.video.reformatter.ColorRange.JPEG
        context.colorspace = context.color_primaries = context.color_trc = 1  # BT.709
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = copy
                output.mux(packet)
    with av.open(tagged) as container:
        shown = next(container.decode(video=0)).to_ndarray(format="rgb24")
    untagged, read = (next(pictures_at(Packets.scan(path, path.name), [0])) for path in (plain, tagged))
    assert (read == shown).all()
    assert codec != "h264" or (read != untagged).any()


def test_a_spare_thread_reads_ahead_with_the_same_bytes_and_the_same_proof(tmp_path):
    scene, threads = moving_scene(), set()

    def read(shift=0):
        buffer = np.empty_like(scene[0])
        for picture in scene:
            threads.add(threading.current_thread())
            buffer[:] = np.roll(picture, shift, axis=1)
            yield buffer

    def encoded(name, **options):
        result = proved.encode_proved(read, len(scene), tmp_path / name, 10, Encoding(), depth=False, **options)
        return result, (tmp_path / name).read_bytes()

    shared = encoded("shared.mp4", has_spare_thread=lambda: True)
    assert threading.current_thread() not in threads
    assert shared == encoded("alone.mp4")
    with pytest.raises(ProofError, match="Frame 0"):
        encoded("shifted.mp4", has_spare_thread=lambda: True, expected=lambda: read(1))
    assert [thread for thread in threads if thread.is_alive()] == [threading.current_thread()]
