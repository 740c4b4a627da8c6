"""Generates small example recordings for each kind of dataset."""

import shutil
from pathlib import Path

from episeal.demo.aloha import write_aloha
from episeal.demo.folders import write_folders
from episeal.demo.lerobot import write_recording
from episeal.demo.painting import write_painted_boxes
from episeal.demo.radio import write_radio_fields


def write_examples(folder: Path) -> None:
    """Writes the examples. The folder appears atomically, so an interrupted run leaves no partial example."""
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    write_recording(partial / "lab/monday", seed=1, colours=["red", "red", "blue"])
    write_recording(partial / "lab/tuesday", seed=2, colours=["blue", "green", "green"], wall_clock=True)
    write_recording(partial / "lab/wednesday", seed=3, colours=["green", "red"])
    write_aloha(partial / "aloha", seed=4, episodes=2)
    write_folders(partial / "bench", seed=7, episodes=2)
    write_radio_fields(partial / "radio", seed=5)
    write_painted_boxes(partial / "boxes", seed=6, count=4)
    partial.rename(folder)
