"""The entries of a dataset's `exports`."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator

from episeal.recipe import plugins
from episeal.recipe.descriptors import Exporter, ExportSettings
from episeal.recipe.extensible import Extensible, typed_by
from episeal.recipe.mistakes import Mistake
from episeal.recipe.section import Refused, entries_with


class ExportEntry(ExportSettings, Extensible):
    """One export. A plain name, such as `rlds`, stands for `{format: rlds}`."""

    KIND = Exporter

    @classmethod
    def _plugin_keys(cls, others: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
        exporters, name = plugins.working(Exporter), str(own.get("format"))
        known = [key for exporter in exporters.values() for key in exporter.settings.key_names()]
        if name not in exporters:
            cause = (
                plugins.broken(Exporter, name) or f"there is no export `{name}`. Choose from {', '.join(exporters)}."
            )
            return {"format": Refused([Mistake(("format",), cause)])} if own else {}
        keys = exporters[name].settings.key_names()
        unfit = [key for key in others if key in known and key not in keys]
        typed, mistakes = typed_by(exporters[name], own | {key: others[key] for key in others if key not in unfit})
        mistakes += [Mistake((key,), f"`{key}` means nothing for `format: {name}`. Remove it.") for key in unfit]
        return {"format": Refused(mistakes)} if mistakes else typed


Exports = Annotated[
    list[ExportEntry], BeforeValidator(entries_with("format"), json_schema_input_type=list[ExportEntry | str])
]


def export_contradictions(exports: list[ExportEntry]) -> Iterator[Mistake]:
    first: dict[str, ExportEntry] = {}
    for position, export in enumerate(exports):
        if first.setdefault(export.format, export) != export:
            message = f"`{export.format}` is listed twice with different settings, and has one folder. Keep one entry."
            yield Mistake(("exports", position), message)
