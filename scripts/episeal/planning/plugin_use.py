"""Which records need a plug-in's format, and how plug-ins reach the jobs."""

import importlib.util
import sys
from collections.abc import Iterable, Iterator
from importlib import machinery, metadata
from pathlib import Path
from typing import Any

from episeal.formats import format_for
from episeal.model.findings import UserError
from episeal.recipe import plugins
from episeal.recipe.descriptors import Format
from episeal.storage.plan import Entry, LentPackage, Plan, load_record
from episeal.storage.results import Results
from episeal.storage.state import load_state


def formats_with_libraries(formats: dict[Path, Format | None]) -> dict[Path, Format]:
    """Return the sources whose reading depends on others' code: on a plug-in, or on the libraries of a format.

    Raise if a broken plug-in may be the one that a source needs.
    """
    broken, found = plugins.broken(Format), {}
    for path, known in formats.items():
        if known is None and broken:
            raise UserError(
                f"No working format reads {path}, and {broken}\nRepair or uninstall it, or `exclude` the record."
            )
        if known and (known.package or known.libraries):
            found[path] = known
    return found


def archived_libraries(results: Results, record_id: str, shared: dict[str, str]) -> dict[str, str]:
    """Return the versions with which a source that is gone was read, apart from those that all records share."""
    record = load_record(results.record(record_id))
    if record is None:
        return {}
    return {name: version for name, version in record.libraries.items() if name not in shared}


def refuse_lost_formats(plan: Plan, entries: Iterable[Entry]) -> None:
    """Raise if a released source has lost its plug-in. It would otherwise be rejected, and perhaps skipped."""
    unreadable = {
        entry.path
        for entry in entries
        if plan.dataset.kind == "lerobot" and not (entry.scope or format_for(Path(entry.path), plan.source_of(entry)))
    }
    state = load_state(plan.results) if unreadable else None
    for record_id, released in state.records.items() if state else ():
        record = load_record(plan.results.record(record_id)) if released.path in unreadable else None
        if record and (package := record.origin.get("plugin")):
            raise UserError(
                f"{released.path} was read by the plug-in {package}, and no installed format recognises it now.\n"
                "Install the plug-in again, or take the source out of the recipe."
            )


def lent_packages() -> list[LentPackage]:
    """Say where the launcher has each plug-in, for the jobs in conda environments."""
    lent = []
    for package in dict.fromkeys(plugin.package for plugin in plugins.installed().working if plugin.package):
        found = importlib.util.find_spec(package.module)
        assert found
        module = Path(next(iter(found.submodule_search_locations or [str(found.origin)])))
        site = Path(str(metadata.distribution(package.name).locate_file("")))
        lent.append(LentPackage(package.name, package.module, str(module.absolute().parent), str(site.absolute())))
    return lent


class _Borrowed(metadata.DistributionFinder):
    """Finds the code and the metadata of the launcher's plug-ins, and nothing that lies beside them."""

    def __init__(self, packages: list[LentPackage]) -> None:
        self._packages = packages

    def find_spec(self, name: str, *_: Any) -> machinery.ModuleSpec | None:
        folders = [package.module_folder for package in self._packages if package.module == name]
        return machinery.PathFinder.find_spec(name, folders)

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        for package in self._packages:
            if getattr(context, "name", None) in (None, package.name):
                place = metadata.DistributionFinder.Context(name=package.name, path=[package.metadata_folder])
                yield from metadata.MetadataPathFinder.find_distributions(place)


def borrow_plugins(plan: Plan) -> None:
    """Let this job import the plug-ins that the plan lends it. What its own environment has comes first."""
    if plan.lent_packages:
        sys.meta_path.append(_Borrowed(plan.lent_packages))


def require_formats(plan: Plan) -> None:
    """Raise unless this job has the formats of its records. It would otherwise take them for bad input."""
    for name in {entry.plugin for entry in plan.entries if entry.plugin}:
        plugins.needed(Format, name)
