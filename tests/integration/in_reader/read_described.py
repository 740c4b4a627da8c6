"""Runs with mlcroissant, datasets and tsfile: reads each folder through its Croissant file, or a TsFile's card."""

import json
import sys
from pathlib import Path

import datasets
import mlcroissant


def read(root):
    described = mlcroissant.Dataset(root / "croissant.json")
    tables = {table.id: list(described.records(table.id)) for table in described.metadata.record_sets}
    series = datasets.load_dataset(str(root), split="train") if list(root.glob("data/*.tsfile")) else []
    return {"tables": tables, "series_lengths": sorted(len(row["time"]) for row in series)}


def as_json(value):
    return value.decode() if isinstance(value, bytes) else value.tolist()


print(json.dumps([read(Path(root)) for root in sys.argv[1:]], default=as_json))
