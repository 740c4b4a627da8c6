"""Reads a folder of meshes and painting trajectories in PaintNet's layout."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import trimesh
from numpy.typing import NDArray

from episeal.model.codes import Code
from episeal.model.findings import BadInputError, Findings
from episeal.model.misnamed import Lookalikes
from episeal.model.record import digest_of
from episeal.packs.zarr.content import Column, Piece, SourceArrays
from episeal.packs.zarr.schema import ACTION, CLOUD, STROKES
from episeal.packs.zarr.strokes import tokenise
from episeal.packs.zarr.trajectory import read_trajectory
from episeal.recipe.stores import Preprocessing
from episeal.runtime.progress import with_progress
from episeal.storage import files
from episeal.storage.failures import reading

SPLIT = "train_split.json"
# The mean radius of each published category's training meshes, in millimetres, as MaskPlanner fixes them.
PUBLISHED_SCALES = {
    "windows-v2": 1014.656040950315,
    "cuboids-v2": 889.6556509728579,
    "shelves-v2": 424.2046732264433,
    "containers-v2": 884.1423249856435,
    "windows-v1": 1157.9744613449216,
    "cuboids-v1": 888.7967305471634,
    "shelves-v1": 905.4091900499023,
}
FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class PaintedObject:
    id: str
    mesh_file: str
    trajectory_file: str
    centre: NDArray[np.float64]
    radius: float


def _surface(root: Path, name: str) -> trimesh.Trimesh:
    # Only the geometry, so that the loader follows no reference to a material or texture.
    lines = [line for line in files.read_text(root, name).split("\n") if line.split()[:1] in (["v"], ["f"])]
    plain = (" ".join(word.partition("/")[0] for word in line.split()) for line in lines)
    with reading("the mesh", name):
        mesh = trimesh.load_mesh(io.StringIO("\n".join(plain)), file_type="obj", process=False, skip_materials=True)
        if not mesh.area > 0:
            raise ValueError("it has no surface")
    return mesh


def _sample(root: Path, present: dict[str, Path], sample_id: str) -> PaintedObject:
    mesh_file, trajectory_file = f"{sample_id}/{sample_id}.obj", f"{sample_id}/trajectory.txt"
    for name in (mesh_file, trajectory_file):
        if name not in present:
            raise Lookalikes(present).absent(name, "the file is absent")
    # Every `v` line counts for the centre. A mesh library would merge some and drop the unused.
    words = (line.split() for line in files.read_text(root, mesh_file).split("\n"))
    with reading("the mesh", mesh_file):
        vertices = np.array([line[1:4] for line in words if line[:1] == ["v"]], np.float64).reshape(-1, 3)
        if not (len(vertices) and np.isfinite(vertices).all() and np.ptp(vertices, axis=0).any()):
            raise ValueError("its vertices are absent, not finite or all the same")
    centre = vertices.mean(axis=0)
    return PaintedObject(
        sample_id, mesh_file, trajectory_file, centre, float(np.linalg.norm(vertices - centre, axis=1).max())
    )


def _scales(samples: dict[int, PaintedObject], category: str, settings: Preprocessing) -> dict[int, float]:
    if settings.normalization == "per-mesh":
        return {number: sample.radius for number, sample in samples.items()}
    if settings.normalization == "none" or not samples:
        return dict.fromkeys(samples, 1.0)
    mean_radius = float(np.mean([sample.radius for sample in samples.values()]))
    return dict.fromkeys(samples, settings.scale or PUBLISHED_SCALES.get(category, mean_radius))


def open_meshes(root: Path, category: str, settings: Preprocessing, findings: Findings) -> SourceArrays:
    ids, present = files.read_json(root, SPLIT), files.list_files(root).files
    if not isinstance(ids, list) or not all(isinstance(name, str) for name in ids):
        raise BadInputError(Code.FILE_UNREADABLE, "the file is not a list of folder names", SPLIT)
    samples = {}
    for number, sample_id in enumerate(ids):
        with findings.catching(episode=number):
            samples[number] = _sample(root, present, sample_id)
    scales = _scales(samples, category, settings)
    tokens, strokes = {}, {}
    for number, sample in with_progress(samples.items(), len(samples), f"{category}: trajectories read"):
        with findings.catching(episode=number):
            found = tokenise(read_trajectory(root, sample.trajectory_file), sample.centre, scales[number], settings)
            tokens[number], strokes[number] = (values.astype(FLOAT32) for values in found)

    def clouds() -> Iterator[Piece]:
        for number in with_progress(tokens, len(tokens), f"{category}: surfaces sampled"):
            sample, points = samples[number], np.zeros((settings.pc_points, 3))
            with findings.catching(episode=number):
                # Seeded by the object, so that its cloud does not depend on the others.
                seed = int(digest_of([settings.seed, sample.id])[:8], 16)
                points = trimesh.sample.sample_surface(_surface(root, sample.mesh_file), settings.pc_points, seed=seed)[
                    0
                ]
            yield number, ((points - sample.centre) / scales[number]).astype(FLOAT32)[None]

    columns = {
        ACTION: Column(FLOAT32, (settings.published()["action_dim"],), False, lambda: iter(tokens.items())),
        STROKES: Column(FLOAT32, (), False, lambda: iter(strokes.items())),
        CLOUD: Column(FLOAT32, (settings.pc_points, 3), True, clouds),
    }
    return SourceArrays(
        lengths={number: len(tokens[number]) if number in tokens else None for number in range(len(ids))},
        columns=columns,
        origin={"format": "meshes", "preprocessing": settings.model_dump(mode="json")},
        used_files={
            SPLIT,
            *(name for sample in samples.values() for name in (sample.mesh_file, sample.trajectory_file)),
        },
        details={
            n: {"sample_id": sample.id, "centroid": sample.centre.tolist(), "scale": scales[n]}
            for n, sample in samples.items()
        },
        filtered={number: "no stroke is long enough for a token" for number, found in tokens.items() if not len(found)},
    )
