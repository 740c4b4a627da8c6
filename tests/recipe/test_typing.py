"""What the user typed is what is used, and all mistakes come at once, each with its line."""

import re
import sys
from pathlib import Path

import pytest

from episeal.launch.run import Run
from episeal.model.findings import UserError
from project import CHECKOUT, Running
from raw_files import write_aloha
from recordings import write_recording


def typed(text):
    Path("config").mkdir(exist_ok=True)
    Path("config/config.yaml").write_text(text)
    return Run({}, [])


def test_yaml_does_not_turn_text_into_other_numbers(project):
    dataset = typed("""
datasets:
  - name: 007
    exclude: [2026_12_01, 007, 1.10, no, 2026-12-01]
    max_skipped: 0.050
    encoding: {preset: 8}
    drop_duplicates: yes
    sources:
      - {path: 010, revision: 0123456, exclude_episodes: [000010, 08], relabel: {010: off}, task: 12:30}
""").datasets["007"]
    source = dataset.sources[0]
    assert dataset.exclude == ["2026_12_01", "007", "1.10", "no", "2026-12-01"]
    assert (dataset.max_skipped, dataset.encoding.preset, dataset.drop_duplicates) == (0.05, 8, True)
    assert (source.path, source.revision, source.task) == ("010", "0123456", "12:30")
    assert (source.exclude_episodes, source.relabel) == ([10, 8], {10: "off"})


def test_keys_of_several_types_keep_their_meaning(project):
    dataset = typed("""
datasets:
  - {name: set, kind: fields, sources: a, field: {dataset: d, unit: u, step: 1e-2, offset: 0, invalid: -.inf},
     listing: {subsets: {some: {night: yes, height: 1.50, scene: "007", seed: 0}}}}
""").datasets["set"]
    assert (dataset.field.step, dataset.field.invalid) == (0.01, float("-inf"))
    assert dataset.listing.subsets == {"some": {"night": True, "height": 1.5, "scene": "007", "seed": 0}}


@pytest.mark.parametrize(
    "keys",
    [
        "sources: [{path: a, episodes: [1:5]}]",
        "sources: [{path: a, episodes: [0x10]}]",
        "sources: a, max_skipped: 010",
        "sources: a, fps: true",
    ],
)
def test_what_cannot_be_used_as_typed_is_refused(project, keys):
    with pytest.raises(UserError, match=r"config\.yaml, line 1: "):
        typed(f"datasets: [{{name: set, {keys}}}]")


def test_plain_snakemake_uses_a_configfile_as_typed(project):
    for name in ("007", "7"):
        write_recording(f"raw/{name}", cameras=())
    Path("mine.yaml").write_text("datasets:\n  - {name: set, sources: raw/*, exclude: [007]}\n")
    command = [
        Path(sys.executable).with_name("snakemake"),
        "-s",
        CHECKOUT / "Snakefile",
        "-n",
        "--configfile",
        "mine.yaml",
    ]
    assert re.findall(r"new +(\d+):", Running(command, project.root).finish()) == ["7"]


def test_all_mistakes_come_at_once_in_a_dry_run(project):
    write_recording("raw/a", cameras=())
    write_aloha("arrays/b.hdf5")
    Path("r.csv").write_text("episode_id,decision\na#0,dorp\n")
    Path("mine.yaml").write_text("""datasets:
  - name: set
    on_eror: skip
    task: fold
    min_frames: many
    review: r.csv
    schema: 3dcov-train-v1
    sources:
      - path: raw/*
        fps: 30
        per_record:
          b: {episodes: [0]}
      - path: arrays/*
        min_frames: 8
      - rwa/*
  - {name: Set, sources: raw/a, encoding: {quality: 99, preset: slow}}
""")
    heading, *lines = project.run("-n", "--configfile", "mine.yaml", succeeds=False).splitlines()
    expected = [
        (3, "did you mean `on_error`"),
        (4, "it belongs at another level, in a source"),
        (5, "valid integer"),
        (7, "means nothing for `kind: lerobot`"),
        (10, "`fps` means nothing for a LeRobot folder"),
        (12, "a record of the source `arrays/*`"),
        (14, "it belongs at another level, in a dataset"),
        (15, "matches nothing"),
        (16, "less than or equal to 51"),
        (16, "the presets of av1"),
        (16, "several datasets are named"),
    ]
    assert heading == "The recipe cannot be used as it is:"
    for line, (number, text) in zip(lines[:-1], expected, strict=True):
        assert line.startswith(f"  mine.yaml, line {number}: ")
        assert text in line
    assert lines[-1].startswith("  r.csv, row 2: ")


@pytest.mark.parametrize(
    "keys",
    [
        {"per_record": {"a": {"rename": {"acton": "b"}}}},
        {"per_record": {"a": {"reorder": {"action": ["0"]}}}},
        {"per_record": {"a": {"exclude_episodes": [22]}}},
        {"exclude_episodes": [3]},
    ],
)
def test_skip_never_hides_a_mistake_of_the_recipe(project, keys):
    write_recording("raw/a", cameras=())
    write_recording("raw/b", cameras=(), source=2, lengths=[5, 5])
    with pytest.raises(UserError, match=r"source\.setting|has no episode"):
        project.build(on_error="skip", sources=[{"path": "raw/*"} | keys])
