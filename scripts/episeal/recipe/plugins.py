"""Loads the entry points `episeal.formats`, `episeal.exports` and `episeal.checks`.

A broken plug-in is set aside with the reason, and stops only the work that may need it.
"""

import functools
import pkgutil
import re
from collections import defaultdict
from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple, TypeVar

from episeal.model.codes import CODES, FAULT, WARNING, CodeDefinition
from episeal.model.findings import UserError
from episeal.model.project import project
from episeal.recipe.descriptors import Check, Exporter, Format, Package, Plugin, described, title_of

GROUPS: dict[str, type[Plugin]] = {"episeal.formats": Format, "episeal.exports": Exporter, "episeal.checks": Check}
NAME = re.compile(r"(?!releases$|.*\.json$)[a-z][a-z0-9_.-]*")  # an export's name is that of its folder
Kind = TypeVar("Kind", bound=Plugin)


class Broken(NamedTuple):
    kind: type[Plugin]
    name: str
    package: Package | None
    cause: str

    def __str__(self) -> str:
        return f"{title_of(self.kind.NOUN, self.name, self.package)} is broken: {self.cause}."


class Installed(NamedTuple):
    working: list[Plugin]
    broken: list[Broken]


def _own() -> Iterator[Plugin]:
    for group, entries in project()["entry-points"].items():
        for name, target in entries.items():
            plugin = pkgutil.resolve_name(target)
            assert isinstance(plugin, GROUPS[group])
            plugin.name = name
            yield plugin


def _flaw(plugin: object, kind: type[Plugin], name: str) -> str | None:
    if not isinstance(plugin, kind):
        return f"its entry point names a {type(plugin).__name__}, not an `episeal.plugin.{kind.__name__}`"
    if plugin.name and (plugin.name != name or plugin.package is None):
        return f"its entry point names what is already {plugin.title}"
    if not NAME.fullmatch(name):
        return "its name must have only small letters, digits, `_`, `.` and `-`, and be free for a folder of exports"
    if not issubclass(plugin.settings, kind.SETTINGS):
        return f"its settings are not derived from `episeal.plugin.{kind.SETTINGS.__name__}`"
    if not all(isinstance(code, CodeDefinition) and code.gravity in (FAULT, WARNING) for code in plugin.codes):
        return "each of its codes must be a `CodeDefinition` with the gravity FAULT or WARNING"
    for texts in (plugin.libraries, getattr(plugin, "suffixes", ())):
        if not (isinstance(texts, tuple) and all(isinstance(text, str) for text in texts)):
            return f"it has {texts!r} in place of a tuple of strings"
    plugin.settings.model_rebuild()
    return None


def _load(entry: metadata.EntryPoint, package: Package) -> Plugin | Broken:
    kind = GROUPS[entry.group]
    try:
        plugin: Plugin = entry.load()
        cause = _flaw(plugin, kind, entry.name)
    except (Exception, SystemExit) as error:
        cause = described(error)
    if cause:
        return Broken(kind, entry.name, package, cause)
    plugin.name = entry.name
    plugin.package = package
    return plugin


def _of_others() -> Iterator[Plugin | Broken]:
    entries = metadata.entry_points()
    for group in GROUPS:
        for entry in sorted(entries.select(group=group), key=lambda entry: entry.name):
            if entry.dist and entry.dist.name != "episeal":
                module = re.split(r"[.:\s]", entry.value)[0]
                yield _load(entry, Package(entry.dist.name, entry.dist.version, module))


def new_keys(plugin: Plugin) -> set[str]:
    """Return the keys of its settings, apart from those that it inherits from episeal's public bases."""
    bases = (base for base in plugin.settings.__mro__ if base.__module__ == Format.SETTINGS.__module__)
    inherited = {key for base in bases for key in getattr(base, "model_fields", ())}
    return set(plugin.settings.key_names()) - inherited


def _claims(plugin: Plugin) -> Iterator[str]:
    """Yield all that only one plug-in can have."""
    yield f"the {plugin.NOUN} name `{plugin.name}`"
    if plugin.package:
        yield from (f"the code `{code.id}`" for code in plugin.codes)
    if isinstance(plugin, Format):
        yield from (f"the source key `{key}`" for key in sorted(new_keys(plugin)))
        yield from (f"the suffix `{suffix}`" for suffix in plugin.suffixes)


def _clashes(plugins: list[Plugin]) -> dict[Plugin, Broken]:
    """Return the plug-ins that claim what another has. episeal's own keep theirs."""
    from episeal.recipe import rig, source  # they import this module

    owners: dict[str, list[Plugin | None]] = defaultdict(list)
    owners |= {f"the code `{code}`": [None] for code in CODES}
    owners |= {f"the source key `{key}`": [None] for key in source.Source.key_names()}
    owners |= {f"the check name `{key}`": [None] for key in rig.Check.key_names()}
    for plugin in plugins:
        for claim in _claims(plugin):
            owners[claim].append(plugin)
    clashes = {}
    for plugin in (plugin for plugin in plugins if plugin.package):
        for claim in _claims(plugin):
            for rival in owners[claim]:
                if rival is None or rival.package != plugin.package:
                    cause = f"{claim} is taken by {rival.title if rival else 'episeal'}"
                    clashes[plugin] = Broken(type(plugin), plugin.name, plugin.package, cause)
    return clashes


@functools.cache
def installed() -> Installed:
    loaded = [*_own(), *_of_others()]
    plugins = [plugin for plugin in loaded if isinstance(plugin, Plugin)]
    clashes = _clashes(plugins)
    return Installed(
        working=[plugin for plugin in plugins if plugin not in clashes],
        broken=[*(plugin for plugin in loaded if isinstance(plugin, Broken)), *clashes.values()],
    )


def working(kind: type[Kind]) -> dict[str, Kind]:
    """By name, with episeal's own first."""
    return {plugin.name: plugin for plugin in installed().working if isinstance(plugin, kind)}


def broken(kind: type[Plugin], name: str | None = None) -> str:
    """Describe the broken plug-ins of a kind, or those of that name. The text is empty if there is none."""
    found = (plugin for plugin in installed().broken if issubclass(plugin.kind, kind))
    return " ".join(str(plugin) for plugin in found if name in (None, plugin.name))


def needed(kind: type[Kind], name: str) -> Kind:
    """Return a plug-in that the plan names. A job may run in another environment than the launcher."""
    if name in working(kind):
        return working(kind)[name]
    cause = broken(kind, name) or "its plug-in is not installed."
    raise UserError(f"This job needs the {kind.NOUN} `{name}`, but {cause}\nInstall it where the jobs run.")
