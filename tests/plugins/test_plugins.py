"""examples/plugin, installed as a user would: working, upgraded, broken and gone."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import episeal
from episeal.model.findings import UserError
from episeal.recipe.loading import read_datasets
from project import Running, blocks, command, faults
from recordings import write_recording

pytestmark = pytest.mark.integration
TABLES = {"path": "raw/*.csv", "fps": 30, "delimiter": ";"}
NAMED = "of the plug-in episeal-example 1.0.0"
FORMAT_IS_BROKEN = f"the format `csv` {NAMED} is broken"


@pytest.fixture
def lab(project, site):
    Path("raw").mkdir()
    Path("raw/wipe.csv").write_text("1;2\n3;4\n50;6\n")
    Path("raw/fold.csv").write_text("7;8\n9;10\n")
    (recipe,) = blocks("docs/extending.md", "yaml")
    project.dataset = yaml.safe_load(recipe)["datasets"][0] | {"name": "set"}
    project.recipe()
    return project


def refusal(project, **keys):
    with pytest.raises(UserError) as raised:
        project.build(**keys)
    return str(raised.value)


def assert_built(lab):
    jumps = [finding for finding in lab.release.findings("warning") if finding["code"] == "rows.jump"]
    assert [(finding["record"], finding["message"]) for finding in jumps] == [("wipe", "`action` jumps by 47")]
    assert [row["episode_id"] for row in lab.release.sheet] == ["fold#0", "wipe#0"]
    assert np.load(lab.export("npy").root / "episodes/000001.npy").tolist() == [[1, 2], [3, 4], [50, 6]]
    assert lab.release.manifest["libraries"]["episeal-example"] == "1.0.0"
    assert faults(lab.release.root) == faults(lab.export("npy").root) == set()


def test_snakemake_builds_with_the_example_and_again_with_its_next_version(lab, site):
    lab.run("--cores", "2")
    assert_built(lab)
    assert "An action jumps." in (lab.release.root / "README.md").read_text()
    assert "An action jumps." in lab.report
    assert lab.stale() == {}

    site.upgrade()
    assert "episeal-example was 1.0.0, and is 1.1.0" in lab.run("-n")
    site.edit("table.py", "    if not actions.size", "    actions *= 2\n    if not actions.size")
    assert lab.build().manifest["libraries"]["episeal-example"] == "1.1.0"
    assert np.load(lab.export("npy").root / "episodes/000000.npy").tolist() == [[14, 16], [18, 20]]


@pytest.mark.xdist_group("conda")
@pytest.mark.exhaustive
def test_conda_jobs_borrow_the_plugin_and_nothing_beside_it(lab, site, readers):
    (site.folder / "neighbour.py").touch()
    probe = "import importlib.util\n\nassert importlib.util.find_spec('neighbour') is None\nimport numpy"
    site.edit("table.py", "import numpy", probe)
    run = [sys.executable, "-m", "episeal", "run", "--sdm", "conda", "--conda-prefix", readers / "rule-environments"]
    Running(run, lab.root, env=os.environ | {"PATH": f"{readers}/conda/condabin:{os.environ['PATH']}"}).finish()
    assert_built(lab)


def test_its_entry_points_import_nothing_heavy(site):
    code = "import sys, episeal_example; print(*{'av', 'numpy', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_parsing_the_snakefile_and_loading_a_plan_import_no_plugin(lab):
    Path("plan.json").write_text(lab.plan()[0].model_dump_json(by_alias=True))
    load = "import sys; from episeal.launch.launcher import Path, Plan; plan = Plan.load(Path('plan.json'))"
    code = f"{load}; print('episeal_example' in sys.modules, plan.dataset.sources[0].given['delimiter'])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", ";"]


def test_init_finds_its_files_and_asks_for_its_required_keys(lab):
    assert "Fill in fps" in command("init", "other", "--from", "raw")
    assert "*.csv" in Path("other/config/config.yaml").read_text()


def test_a_kept_recipe_has_its_keys(lab):
    release = lab.build(check={"jumps": None}).root
    (kept,) = read_datasets(lab.results / f"recipes/{release.name}/recipe.yaml")
    assert (kept.sources[0].of_plugins, kept.check.of_plugins) == ({"delimiter": ";"}, {"jumps": {}})


def test_each_setting_is_in_a_cache_key(lab):
    lab.build()
    assert "rows.jump" not in lab.build(check={"jumps": None}).codes("warning")
    assert "rows.jump" not in lab.build(check={}).codes("warning")
    assert "no numeric feature `grip`" in refusal(lab, exports=[{"format": "npy", "feature": "grip"}])
    assert "csv.table" in refusal(lab, sources=[TABLES | {"delimiter": "|"}])


@pytest.mark.parametrize(("keys", "stale"), [({"check": {"jumps": {}}}, {"a": "changed"}), ({"exports": "npy"}, {})])
def test_a_new_version_redoes_only_what_the_plugin_made_or_judged(project, site, keys, stale):
    write_recording("raw/a", cameras=())
    project.build(**keys)
    site.upgrade()
    assert project.stale() == stale
    project.build()
    assert ("exported npy" in project.said) == ("exports" in keys)


def test_a_plugin_that_is_not_used_changes_nothing(project, site):
    write_recording("raw/a", cameras=())
    Path("raw/notes.txt").write_text("no recording")
    release = project.build(on_error="skip").root.name
    site.edit("__init__.py", "from pydantic", "import absent\nfrom pydantic")
    assert FORMAT_IS_BROKEN in refusal(project)  # it may be the one that reads notes.txt
    project.build(sources="raw/a")
    assert f"{FORMAT_IS_BROKEN}: ModuleNotFoundError: No module named 'absent'" in project.said
    site.uninstall()
    project.dataset["sources"] = ["raw/*"]
    assert project.clean_release() == release


def test_its_records_take_transforms_and_its_faults_can_be_skipped(lab):
    Path("raw/torn.csv").write_text("1;2\n3\n")
    source = TABLES | {"robot_type": "arm", "derive": {"grip": "action[1]"}, "task": "tidy"}
    release = lab.build(sources=[source], drop_features="action", on_error="skip", exports=[])
    assert (release.info["robot_type"], release.info["total_frames"]) == ("arm", 5)
    assert ("grip" in release.info["features"], "action" in release.info["features"]) == (True, False)
    assert release.codes("fault") == {"csv.table"}
    assert [bool(row["fingerprint"]) for row in release.sheet] == [True, True, False]


WITH_CAMERA = """
    from dataclasses import replace
    from episeal.plugin import PictureStream

    def pictures():
        return (np.full((32, 32, 3), LEVEL, np.uint8) for _ in actions)

    camera = Feature(dtype="video", shape=[32, 32, 3], names=["height", "width", "channels"])
    features = plain.layout.features | {"observation.images.top": camera}
    episode = Episode(0, rows, {"observation.images.top": PictureStream(pictures)})
    return replace(plain, layout=Layout(fps=settings.fps, features=features), episodes=lambda: iter([episode]))
"""


def test_its_pictures_are_encoded_again_by_a_new_version_and_may_be_dropped(lab, site):
    def videos():
        return [path.read_bytes() for path in sorted(lab.build().root.glob("videos/**/*.mp4"))]

    site.edit("table.py", "return Recording", "plain = Recording")
    site.edit("table.py", "{path.name},\n    )\n", "{path.name},\n    )\n" + WITH_CAMERA.replace("LEVEL", "60"))
    dark = videos()
    site.upgrade()
    site.edit("table.py", "60,", "1 // 0,")
    assert "the format `csv` of the plug-in episeal-example 1.1.0: ZeroDivisionError" in refusal(lab, on_error="skip")
    site.edit("table.py", "1 // 0,", "200,")
    assert len(bright := videos()) == len(dark) > 0
    assert set(bright).isdisjoint(dark)
    lab.dataset["drop_features"] = "observation.images.top"
    assert videos() == []


def test_mistakes_in_its_keys_have_their_lines(lab):
    write_recording("raw/a", cameras=())
    Path("config/config.yaml").write_text(
        "datasets:\n- name: set\n  sources:\n"
        "  - {path: raw/wipe.csv, fps: 30, delimiter: long}\n"
        "  - {path: raw/fold.csv, fps: 30, delimeter: ';'}\n"
        "  - {path: raw/a, delimiter: ';'}\n"
        "  exports:\n  - {format: npy, horizon: 5}\n  - {format: rlds, feature: action}\n  - npz\n"
        "  check:\n    jumps:\n      limit: -1\n    jumbs: {}\n"
    )
    said = refusal_of_file()
    for line, text in [
        (4, "delimiter: String should have at most 1 character"),
        (5, "unknown key `delimeter`: did you mean `delimiter`?"),
        (8, "`horizon` means nothing for `format: npy`"),
        (9, "`feature` means nothing for `format: rlds`"),
        (10, "there is no export `npz`. Choose from tsfile, lerobot-v2.1, rlds, openpi, gr00t, lerobot, npy."),
        (13, "check.jumps.limit: Input should be greater than 0"),
        (14, "unknown key `jumbs`: did you mean `jumps`?"),
    ]:
        assert any(f"line {line}:" in mistake and text in mistake for mistake in said.splitlines()), said
    said = refusal(
        lab, sources=["raw/wipe.csv", {"path": "raw/a", "delimiter": ";"}, TABLES | {"path": "raw/fold.csv", "rate": 5}]
    )
    assert "sources[0].fps: this key is required" in said
    assert "sources[1].delimiter: `delimiter` means nothing for a LeRobot folder" in said
    assert "sources[2].rate: `rate` means nothing for a CSV table" in said


def refusal_of_file():
    with pytest.raises(UserError) as raised:
        read_datasets(None)
    return str(raised.value)


BREAKS = {
    "syntax": ("__init__.py", "CSV = Format(", "CSV = Format((", f"{FORMAT_IS_BROKEN}: SyntaxError"),
    "type": ("entry_points.txt", ":CSV", ":NPY", "names a Exporter, not an `episeal.plugin.Format`"),
    "settings": (
        "__init__.py",
        "settings=NpySettings",
        "settings=dict",
        "not derived from `episeal.plugin.ExportSettings`",
    ),
    "name": ("entry_points.txt", "csv =", "hdf5 =", "the format name `hdf5` is taken by the format `hdf5` of episeal"),
    "key": (
        "__init__.py",
        "    delimiter:",
        "    clock: int = 0\n    delimiter:",
        "the source key `clock` is taken by",
    ),
    "suffix": ("__init__.py", '(".csv",)', '(".csv", ".h5")', "the suffix `.h5` is taken by"),
    "code": (
        "__init__.py",
        '"rows.jump"',
        '"rows.value"',
        f"{NAMED} is broken: the code `rows.value` is taken by episeal",
    ),
    "library": (
        "__init__.py",
        '"pyarrow"',
        '"absent"',
        f"absent is not installed, and the format `csv` {NAMED} needs it",
    ),
    "late import": ("table.py", "import numpy", "import absent\nimport numpy", f"`csv` {NAMED}: ModuleNotFoundError"),
    "reader": (
        "table.py",
        "actions.shape[1]",
        "actions.shape[2]",
        f"`csv` {NAMED}: IndexError: tuple index out of range (table.py",
    ),
    "result": ("table.py", "return Recording", "Recording", "returned NoneType, not Recording"),
    "layout": ("table.py", '"float32"', '"float64"', f"`csv` {NAMED}: its episode 0 has `action` as"),
    "lost episode": ("table.py", "[Episode(0, rows)]", "[]", "neither gave its episode 0 nor reported a fault"),
    "side file": (
        "table.py",
        "{path.name}",
        "{path.name, 'tasks.txt'}",
        "it uses tasks.txt, which is outside its source",
    ),
    "no task": ("table.py", "[path.stem]", "[None]", "`task_index` with other values than text"),
    "check": ("jumps.py", "settings.limit", "settings.absent", f"the check `jumps` {NAMED}: AttributeError"),
    "writer": ("npy.py", "parents=True", "absent=True", f"the export `npy` {NAMED}: TypeError"),
    "proof": ("npy.py", ".ravel()", ".absent()", f"the export `npy` {NAMED}: AttributeError"),
    "wrong values": (
        "npy.py",
        "to_numpy(episode.rows[feature])",
        "-to_numpy(episode.rows[feature])",
        "not the release's",
    ),
}


@pytest.mark.parametrize("how", BREAKS)
def test_a_broken_plugin_is_named_and_no_recording_is_blamed(lab, site, how):
    file, old, new, expected = BREAKS[how]
    site.edit(file, old, new)
    assert expected in refusal(lab, on_error="skip")
    assert not [path for path in lab.results.rglob("*.json") if '"rejected"' in path.read_text()]


def test_a_reader_may_give_numpys_numbers(lab, site):
    site.edit("table.py", "Episode(0, rows)", "Episode(np.int64(0), rows, metadata={'label.mass': np.float32(2)})")
    assert {row["label.mass"] for row in lab.build().sheet} == {"2.0"}


def test_a_failing_plugin_shows_no_traceback(lab, site):
    *edit, expected = BREAKS["reader"]
    site.edit(*edit)
    assert expected in lab.run(succeeds=False)


def test_two_packages_cannot_share_a_name(lab, site):
    site.add_rival("[episeal.exports]\nnpy = episeal_rival:NPY\n")
    assert f"{NAMED} is broken: the export name `npy` is taken by the export `npy` of the plug-in rival 2" in refusal(
        lab
    )


@pytest.mark.parametrize(("step", "needed"), [("convert", "the format `csv`"), ("export", "the export `npy`")])
def test_a_job_without_the_plugin_stops(lab, site, step, needed):
    said = refusal(lab, on_error="skip", before={step: lambda _plan: site.uninstall()})
    assert f"This job needs {needed}, but its plug-in is not installed" in said


def test_a_job_with_another_version_stops(lab, site):
    said = refusal(lab, before={"convert": lambda _plan: site.upgrade()})
    assert "This job has episeal-example 1.1.0, and the run was planned for 1.0.0" in said


def test_its_release_opens_and_checks_without_it(lab, site):
    Path("raw/wipe.csv").write_text("1,2\n500,6\n")
    Path("raw/fold.csv").write_text("1,2,3\n4\n")
    release = lab.build(sources=[{"path": "raw/*", "fps": 30}], on_error="skip").root
    site.uninstall()

    assert episeal.check(release)
    assert episeal.open(release).id == release.name
    said = command("check", str(lab.export("npy").root))
    assert "needs the plug-in episeal-example, which is not installed" in said.partition("Not checked:")[2]
    changed = lab.export("npy").root / "episodes/000000.npy"
    changed.chmod(0o644)
    changed.write_bytes(b"other")
    assert faults(lab.export("npy").root) == {"seal.changed"}
    assert "was read by the plug-in episeal-example" in refusal(lab, check={}, exports=[])


def test_an_archived_source_keeps_its_release(lab):
    release = lab.build(sources=[TABLES | {"archived": True}], check={}).root
    for path in list(Path("raw").iterdir()):
        path.unlink()
    assert lab.build(forced=["merge"]).root == release
