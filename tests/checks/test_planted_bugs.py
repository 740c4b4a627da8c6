"""With a bug in any op or the writer, the build refuses, or it calls the feature computed."""

import dataclasses
import typing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import damage
import edits
from episeal import ops
from episeal.assemble import admit
from episeal.convert import agreement, convert, part
from episeal.formats.lerobot import reader, writer
from episeal.model.columns import from_numpy, to_numpy
from episeal.model.episode import PictureStream
from episeal.model.findings import UserError
from episeal.packs.zarr import buffer
from episeal.transforms import colours, control, pipeline, to_video
from episeal.transforms import pictures as picture_transforms
from episeal.transforms import rows as row_transforms
from episeal.transforms.base import Transform, with_layout
from recordings import DATA, JOINTS, STATE, TOP, WRIST, png, write_recording

REFUSED = r"proof\.rows|proof\.pictures|video\.differs|video\.length"


def filmed():
    write_recording("raw/a", cameras=(TOP, WRIST), **edits.SMALL)
    source = {"path": "raw/*", "rename": {WRIST: "hand"}, "reorder": {STATE: JOINTS[::-1]}, "relabel": {1: "wave"}}
    return {"sources": [source]}


def thinned():
    return filmed() | {"fps": 15}


def encoded():
    return edits.images() | {"images_to_video": True}


def mapped():
    dataset = edits.edited(edits.arrays(), "sources/0/features/action/dtype", "float32")
    return edits.edited(dataset, "sources/0/flip", "vertical")


def edited():
    Path("rig.py").write_text("def fix(episode):\n    return {'computed_1': episode['action'] * 2}\n")
    return filmed() | {
        "trim": {"start": 1 / 30},
        "fps": 20,
        "resample": "nearest",
        "transform": "rig.py:fix",
        "derive": {"computed_2": f"next({STATE})"},
        "last_row": "drop",
        "drop_features": [STATE],
    }


def framed():
    keys = {"channel_order": "bgr", "turn": 90, "crop": {TOP: [2, 0, 24, 32]}}
    return mapped() | keys | {"resize": {"*": {"size": [32, 32], "fit": "pad"}}}


def reviewed():
    Path("r.csv").write_text("episode_id,keep_from\na#0,2\n")
    return filmed() | {"review": "r.csv"}


def delayed():
    return filmed() | {"delay": {TOP: 0.03}}


def paused():
    arm = np.float32([0, 1, 2, 2, 2, 2, 3, 4])[:, None]
    write_recording("raw/a", lengths=[8], size=(32, 32), extra={"arm": arm})
    return {"trim": {"idle": "arm", "below": 0.5, "pauses": 0.05}}


def deep():
    dataset = edits.edited(edits.odd_arrays(), f"sources/0/features/{TOP}/size", [32, 32])
    return dataset | {"depth": {"depth": "mm"}}


# For each op, a scene whose recipe compiles to it.
SCENES = {
    **dict.fromkeys([ops.Control, ops.MapArrays, ops.Cast], edits.campaign),
    **dict.fromkeys([ops.Rename, ops.Reorder, ops.Relabel], filmed),
    **dict.fromkeys([ops.Trim, ops.Resample, ops.CallFunction, ops.Derive, ops.DropLastRows, ops.Drop], edited),
    **dict.fromkeys([ops.ToVideo, ops.ToColours], encoded),
    **dict.fromkeys([ops.SwapColours, ops.Flip, ops.Turn, ops.Crop, ops.Resize], framed),
    ops.ShiftActions: edits.libero,
    ops.Delay: delayed,
    ops.CutPauses: paused,
    ops.KeepRange: reviewed,
    ops.ToDepthCameras: deep,
}


def sevens(transform, episode):
    name = [name for name, one in transform.after.layout.measurements.items() if "computed" not in name][-1]
    return episode.with_column(name, from_numpy(np.full_like(to_numpy(episode.rows[name]), 7)))


def pictures_one_row_late(transform, episode):
    def late(stream):
        return PictureStream(lambda: iter([next(stream.read()), *list(stream.read())[:-1]]))

    reader = Transform(transform.op, transform.after, transform.findings)
    return dataclasses.replace(episode, videos={name: late(reader.stream(episode, name)) for name in episode.videos})


def other_task(_transform, episode):
    return episode.with_column("task_index", [["something else"] * episode.frames])


def test_every_op_has_a_planted_bug():
    """`FollowLanguage` writes only columns that the release calls computed. test_language.py checks those."""
    assert {*SCENES, ops.FollowLanguage} == set(typing.get_args(ops.Op))


@pytest.mark.parametrize(
    "bug", [sevens, *(pytest.param(bug, marks=pytest.mark.integration) for bug in (pictures_one_row_late, other_task))]
)
@pytest.mark.parametrize("op", SCENES, ids=lambda op: op.__name__)
def test_a_bug_in_a_transform_is_refused_also_with_skip(project, monkeypatch, op, bug):
    project.dataset |= SCENES[op]() | {"on_error": "skip"}
    transform = pipeline.TRANSFORMS[op]
    apply = transform.apply
    monkeypatch.setattr(transform, "apply", lambda self, episode: bug(self, apply(self, episode)))
    with pytest.raises(UserError, match=REFUSED):
        project.build()


def swap_cameras(monkeypatch):
    apply = pipeline.Rename.apply

    def swapped(self, episode):
        videos = (episode := apply(self, episode)).videos
        return dataclasses.replace(episode, videos=dict(zip(videos, reversed(videos.values()), strict=True)))

    monkeypatch.setattr(pipeline.Rename, "apply", swapped)


def keep_the_odd_rows(monkeypatch):
    monkeypatch.setattr(
        pipeline.Resample, "apply", lambda self, e: self.with_rows(e, np.arange(1, e.frames, 2), keeps_rate=False)
    )


def reorder_nothing(monkeypatch):
    """Names and values still agree, and the recipe is not obeyed."""
    monkeypatch.setattr(pipeline.Reorder, "describe", lambda _, recording: recording)
    monkeypatch.setattr(pipeline.Reorder, "apply", lambda _, episode: episode)


def trim_one_row_more(monkeypatch):
    cut = pipeline.Trim.cut
    monkeypatch.setattr(pipeline.Trim, "cut", lambda self, episode, kept, *rest: cut(self, episode, kept[1:], *rest))


def trim_only_the_rows(monkeypatch):
    apply = pipeline.Trim.apply
    monkeypatch.setattr(pipeline.Trim, "apply", lambda self, e: dataclasses.replace(apply(self, e), videos=e.videos))


def crop_one_pixel_lower(monkeypatch):
    cropped = picture_transforms._cropped
    monkeypatch.setattr(picture_transforms, "_cropped", lambda box, picture: cropped((box[0] + 1, *box[1:]), picture))


def after_resizing(change):
    def plant(monkeypatch):
        resized = picture_transforms._resized
        monkeypatch.setattr(picture_transforms, "_resized", lambda *given: change(resized(*given)))

    return plant


def scale_by_nearest_pixel(monkeypatch):
    def scaled(picture, height, width):
        return np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.NEAREST))

    monkeypatch.setattr(picture_transforms, "_scaled", scaled)


def turn_the_other_way(monkeypatch):
    turned = picture_transforms._turned
    monkeypatch.setattr(picture_transforms, "_turned", lambda quarters, picture: turned(-quarters, picture))


def reorder_only_the_values(monkeypatch):
    describe = pipeline.Reorder.describe
    monkeypatch.setattr(
        pipeline.Reorder, "describe", lambda self, one: with_layout(describe(self, one), features=one.layout.features)
    )


def write_names_backwards(monkeypatch):
    info = writer._info

    def backwards(layout, *rest):
        features = layout.features | {STATE: layout.features[STATE].changed(names=JOINTS)}
        return info(layout.model_copy(update={"features": features}), *rest)

    monkeypatch.setattr(writer, "_info", backwards)


def merge_to_another_rate(monkeypatch):
    monkeypatch.setattr(
        admit, "merged_layout", lambda *given: agreement.merged_layout(*given).model_copy(update={"fps": 60})
    )


def store_rows_backwards(monkeypatch):
    rows = part._rows
    monkeypatch.setattr(part, "_rows", lambda *arguments: rows(*arguments)[::-1])


def cast_wrongly(monkeypatch):
    monkeypatch.setattr(buffer, "narrowed", lambda _name, values, dtype: (values.astype(dtype) + 1, 0))


@pytest.mark.parametrize(
    ("scene", "plant"),
    [
        (filmed, swap_cameras),
        (thinned, keep_the_odd_rows),
        (edited, trim_one_row_more),
        (edited, lambda patch: patch.setattr(row_transforms, "TIE", -0.1)),
        (edited, lambda patch: patch.setattr(pipeline.DropLastRows, "apply", lambda _, episode: episode)),
        (lambda: filmed() | {"trim": {"start": 1 / 30}}, trim_only_the_rows),
        (lambda: filmed() | {"trim": {"idle": "action", "below": 50}}, trim_one_row_more),
        (framed, crop_one_pixel_lower),
        (framed, after_resizing(lambda picture: np.roll(picture, 1, axis=0))),
        (framed, after_resizing(lambda picture: np.maximum(picture, 8) - 8)),
        (mapped, scale_by_nearest_pixel),
        (framed, turn_the_other_way),
        (framed, lambda patch: patch.setattr(picture_transforms, "_swapped", lambda picture: picture)),
        (filmed, reorder_nothing),
        (filmed, reorder_only_the_values),
        (filmed, lambda patch: patch.setattr(convert, "unwanted_episodes", lambda *_: {0: "a bug"})),
        (mapped, lambda patch: patch.setitem(picture_transforms.AXES, "vertical", (1,))),
        (mapped, lambda patch: patch.setattr(colours, "_colours", lambda *given: given[-1].astype(np.uint8))),
        (
            mapped,
            lambda patch: patch.setattr(picture_transforms, "_resized", lambda _, picture: picture[:16, :16].copy()),
        ),
        (filmed, write_names_backwards),
        (filmed, merge_to_another_rate),
        (filmed, store_rows_backwards),
        (edits.buffers, cast_wrongly),
    ],
)
def test_a_plausible_bug_is_refused(project, monkeypatch, scene, plant):
    project.dataset |= scene()
    plant(monkeypatch)
    with pytest.raises(UserError, match=REFUSED):
        project.build()


@pytest.mark.parametrize("scene", [edited, framed, reviewed, deep])
def test_those_scenes_build_without_a_bug(project, scene):
    assert project.build(**scene()).manifest["episodes"]


def test_each_feature_has_its_word(project):
    project.dataset |= mapped() | {"drop_features": []}
    release = project.build()
    assert release.validation["proof"] == {"action": "cast", "dim": "encoded", TOP: "encoded", "joints": "copied"}
    assert "| action | cast |" in (release.root / "README.md").read_text()
    assert "Proof of 4 features: 1 copied, 1 cast, 2 encoded" in project.said


def test_a_simulators_action_is_computed_and_never_called_proved(project, monkeypatch):
    project.dataset |= edits.campaign()
    action = control.action
    monkeypatch.setattr(control, "action", lambda *given: (one := action(*given))._replace(values=one.values * 7))

    release = project.build()

    proof = {TOP: "copied", STATE: "computed", "action": "computed", "raw_command": "cast"}
    assert release.validation["proof"] == proof
    assert "joint_target" in release.validation["formulas"]["action"][0]
    for text in (project.said, (project.results / "report.html").read_text()):
        assert "Computed, and so not proved: observation.state, action." in text
    assert "the values of observation.state, action, which are computed" in (release.root / "README.md").read_text()


def test_16_bit_pictures_never_become_white_video(project, monkeypatch):
    project.dataset |= encoded()
    for path in Path("raw/a").glob("data/*/*.parquet"):
        with damage.editing_rows(path) as rows:
            for row in rows:
                row[TOP]["bytes"] = png(np.full((32, 32), 700, np.uint16))
    monkeypatch.setattr(reader, "sample_picture", lambda _column: None)  # so that they are not known to be deep
    monkeypatch.setattr(to_video, "is_deep", lambda _content: False)
    monkeypatch.setattr(colours, "_colours", lambda *_: np.full((32, 32, 3), 255, np.uint8))
    with pytest.raises(UserError, match="holds uint16 values"):
        project.build()


@pytest.mark.parametrize("name", [DATA, "meta/info.json", "meta/extra.json"])
def test_a_change_between_the_proof_and_the_seal_is_refused(project, name):
    write_recording("raw/a", cameras=())
    with pytest.raises(UserError, match="changed after its proof"):
        project.build(before={"seal": lambda plan: (plan.folder / "release" / name).write_text("{}")})
