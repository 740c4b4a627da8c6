"""The versions of the libraries that write bytes. A plan states them, and each job confirms that it has them."""

import functools
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from episeal.model.findings import UserError

OF_FORMULAS = ("scipy", "simpleeval")
OF_MESSAGES = ("mcap", "protobuf", "rosbags")
OF_RECORDS = {
    "lerobot": (
        "av",
        "h5py",
        "hdf5plugin",
        "imagecodecs",
        "numcodecs",
        "numpy",
        "pillow",
        "pyarrow",
        "zarr",
        *OF_FORMULAS,
        *OF_MESSAGES,
    ),
    "fields": ("deflate", "h5py", "hdf5plugin", "numpy", "pillow"),
    "zarr": ("imagecodecs", "numcodecs", "numpy", "trimesh", "zarr"),
}
OF_RELEASES = ("jinja2", "numpy", "pandas", "pyarrow", "pydantic", "pyyaml")
# PyPI's av has these inside. conda-forge's is another build, which writes other bytes.
BESIDE_CONDA_AV, CONDA = ("ffmpeg", "svt-av1"), "+conda"

# A release must not depend on whether an extra that it does not use is installed.
OF_EXTRAS = {"imagecodecs": "2026.3.6"}


@functools.cache
def _installed(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        if name in OF_EXTRAS:
            return OF_EXTRAS[name]
        raise


def versions(names: Iterable[str], environment: Path | None) -> dict[str, str]:
    """Return the versions that a conda `environment` file pins, or else those installed here."""
    if environment is None:
        return {name: _installed(name) for name in names}
    import yaml  # jobs import this module, and need no YAML

    listed = yaml.safe_load(environment.read_text(encoding="utf-8"))["dependencies"]
    entries = [pin for entry in listed for pin in (entry["pip"] if isinstance(entry, dict) else [entry])]
    pins = {name: version for name, version, *_ in (f"{pin}=".replace("==", "=").split("=") for pin in entries)}
    wanted = [each for name in names for each in ((name, *BESIDE_CONDA_AV) if name == "av" else (name,))]
    if unpinned := [name for name in wanted if not pins.get(name)]:
        raise UserError(f"{environment} does not pin `{unpinned[0]}`. Give its exact version, as a release records it.")
    return {name: pins[name] + CONDA * (name == "av") for name in wanted}


def require_versions(planned: dict[str, str]) -> None:
    """Raise unless this job has the planned library versions.

    A release must name the libraries that made it, and a job may run on another machine or after an upgrade.
    """
    for name in planned.keys() - {"episeal", *BESIDE_CONDA_AV}:
        with suppress(metadata.PackageNotFoundError):
            if (found := _installed(name)) != planned[name].removesuffix(CONDA):
                raise UserError(
                    f"This job has {name} {found}, and the run was planned for {planned[name]}. "
                    "Use one environment for the launcher and its jobs, or pin the exact version in envs/."
                )
