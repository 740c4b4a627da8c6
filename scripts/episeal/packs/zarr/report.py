"""What report.html shows of stores: their arrays, and point clouds with their strokes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episeal.formats.arrays.zarr_store import open_zarr
from episeal.model.findings import Finding
from episeal.model.selection import spread
from episeal.packs.zarr.check import STORE
from episeal.packs.zarr.payload import Payload
from episeal.packs.zarr.release import categories
from episeal.packs.zarr.schema import ACTION, CLOUD, PADDING, STROKES
from episeal.recipe.stores import Preprocessing
from episeal.work.build import Build

EPISODES_DRAWN, POINTS_DRAWN, TOKENS_DRAWN = 48, 1500, 3000
SIDE = 400
# Rows: the page's right and down, for a view from above one corner with z up.
VIEW = np.array([[0.8, -0.6, 0], [-0.27, -0.36, -0.89]])


def report(build: Build, findings: list[Finding], release: Path | None) -> dict[str, Any]:
    found = list(categories(build))
    each = min(8, -(-EPISODES_DRAWN // max(len(found), 1)))
    settings = build.plan.dataset.preprocessing
    return {
        "stores": [
            {
                "category": category,
                "arrays": payload.arrays,
                "drawings": list(_drawings(release / STORE.format(category), payload, settings, each))
                if release and place < EPISODES_DRAWN
                else [],
            }
            for place, (category, _, payload) in enumerate(found)
        ]
    }


def _drawings(store: Path, payload: Payload, settings: Preprocessing, most: int) -> Iterator[dict[str, Any]]:
    shapes = {name: array["shape"][1:] for name, array in payload.arrays.items()}
    if len(shapes.get(CLOUD, ())) != 2 or shapes[CLOUD][1] < 3:
        return
    has_strokes = shapes.get(STROKES) == [] and shapes.get(ACTION) == [settings.published()["action_dim"]]
    tree = open_zarr(store)
    starts = np.cumsum([0, *(episode.steps for episode in payload.episodes)]).tolist()
    for index in spread(range(len(payload.episodes)), most):
        cloud, strokes = tree.array(CLOUD).read(range(index, index + 1))[0, :POINTS_DRAWN, :3], []
        if has_strokes:
            rows = range(starts[index], starts[index + 1])[:TOKENS_DRAWN]
            tokens, ids = tree.array(ACTION).read(rows), tree.array(STROKES).read(rows)
            real = (tokens != PADDING).any(axis=1)
            positions = tokens.reshape(len(tokens), settings.lambda_points, -1)[..., :3]
            strokes = [positions[real & (ids == stroke)].reshape(-1, 3) for stroke in np.unique(ids[real])]
        points, *lines = _on_the_page([cloud, *strokes])
        episode = payload.episodes[index]
        yield {
            "name": episode.details.get("sample_id", f"episode {episode.number}"),
            "steps": episode.steps,
            "points": points,
            "strokes": lines,
        }


def _on_the_page(shapes: list[NDArray[Any]]) -> list[list[list[int]]]:
    flat = [shape @ VIEW.T for shape in shapes]
    low, high = np.vstack(flat).min(axis=0), np.vstack(flat).max(axis=0)
    zoom = 0.92 * SIDE / ((high - low).max() or 1)
    return [np.rint((points - (low + high) / 2) * zoom + SIDE / 2).astype(int).tolist() for points in flat]
