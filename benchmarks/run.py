"""`make bench`: episeal beside its peers, on generated inputs. Give names of benchmarks to run only those."""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

import inputs
from measure import measure

from episeal.check import check

HERE = Path(__file__).resolve().parent
WORK = HERE / "work"
EPISEAL = [sys.executable, "-m", "episeal"]
EPISODES, FRAMES = 355, 163_768


def project(name, **dataset):
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "config").mkdir(parents=True)
    (folder / "config/config.yaml").write_text(json.dumps({"datasets": [{"name": "bench", **dataset}]}))
    os.sync()  # so that writing the inputs back to disk is not charged to whoever runs next
    return folder


def build(folder, *arguments):
    return measure(*EPISEAL, "run", *arguments, "--cores", "all", cwd=folder)


def assert_frames(root, frames):
    assert json.loads((root / "meta/info.json").read_text())["total_frames"] == frames


def assert_sound(folder, frames):
    assert_frames(folder / "results/bench/release", frames)
    assert check(folder / "results/bench/release", threads=2).is_sound


def recordings(name, *shape):
    if not (WORK / name).exists():
        inputs.write_recordings(WORK / name, *shape)
    return WORK / name


def compared(what, ours, theirs):
    print(f"{what}: episeal {ours}; peer {theirs}; {theirs.seconds / ours.seconds:.2f} times as fast", flush=True)


def merge(lerobot):
    sources = recordings("lab", 12, EPISODES, FRAMES, [(144, 192)] * 3)
    folder = project("merge", sources=[f"{sources}/day*"])
    ours = build(folder)
    assert_sound(folder, FRAMES)
    for options in ([], ["checked"], ["checked", "no-concatenation"]):
        output = project("peer") / "merged"
        theirs = measure(lerobot, HERE / "lerobot_peer.py", "merge", sources, output, *options)
        assert_frames(output, FRAMES)
        compared(f"merge, beside lerobot's ({', '.join(options) or 'merge alone'})", ours, theirs)


def alone(what, write, **dataset):
    """Builds from one generated source, and removes all of it, as these are large."""
    folder = project("alone", **dataset)
    write(folder)
    os.sync()
    print(f"{what}: {build(folder)}", flush=True)
    assert check(folder / "results/bench/release", threads=2).is_sound
    shutil.rmtree(folder)


def convert(_lerobot):
    for demos, frames, cameras, size in ((1, 3000, 3, (480, 640)), (30, 50, 2, (128, 128)), (300, 50, 2, (128, 128))):
        alone(
            f"convert {demos} x {frames} frames x {cameras} cameras of {size[1]}x{size[0]}",
            lambda folder, shape=(demos, frames, cameras, size): inputs.write_demos(folder / "a.hdf5", *shape),
            sources=[{"path": "a.hdf5", "fps": 30, "task": "sort"}],
        )


def field(_lerobot):
    quantisation = {"dataset": "rss_dbm", "unit": "dBm", "step": 0.01, "offset": 32768}
    shape = (30, 24, 512, 512)
    alone(
        "pack 30x24x512x512",
        lambda folder: inputs.write_field(folder / "a", shape),
        kind="fields",
        sources=["a"],
        field=quantisation,
    )


def store(_lerobot):
    for episodes in (20, 100):
        alone(
            f"store of {episodes} episodes of 500 steps",
            lambda folder, episodes=episodes: inputs.write_buffer(folder / "a.zarr", episodes, 500),
            kind="zarr",
            schema="3dcov-train-v1",
            sources=["a.zarr"],
        )


def export(_lerobot):
    sources = recordings("lab", 12, EPISODES, FRAMES, [(144, 192)] * 3)
    folder = project("export", sources=[f"{sources}/day*"], exports=["tsfile", "lerobot-v2.1"])
    build(folder, "results/bench/release.json")
    for form in ("tsfile", "lerobot-v2.1"):
        print(f"export {form}: {build(folder, f'results/bench/exports/{form}.json')}", flush=True)
        assert check(folder / "results/bench/exports" / form, threads=2).is_sound


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (merge, export, convert, field, store)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lerobot", required=True, type=os.path.abspath, help="the Python of lerobot's environment")
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    arguments = parser.parse_args()
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](arguments.lerobot)
