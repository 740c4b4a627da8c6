"""Pictures that are not 8-bit colour, and videos with rotation, audio or few keyframes."""

import av
import h5py
import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from episeal.model.findings import ProofError
from episeal.transforms import depth, to_video
from project import codes
from raw_files import actions, film, who, write_hdf5, write_real_robot
from recordings import DATA, TOP, assert_stamps_agree, png, read_items, video_file, write_recording
from remedies import paste, refusal, warnings

pytestmark = pytest.mark.integration

ROWS = 4
DEPTH = "observation.images.top_depth"
MILLIMETRES = (400 + 300 * np.arange(ROWS * 64 * 64).reshape(ROWS, 64, 64) // 64 % 60000).astype(np.uint16)


def write_rig(path, arrays=None, **cameras):
    """Each camera has one string of bytes a row."""
    write_hdf5(path, {"action": actions(0, ROWS), "observations/qpos": who(1, 0, ROWS)} | (arrays or {}))
    with h5py.File(path, "a") as file:
        for name, rows in cameras.items():
            column = file.create_dataset(f"observations/images/{name}", (ROWS,), h5py.vlen_dtype(rows[0].dtype))
            for number, row in enumerate(rows):
                column[number] = row.ravel()


def files_of(pictures, form="PNG"):
    return [np.frombuffer(png(picture, form), np.uint8) for picture in pictures]


def sources(**keys):
    return [{"path": "raw/*", "fps": 10, "task": "fold", "channel_order": "rgb"} | keys]


def images(release, name):
    return np.array([item[name] for item in read_items(release.root)])


def write_embedded_depth(contents):
    root = write_recording("raw/a", storage="image", lengths=[ROWS], cameras=(TOP, DEPTH))
    cells = pa.array([{"bytes": content, "path": "x.png"} for content in contents])
    table = pq.read_table(root / DATA)
    pq.write_table(table.set_column(table.schema.get_field_index(DEPTH), DEPTH, cells), root / DATA)


@pytest.mark.parametrize("form", ["lerobot", "hdf5"])
def test_depth_in_png_is_never_encoded_and_can_be_declared(project, form):
    if form == "lerobot":
        write_embedded_depth(map(png, MILLIMETRES))
        release = project.build(images_to_video=True)
    else:
        write_rig("raw/a.h5", top=files_of(film(1, 0, ROWS)), top_depth=files_of(MILLIMETRES))
        release = project.build(sources=sources())
    assert release.info["features"][TOP]["dtype"] == "video"
    assert np.array_equal(images(release, DEPTH), MILLIMETRES)

    release = paste(project, warnings(release, "picture.deep")[0]["remedy"], "depth")

    assert release.info["features"][DEPTH]["info"] == {"is_depth_map": True, "depth_unit": "mm"}
    assert release.json("meta/stats.json")[DEPTH]["min"] == [[[400]]]
    assert np.array_equal(images(project.build(flip={TOP: "vertical"}), DEPTH), MILLIMETRES[:, ::-1])


def test_depth_in_three_channels_of_16_bits_keeps_its_bytes(project):
    contents = [imagecodecs.png_encode(np.dstack([picture] * 3)) for picture in MILLIMETRES]
    write_embedded_depth(contents)
    release = project.build(images_to_video=True)
    assert [cell["bytes"] for cell in pq.read_table(release.root / DATA)[DEPTH].to_pylist()] == contents
    assert "several channels of 16 bits" in refusal(project, flip="both")


@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.float16, np.float64])
def test_a_depth_array_becomes_a_depth_camera_that_follows_its_camera(project, dtype):
    maps = (MILLIMETRES % 2000).astype(dtype)[..., None]
    write_rig("raw/a.h5", {"observations/top_depth": maps, "observations/images/top": film(1, 0, ROWS)})
    release = project.build(sources=sources(flip={TOP: "horizontal"}), depth={"*depth": "m"})
    assert release.info["features"]["observation.top_depth"]["info"]["depth_unit"] == "m"
    assert np.array_equal(images(release, "observation.top_depth"), maps[:, :, ::-1, 0])


def test_depth_without_a_reading_becomes_zero_and_poses_are_no_depth(project):
    maps = np.where(MILLIMETRES > 500, MILLIMETRES / 1000, np.nan).astype(np.float32)
    write_rig("raw/a.h5", {"depth": maps[:, None], "pose": np.ones((ROWS, 4, 4))})
    release = project.build(sources=sources(), depth={"*": "m"})
    assert np.array_equal(images(release, "depth"), np.nan_to_num(maps))
    assert release.info["features"]["pose"]["dtype"] == "float64"
    assert "picture.depth_invalid" in release.codes("repair")


def test_colour_levels_with_a_dtype_stay_a_camera(project):
    write_rig("raw/a.h5", {"cam": film(1, 0, ROWS).astype(np.float32)})
    release = project.build(sources=sources(features={TOP: {"from": "cam", "dtype": "float32"}}))
    assert release.info["features"][TOP]["dtype"] == "video"


def test_wrong_depth_is_caught(project, monkeypatch):
    write_rig("raw/a.h5", {"depth": MILLIMETRES.astype(np.int32) - 401})
    said = refusal(project, sources=sources(), depth={"depth": "mm"})
    assert "`depth` holds -1, which is not a valid depth" in said
    assert images(paste(project, said, "derive"), "depth").min() == 0
    project.dataset.pop("derive")
    assert "`depth` has `action`" in refusal(project, depth={"action": "mm"})
    write_rig("raw/a.h5", {"depth": MILLIMETRES})
    monkeypatch.setattr(depth, "_as_pixels", lambda _name, maps: maps // 2 * 2 + 1)
    with pytest.raises(ProofError, match="the values of `depth`"):
        project.build(depth={"depth": "mm"})


def test_a_segmentation_follows_its_camera_and_normals_are_named(project):
    normals = np.random.default_rng(0).uniform(-1, 1, (ROWS, 64, 64, 3)).astype(np.float32)
    labels = (MILLIMETRES // 1000).astype(np.int32)[..., None]
    arrays = {"observations/images/top": film(1, 0, ROWS), "observations/top_segmentation": labels, "normals": normals}
    write_rig("raw/a.h5", arrays)

    release = paste(
        project, refusal(project, sources=sources(flip={TOP: "vertical"}, accept="picture.depth_unmoved")), "features"
    )

    assert np.array_equal(images(release, "observation.normals"), normals)
    assert np.array_equal(images(release, "observation.top_segmentation"), labels[:, ::-1])
    assert "`observation.normals`" in warnings(release, "picture.depth_unmoved")[0]["message"]


@pytest.mark.parametrize("pictures", [film(1, 0, ROWS) / 255, np.pad(film(1, 0, ROWS), [(0, 0)] * 3 + [(0, 1)])])
def test_the_remedy_for_floats_or_four_channels_builds(project, pictures):
    write_rig("raw/a.h5", {"top": pictures})
    assert_stamps_agree(paste(project, refusal(project, sources=sources()), "features").root)


def test_bare_pixels_get_their_size_from_the_recipe(project):
    pictures = film(1, 0, ROWS)
    write_rig("raw/a.h5", top=files_of(pictures, "JPEG"), top_depth=files_of(MILLIMETRES))
    write_rig("raw/b.h5", top=pictures, top_depth=MILLIMETRES)
    said = refusal(project, sources=sources())
    assert said.count("look like raw pixels") == 2

    first, second = said.split("Remedy")[1:]
    project.dataset["sources"][0]["features"] = {DEPTH: {"from": "observations/images/top_depth", "size": [64, 64]}}
    assert "size: [64, 64]" in second
    release = paste(project, first, "features")

    assert assert_stamps_agree(release.root) == [(1, 0), (1, 0)]
    assert np.array_equal(images(release, DEPTH), [*MILLIMETRES, *MILLIMETRES])
    project.dataset["sources"][0]["features"][TOP]["size"] = [48, 64]
    assert "not an image of `size` [48, 64]" in refusal(project)


def test_flat_rows_of_one_length_are_named_and_black_pixels_survive(project):
    pictures = film(1, 0, ROWS)
    pictures[:, -1] = 0
    write_rig("raw/a.h5", {"observations/images/top": pictures.reshape(ROWS, -1)})
    remedy = refusal(project, sources=sources())
    numbers = paste(project, remedy.partition("If they are numbers")[2], "features")
    assert numbers.info["features"]["observation.images.top"]["dtype"] == "uint8"
    del project.dataset["sources"][0]["features"]
    assert_stamps_agree(paste(project, remedy, "features").root)
    write_rig("raw/a.h5", {"observations/images/top": np.array([one.tobytes() for one in pictures])})
    assert_stamps_agree(project.build().root)


def test_image_files_in_any_layout_need_a_channel_order(project):
    rows = np.array([png(picture, "JPEG") for picture in film(1, 0, ROWS)])
    write_hdf5("raw/a.h5", {"action": actions(0, ROWS), "top": rows, "side": rows})
    release = project.build(sources=sources(channel_order={TOP: "rgb"}))
    (warning,) = warnings(release, "source.colours")
    assert "observation.images.side" in warning["message"]
    assert not warnings(paste(project, warning["remedy"], "channel_order"), "source.colours")


def rewrite(path, degrees=0, *, mirrored=False, audio=False):
    """Stores the video so that a player, which applies its metadata, shows what it showed before."""
    with av.open(str(path)) as source:
        rate, pictures = (
            source.streams.video[0].average_rate,
            [one.to_ndarray(format="rgb24") for one in source.decode()],
        )
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", rate=rate, options={"g": "2", "bf": "0", "crf": "10"})
        pictures = [np.rot90(one[:, ::-1] if mirrored else one, -degrees // 90).copy() for one in pictures]
        stream.height, stream.width = pictures[0].shape[:2]
        stream.set_display_rotation(degrees, hflip=mirrored)
        sound = output.add_stream("aac", rate=8000, layout="mono") if audio else None
        for picture in pictures:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        output.mux(stream.encode(None))
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1024), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            output.mux([*sound.encode(silence), *sound.encode(None)])


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_rotated_video_is_released_as_a_player_shows_it(project, degrees, mirrored):
    root = write_recording("raw/a", lengths=(4, 4), size=(32, 64))
    rewrite(video_file(root), degrees, mirrored=mirrored)
    assert "video.rotated" in codes(root, "warning")

    release = project.build()

    assert assert_stamps_agree(release.root) == [(1, 0), (1, 1)]
    assert release.info["features"][TOP]["shape"] == [32, 64, 3]
    assert "video.rotated" in release.codes("repair")


def test_a_rotated_video_that_passes_through_is_caught(project, monkeypatch):
    rewrite(video_file(write_recording("raw/a", lengths=[4])), 180)
    monkeypatch.setattr(to_video.ToVideo, "_needs_encoding", lambda *_given: False)
    with pytest.raises(ProofError):
        project.build()


def test_a_rotated_video_beside_a_replay_buffer(project):
    rewrite(write_real_robot("raw/a", lengths=[5], stride=1, spare=0) / "videos/0/0.mp4", 90)
    assert_stamps_agree(project.build(sources=sources()).root, ["observation.images.camera_0"])


@pytest.mark.parametrize(("keys", "is_lost"), [({}, False), ({"fps": 15}, True), ({"min_frames": 5}, True)])
def test_dropped_audio_is_listed(project, keys, is_lost):
    rewrite(video_file(write_recording("raw/a", lengths=(4, 6))), audio=True)
    release = project.build(sources=[{"path": "raw/a", "carry": "audio"}], accept="source.carry_lost", **keys)
    assert bool(warnings(release, "source.carry_lost")) == is_lost


def test_sparse_keyframes_are_named_and_mended(project):
    root = write_recording("raw/a", lengths=[20], gop=250, options={"sc_threshold": "0"})
    assert "video.keyframes" in codes(root, "warning")
    (warning,) = warnings(project.build(encoding={"codec": "h264"}), "video.keyframes")

    release = paste(project, warning["remedy"], "reencode")

    assert not warnings(release, "video.keyframes")
    with av.open(str(video_file(release.root))) as container:
        assert sum(packet.is_keyframe for packet in container.demux()) >= 10
    assert_stamps_agree(release.root)


def test_a_sources_accept_is_for_its_own_records(project):
    rewrite(video_file(write_recording("raw/a", lengths=(4, 6))), audio=True)
    rewrite(video_file(write_recording("raw/b", lengths=(5, 7))), audio=True)
    first, second = ({"path": path, "carry": "audio"} for path in ("raw/a", "raw/b"))
    accept = {"accept": "source.carry_lost"}
    assert "source.carry_lost" in refusal(project, sources=[first | accept, second], fps=15)
    project.build(sources=[first | accept, second | accept])
