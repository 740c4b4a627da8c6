"""Trying a recipe again and again: a small build, and edits that should cost little."""

import inputs
from measure import CommandError, median
from project import Row, project

SMALL_FRAMES = 141
RESIZED_EPISODES, RESIZED_FRAMES = 12, 3600


def small(_peers):
    sources, beside = ["raw/day*"], "importing five libraries"
    with project(sources=sources, license="mit") as lab:
        inputs.write_recordings(lab.folder / "raw", 1, 3, SMALL_FRAMES, [(96, 128)] * 2, widths=(7, 7))
        clean, imports = lab.typical_build(), lab.peer("import_libraries")
        lab.assert_sound(frame=SMALL_FRAMES)
        yield Row(f"Build {SMALL_FRAMES} frames", clean.seconds, beside, imports.seconds, 3, clean.job_mb)

        lab.recipe(sources=sources, license="cc-by-4.0")
        edited = lab.typical_rebuild()
        assert "license: cc-by-4.0" in (lab.release / "README.md").read_text()
        yield Row("Edit their licence", edited.seconds, beside, imports.seconds, 2.5, edited.job_mb)


def preview(_peers):
    derive = {"action": "radians(action)"}
    with project(sources=["raw/day*"], resize={"*": [240, 320]}, trim={"start": 0.5}, derive=derive) as lab:
        inputs.write_recordings(lab.folder / "raw", 2, RESIZED_EPISODES, RESIZED_FRAMES, [(480, 640)] * 2)
        shown = median(lambda: lab.episeal("preview", "bench"))
        assert (lab.folder / "results/bench/preview.html").read_text().count("<img") == 16
        yield Row("Preview one episode, with resized cameras", shown.seconds, "", 3, 1, shown.job_mb)


def resized(_peers):
    dataset, beside = {"sources": ["raw/day*"], "resize": {"*": [240, 320]}}, "our clean build"
    with project(**dataset) as lab:
        inputs.write_recordings(lab.folder / "raw", 2, RESIZED_EPISODES, RESIZED_FRAMES, [(480, 640)] * 2)
        clean, first = lab.typical_build(), lab.release.resolve().name

        lab.recipe(**dataset, derive={"action": "radians(acton)"})
        assert "acton" in _refusal(lab)
        dataset["derive"] = {"action": "radians(action)"}
        lab.recipe(**dataset)
        mended = lab.typical_rebuild()
        assert lab.release.resolve().name != first
        lab.assert_sound(frame=RESIZED_FRAMES)
        yield Row("Mend a typo, with resized cameras", mended.seconds, beside, clean.seconds, 0.2, mended.job_mb)

        lab.recipe(dataset | {"name": "second", "derive": {"action": "2 * action"}}, **dataset)
        added = lab.typical_rebuild()
        lab.assert_sound(lab.folder / "results/second/release", frame=RESIZED_FRAMES)
        yield Row("Add a second dataset of them", added.seconds, beside, clean.seconds, 0.2, added.job_mb)


def _refusal(lab):
    try:
        lab.build()
    except CommandError as refused:
        return str(refused)
    raise AssertionError("the build did not stop at the typo")
