"""The versions of the libraries that write bytes. A plan states them, and each job confirms that it has them."""

import functools
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from episeal.formats.arrays import HDF5, ZARR
from episeal.model.findings import UserError
from episeal.model.project import extras
from episeal.recipe import plugins
from episeal.recipe.descriptors import Check, Format, Plugin

OF_PICTURES = ("av", "numpy", "pillow")
OF_KIND = {
    "lerobot": (*OF_PICTURES, "pyarrow", "scipy", "simpleeval"),
    "fields": ("deflate", "numpy", "pillow", *HDF5.libraries),
    "zarr": ("numpy", "trimesh", *ZARR.libraries),
}
OF_RELEASES = ("jinja2", "numpy", "pandas", "pyarrow", "pydantic", "pyyaml")
# PyPI's av has these inside. conda-forge's is another build, which writes other bytes.
BESIDE_CONDA_AV, CONDA = ("ffmpeg", "svt-av1"), "+conda"


def of_records(kind: str) -> list[str]:
    """Return the libraries that count for every record of a kind of dataset. A reader's count only for its own."""
    own_checks = (check for check in plugins.working(Check).values() if check.package is None)
    of_checks = [name for check in own_checks for name in check.libraries if kind == "lerobot"]
    return sorted({*OF_KIND[kind], *of_checks})


def of_clips(format_name: str) -> set[str]:
    """Return the libraries that can change the pictures of a source, or their encoding."""
    reader = plugins.working(Format).get(format_name)
    return {*OF_PICTURES, *BESIDE_CONDA_AV, *(reader.libraries if reader else ())}


@functools.cache
def _installed(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        if name in extras():  # a release must not depend on whether an extra that it does not use is installed
            return extras()[name]
        raise


def _pins(environment: Path) -> dict[str, str]:
    import yaml  # jobs import this module, and need no YAML

    listed = yaml.safe_load(environment.read_text(encoding="utf-8"))["dependencies"]
    entries = [pin for entry in listed for pin in (entry["pip"] if isinstance(entry, dict) else [entry])]
    return {name: version for name, version, *_ in (f"{pin}=".replace("==", "=").split("=") for pin in entries)}


def versions(names: Iterable[str], environment: Path | None) -> dict[str, str]:
    """Return the versions that a conda `environment` file pins, or else those installed here."""
    if environment is None:
        return {name: _installed(name) for name in names}
    pins = _pins(environment)
    wanted = [each for name in names for each in ((name, *BESIDE_CONDA_AV) if name == "av" else (name,))]
    if unpinned := [name for name in wanted if not pins.get(name)]:
        raise UserError(f"{environment} does not pin `{unpinned[0]}`. Give its exact version, as a release records it.")
    return {name: pins[name] + CONDA * (name == "av") for name in wanted}


def versions_of(plugin: Plugin, environment: Path | None) -> dict[str, str]:
    """Return the versions of a plug-in's libraries, and of its own package."""
    own = {plugin.package.name: plugin.package.version} if plugin.package else {}
    try:
        return versions(plugin.libraries, environment) | own
    except metadata.PackageNotFoundError as error:
        raise UserError(f"{error.name} is not installed, and {plugin.title} needs it. Install it.") from error
    except UserError as error:
        raise UserError(f"{error} It is a library of {plugin.title}.") from error


def versions_behind(modules: Iterable[str], environment: Path | None) -> dict[str, str]:
    """Return the versions of the libraries that provide these modules, apart from those that every record has."""
    others = set(modules) - sys.stdlib_module_names - {"episeal", *OF_KIND["lerobot"]}
    if not others:
        return {}
    providers = metadata.packages_distributions()
    names = {name.lower() for module in others for name in providers.get(module, ())}
    if environment:
        names = (names | others) & _pins(environment).keys()
    return versions(sorted(names), environment)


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
