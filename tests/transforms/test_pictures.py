"""`flip`, `turn`, `channel_order`, `crop` and `resize`, on each way of storing pictures, and on depth."""

import numpy as np
import pytest

from episeal.model.findings import UserError
from episeal.video import proved
from recordings import TOP, WRIST, assert_stamps_agree, read_items, stamped, write_recording

SIZE = (64, 96)
DEPTH = "observation.depth.top"


def in_bars(picture):
    return np.pad(picture[::2, ::2], [(8, 8), (0, 0), *[(0, 0)] * (picture.ndim - 2)])


def everything(picture):
    return np.rot90(picture[::-1], -1)[16:80, :32][::2, ::2]


EVERYTHING = {"flip": "vertical", "turn": 90, "crop": {TOP: [16, 0, 64, 32]}, "resize": {TOP: [32, 16]}}
CHANGES = [
    ({"flip": "horizontal"}, lambda picture: picture[:, ::-1]),
    ({"turn": {"*top": 270}}, np.rot90),
    ({"crop": {TOP: [8, 20, 40, 64]}}, lambda picture: picture[8:48, 20:84]),
    ({"resize": {TOP: {"size": [48, 48], "fit": "pad"}}}, in_bars),
    ({"resize": {TOP: {"size": [32, 32], "fit": "crop"}}}, lambda picture: picture[::2, 16:80:2]),
    (EVERYTHING, everything),
]


def assert_alike(found, expected):
    assert found.shape == expected.shape
    assert np.abs(found.astype(int) - expected).mean() < 12  # the edges of blocks are blurred


@pytest.mark.parametrize(("keys", "expected"), CHANGES, ids=[" ".join(keys) for keys, _ in CHANGES])
def test_a_camera_is_encoded_once_and_its_depth_moves_with_it(project, monkeypatch, keys, expected):
    blocks = np.random.default_rng(0).integers(500, 4000, (5, 32, 48), np.uint16)
    depth = blocks.repeat(2, axis=1).repeat(2, axis=2)
    write_recording("raw/a", size=SIZE, lengths=[5], extra={DEPTH: depth})
    encode, calls = proved.encode, []
    monkeypatch.setattr(proved, "encode", lambda *given, **keys: calls.append(1) or encode(*given, **keys))

    release = project.build(**keys, encoding={"codec": "h264"})

    assert len(calls) == 1
    for frame, item in enumerate(read_items(release.root)):
        assert_alike(item[TOP], expected(stamped(1, 0, frame, 0, size=SIZE)))
        assert np.array_equal(item[DEPTH], expected(depth[frame]))
    assert release.validation["proof"][TOP] == release.validation["proof"][DEPTH] == "encoded"


def test_embedded_pictures_change_without_loss_and_a_source_comes_before_its_dataset(project):
    write_recording("raw/a", size=SIZE, lengths=[3], storage="image", cameras=(TOP, WRIST))
    source = {"path": "raw/a", "crop": {TOP: [0, 12, 32, 48]}, "channel_order": {TOP: "bgr"}}

    release = project.build(sources=[source], turn={TOP: 180})

    for frame, item in enumerate(read_items(release.root)):
        assert np.array_equal(item[TOP], stamped(1, 0, frame, 0, size=SIZE)[:32, 12:60][::-1, ::-1, ::-1])
    assert assert_stamps_agree(release.root, {WRIST: 1}) == [(1, 0)]


@pytest.mark.parametrize(("recorded", "released"), [("top_depth", "z"), ("top_seg", "ids"), ("range", DEPTH)])
def test_a_map_follows_its_camera_if_either_of_its_names_says_so(project, recorded, released):
    maps = np.random.default_rng(0).integers(500, 4000, (3, *SIZE), np.uint16)
    write_recording("raw/a", size=SIZE, lengths=[3], storage="image", extra={recorded: maps})

    release = project.build(rename={recorded: released}, flip={TOP: "vertical"})

    assert np.array_equal([item[released] for item in read_items(release.root)], maps[:, ::-1])
    assert "role" not in str(release.info)


def test_depth_that_follows_no_camera_stops_the_build_until_it_is_accepted(project):
    write_recording("raw/a", lengths=[3], extra={"observation.depth.left": np.ones((3, 64, 64), np.uint16)})
    with pytest.raises(UserError, match=r"add `accept: \[picture.depth_unmoved\]`"):
        project.build(flip={TOP: "both"})
    with pytest.raises(UserError, match="no episode is left"):
        project.build(on_error="skip")

    release = project.build(sources=[{"path": "raw/a", "accept": ["picture.depth_unmoved"]}])

    assert "| accepted by the recipe | `picture.depth_unmoved` |" in (release.root / "README.md").read_text()


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"crop": {TOP: [0, 8, 64, 64]}}, "which is 64 high and 64 wide"),
        ({"crop": {TOP: [0, 0, 32, 32]}}, f"Give `{DEPTH}` its own entry"),
        ({"flip": {"observation.images.tpo": "both"}}, f"did you mean `{TOP}`"),
    ],
)
def test_a_change_that_does_not_fit_is_refused(project, keys, told):
    write_recording("raw/a", lengths=[3], extra={DEPTH: np.ones((3, 32, 32), np.uint16)})
    with pytest.raises(UserError, match=told):
        project.build(**keys)


@pytest.mark.parametrize(
    ("source", "keys"),
    [
        ({"turn": {TOP: 90}}, {"rename": {TOP: "front"}}),
        ({"rename": {TOP: WRIST, WRIST: TOP}}, {"turn": {WRIST: 90}}),
        ({"turn": {TOP: 180}, "per_record": {"a": {"turn": 90}}}, {}),
    ],
)
def test_depth_stays_with_a_renamed_camera_and_a_records_setting_wins(project, source, keys):
    depth = np.arange(2 * 32 * 32, dtype=np.uint16).reshape(2, 32, 32)
    write_recording("raw/a", size=(32, 32), lengths=[2], cameras=(TOP, WRIST), storage="image", extra={DEPTH: depth})
    release = project.build(sources=[{"path": "raw/*"} | source], **keys)
    assert np.array_equal(read_items(release.root)[0][DEPTH], np.rot90(depth[0], -1))
