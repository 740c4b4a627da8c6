"""With a bug in any export, or in any of its side files, the export is not sealed."""

import importlib
import json
import shutil

import numpy as np
import pytest

import edits
from episeal.exports import lerobot_v21, rlds, rlds_episodes, rlds_keys, tsfile_table
from episeal.model.findings import UserError
from episeal.recipe import plugins
from episeal.recipe.descriptors import Exporter
from project import faults
from recordings import STATE, TOP, WRIST, write_recording

REFUSED = r"proof\.rows|proof\.pictures|listing\.invalid|stats\.wrong|info\.|tasks\.|episodes\.|file\.missing"
RELATIVE = {"relative": ["elbow"], "horizon": 2}
SETTINGS = {"openpi": RELATIVE, "lerobot": RELATIVE, "gr00t": RELATIVE | {"version": "N1.7"}}

EXPORTERS = plugins.working(Exporter)


def build(project, form):
    for source, name in enumerate("ab"):
        write_recording(f"raw/{name}", source=source, cameras=(TOP, WRIST), codec="libx265", **edits.SMALL)
    splits = {"train": 1, "val": {"records": ["b"]}}
    keys = {"derive": {"action": f"{STATE} + 1"}, "splits": splits}
    return project.build(**keys, exports=[{"format": form} | SETTINGS.get(form, {})])


def wrapping(module, name, change):
    """Plants a bug that changes what a function returns."""

    def plant(monkeypatch, _form):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, **keys: change(function(*given, **keys)))

    return plant


def after_writing(change):
    """Plants a bug that changes the written folder, or what the exporter says of it."""

    def plant(monkeypatch, form):
        write = (exporter := importlib.import_module(EXPORTERS[form].module)).write
        monkeypatch.setattr(
            exporter, "write", lambda export: (written := write(export), change(export.staging, written))[0]
        )

    return plant


def editing(name, change):
    def edit(staging, _written):
        path, is_lines = staging / name, name.endswith(".jsonl")
        content = list(map(json.loads, path.read_text().splitlines())) if is_lines else json.loads(path.read_text())
        change(content)
        path.unlink()  # it may be a link to the release's
        path.write_text("\n".join(map(json.dumps, content)) if is_lines else json.dumps(content))

    return after_writing(edit)


def swap(mapping, one, other):
    mapping[one], mapping[other] = mapping[other], mapping[one]


def swap_splits(staging, _written):
    train, val, spare = (staging / f"meta/splits/{name}.json" for name in ("train", "val", "spare"))
    train.rename(spare)
    val.rename(train)
    spare.rename(val)


def one_late(pictures):
    pictures = list(pictures)
    return iter([pictures[0], *pictures[:-1]])


def give_every_episode_the_first_ones_pictures(monkeypatch, _form):
    images, first = rlds_episodes.Released.images, {}

    def of_first(self, camera, leaf):
        return iter(
            np.resize(first.setdefault(camera, list(images(self, camera, leaf))), (self.episode.frames, *leaf.shape))
        )

    monkeypatch.setattr(rlds_episodes.Released, "images", of_first)


def end_as_terminal(made):
    lists, errors = made
    return lists | {rlds_keys.TERMINAL.key: lists[rlds_keys.LAST.key]}, errors


def with_swapped_cameras(keys):
    swap(keys.of_features, TOP, WRIST)
    return keys


def with_swapped_columns(table):
    names = {"action_0": "action_1", "action_1": "action_0"}
    return table.rename_columns([names.get(name, name) for name in table.column_names])


def shift_mean(statistics):
    statistics["mean"][0] += 1


SWAPPED_SPLITS = after_writing(swap_splits)
SWAPPED_MODALITY = editing("meta/modality.json", lambda described: swap(described["video"], "top", "wrist"))
# By export, and by the file that the bug spoils. The key of rows, pictures and the card has no extension.
BUGS = {
    ("gr00t", "upside down"): wrapping(
        lerobot_v21, "pictures_at", lambda own: (one[::-1, :, ::-1].copy() for one in own)
    ),
    ("gr00t", "one frame late"): wrapping(lerobot_v21, "pictures_at", one_late),
    ("gr00t", "card"): after_writing(lambda _, written: written.payload["chosen_groups"].clear()),
    ("gr00t", "meta/modality.json"): SWAPPED_MODALITY,
    ("gr00t", "meta/stats.json"): editing("meta/stats.json", lambda stats: shift_mean(stats["action"])),
    ("gr00t", "meta/relative_stats.json"): editing("meta/relative_stats.json", lambda stats: stats.clear()),
    ("gr00t", "meta/splits/train.episodes.jsonl"): editing("meta/splits/train.episodes.jsonl", list.clear),
    ("lerobot-v2.1", "meta/splits/train.json"): SWAPPED_SPLITS,
    ("lerobot-v2.1", "meta/splits/val.json"): after_writing(
        lambda staging, _: (staging / "meta/splits/val.json").unlink()
    ),
    ("lerobot-v2.1", "meta/splits/train.stats.json"): editing(
        "meta/splits/train.stats.json", lambda stats: shift_mean(stats["action"])
    ),
    ("lerobot-v2.1", "meta/modality.json"): SWAPPED_MODALITY,
    ("lerobot-v2.1", "meta/stats.json"): editing("meta/stats.json", lambda stats: shift_mean(stats["action"])),
    ("lerobot-v2.1", "meta/info.json"): editing(
        "meta/info.json", lambda info: info["features"][STATE]["names"].reverse()
    ),
    ("lerobot-v2.1", "meta/tasks.jsonl"): editing("meta/tasks.jsonl", lambda lines: lines[0].update(task="other")),
    ("lerobot-v2.1", "meta/episodes.jsonl"): editing(
        "meta/episodes.jsonl", lambda lines: lines[0].update(tasks=["other"])
    ),
    ("lerobot-v2.1", "meta/episodes_stats.jsonl"): editing(
        "meta/episodes_stats.jsonl", lambda lines: shift_mean(lines[0]["stats"]["action"])
    ),
    ("openpi", "card"): after_writing(
        lambda _, written: written.payload.update(mask=[not one for one in written.payload["mask"]])
    ),
    ("openpi", "assets/norm_stats.json"): editing(
        "assets/norm_stats.json", lambda stats: shift_mean(stats["norm_stats"]["state"])
    ),
    ("lerobot", "card"): after_writing(lambda _, written: written.payload["absolute"].pop()),
    ("lerobot", "meta/splits/train.json"): SWAPPED_SPLITS,
    ("lerobot", "meta/info.json"): editing("meta/info.json", lambda info: info.update(robot_type="other")),
    ("rlds", "pictures"): give_every_episode_the_first_ones_pictures,
    ("rlds", "terminal"): wrapping(rlds, "lists_of", end_as_terminal),
    ("rlds", "set/1.0.0/features.json"): wrapping(rlds, "plan_keys", with_swapped_cameras),
    ("rlds", "set/1.0.0/dataset_info.json"): editing("set/1.0.0/dataset_info.json", lambda info: info["splits"].pop()),
    ("rlds", rlds_keys.DESCRIPTION): editing(rlds_keys.DESCRIPTION, lambda described: described.update(fps=5)),
    ("tsfile", "rows"): wrapping(tsfile_table, "as_table", with_swapped_columns),
    ("tsfile", "meta/splits/train.json"): SWAPPED_SPLITS,
    ("tsfile", "meta/info.json"): editing(
        "meta/info.json", lambda info: info["tsfile_conversion"]["flattened_features"]["action"].reverse()
    ),
}
QUICK = {("gr00t", "upside down"), ("rlds", "pictures"), ("lerobot-v2.1", "meta/splits/train.json")}


@pytest.mark.parametrize(
    ("form", "what"), [key if key in QUICK else pytest.param(*key, marks=pytest.mark.integration) for key in BUGS]
)
def test_an_export_with_a_planted_bug_is_not_sealed(project, monkeypatch, form, what):
    BUGS[form, what](monkeypatch, form)
    with pytest.raises(UserError, match=REFUSED):
        build(project, form)
    assert not (project.results / "exports" / form).exists()


@pytest.mark.parametrize("form", EXPORTERS)
def test_every_export_and_side_file_has_a_planted_bug(project, form):
    build(project, form)
    side_files = {name for name in project.export(form).manifest["files"] if name.endswith((".json", ".jsonl"))}
    assert form in {planted for planted, _ in BUGS}
    assert side_files - {what for _, what in BUGS} == set()


def test_check_finds_swapped_splits_without_the_checksums(project):
    copy = shutil.copytree(build(project, "lerobot").root, project.root / "copy")
    for folder in (copy, *filter(lambda path: path.is_dir(), copy.rglob("*"))):
        folder.chmod(0o755)
    swap_splits(copy, None)
    assert "listing.invalid" in faults(copy)
