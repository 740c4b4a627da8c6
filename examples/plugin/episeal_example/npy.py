"""An export: one feature of each episode, as a NumPy file."""

from pathlib import Path

import numpy as np

from episeal.plugin import BadInputError, Code, Examined, Export, Findings, Manifest, Written, to_numpy
from episeal_example import NpySettings

FILE = "episodes/{:06d}.npy"


def write(export: Export[NpySettings]) -> Written:
    feature, release = export.settings.feature, export.recording
    if feature not in release.layout.features or not release.layout.features[feature].is_numeric:
        raise BadInputError(Code.EXPORT_FEATURE, f"the release has no numeric feature `{feature}`")
    (export.staging / "episodes").mkdir(parents=True)
    for episode in release.episodes():
        np.save(export.staging / FILE.format(episode.number), to_numpy(episode.rows[feature]))

    def read_back(root: Path, manifest: Manifest, findings: Findings, *, full: bool, threads: int) -> Examined:
        for episode in release.episodes():
            name = FILE.format(episode.number)
            if np.load(root / name).ravel().tolist() != np.ravel(episode.rows[feature].to_pylist()).tolist():
                findings.add(Code.PROOF_ROWS, "its values are not the release's", episode=episode.number, file=name)
        return Examined(checked=["every value against the release's"])

    usage = f"`episodes/` has `{feature}` of each episode, for `numpy.load`."
    return Written(export.manifest.episodes, header={}, usage=usage, read_back=read_back)


def check(root: Path, manifest: Manifest, findings: Findings, *, full: bool, threads: int) -> Examined:
    for episode in manifest.episodes:
        name = FILE.format(episode.index)
        try:
            frames = len(np.load(root / name, mmap_mode="r"))
        except (EOFError, FileNotFoundError, ValueError) as error:
            raise BadInputError(Code.FILE_UNREADABLE, "it is absent, or is not a NumPy file", name) from error
        if frames != episode.frames:
            findings.add(Code.PROOF_ROWS, "its length is not the release's", episode=episode.index, file=name)
    return Examined(checked=["each episode's length"])
