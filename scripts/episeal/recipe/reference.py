"""`make reference`: the pages and the schema that are made from the code's own definitions."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from episeal.model import limits
from episeal.model.codes import DOUBTS, Code
from episeal.model.findings import IN_A_BUILD, IN_A_CHECK
from episeal.recipe import plugins
from episeal.recipe.dataset import KEYS_OF_KIND, KINDS, KINDS_OF_SOURCE_KEY, KindName, Recipe
from episeal.recipe.descriptors import Exporter

NOTICE = "<!-- Made by `make reference`. Edit scripts/episeal/recipe or model instead. -->"
OF_FORMATS = re.compile(r"((?:LeRobot|HDF5|Bags|Campaigns)[\w, ]*): ")
SHARED_KEYS = "The keys of all kinds, such as `name`, `sources` and `exclude`, are in the [main reference](README.md)."
# For each kind: its page, the page's title, and its first paragraph.
REFERENCES: dict[KindName, tuple[str, str, str]] = {
    "lerobot": (
        "config/README.md",
        "Recipe reference",
        "The recipe is `config/config.yaml`, or the `--configfile`. `schema.json` gives editors completion. This page "
        "has the keys for robot datasets. [Field packs](fields.md) and [Zarr stores](zarr.md) have further keys.",
    ),
    "fields": ("config/fields.md", "Recipe keys for `kind: fields`", SHARED_KEYS),
    "zarr": ("config/zarr.md", "Recipe keys for `kind: zarr`", SHARED_KEYS),
}


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _page(title: str, *parts: str) -> str:
    return "\n\n".join([NOTICE, f"# {title}", *parts]) + "\n"


def _sections_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict) and "$ref" in schema:
        yield schema["$ref"].rpartition("/")[2]
    for part in schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ():
        yield from _sections_in(part)


def _key_row(key: str, schema: dict[str, Any], required: bool) -> list[str]:
    links = ", ".join(f"[{name}](#{name.lower()})" for name in dict.fromkeys(_sections_in(schema)))
    default = schema.get("default")
    shown = (
        "required"
        if required
        else ""
        if default in (None, [], {}) or links
        else f"`{json.dumps(default).strip(chr(34))}`"
    )
    return [f"`{key}`", shown, schema["description"] + (f" See {links}." if links else "")]


def _keys_of(name: str, section: dict[str, Any], kind: KindName) -> dict[str, Any]:
    """Returns a section's keys that belong on the page of that kind. Those of all kinds stand on the robots' page."""

    def is_wanted(key: str) -> bool:
        if name == "Dataset":
            kinds = [one for one in KINDS if key in KEYS_OF_KIND[one]]
            return kind in (kinds or ["lerobot"])
        return name != "Source" or kind in KINDS_OF_SOURCE_KEY.get(key, ["lerobot"])

    return {key: value for key, value in section["properties"].items() if is_wanted(key)}


def _tables(section: dict[str, Any], keys: dict[str, Any]) -> Iterator[str]:
    """Yields a table of the general keys, and then one for each group of formats that a description starts with."""
    groups: dict[str, list[list[str]]] = defaultdict(list)
    for key, value in keys.items():
        prefix = OF_FORMATS.match(value["description"])
        text = value["description"][prefix.end() if prefix else 0 :]
        described = value | {"description": text[0].upper() + text[1:]}
        groups[prefix[1] if prefix else ""].append(_key_row(key, described, key in section.get("required", ())))
    for formats, rows in sorted(groups.items()):
        yield from [f"### Only for {formats}"] * bool(formats)
        yield _table(["Key", "Default", "Meaning"], rows)


def _recipe_reference(schema: dict[str, Any], kind: KindName) -> str:
    first = "Recipe" if kind == "lerobot" else "Dataset"
    sections, parts = [(first, schema["$defs"].get(first, schema))], []
    for name, section in sections:
        keys = _keys_of(name, section, kind)
        parts += [f"## {name}", section["description"], *_tables(section, keys)]
        for inner in [*(["Source"] if name == "Dataset" else []), *_sections_in(keys)]:
            if inner not in dict(sections):
                sections.append((inner, schema["$defs"][inner]))
    return _page(*REFERENCES[kind][1:], *parts)


def _in_a_build(code: Code) -> str:
    return "doubt" if code.id in DOUBTS else IN_A_BUILD[code.gravity]


def _check_codes() -> str:
    rows = [[f"`{code.id}`", IN_A_CHECK[code.gravity], _in_a_build(code), code.meaning, code.remedy] for code in Code]
    intro = (
        "The ids are stable. A fault makes `episeal check` exit with 1. In a build it fails the build or, with "
        "`on_error: skip`, leaves its episode or record out. A repair is made only in the release. A doubt is a "
        "fault until `accept` lists its code. A warning describes the recording, and never excuses the build."
    )
    return _page("Check codes", intro, _table(["Code", "In a check", "In a build", "Meaning", "Remedy"], rows))


def _limits() -> str:
    rows = [[f"{limit.value:,}", limit.meaning] for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    intro = "Input past one of these is refused before it is read."
    return _page("Limits on input", intro, _table(["At most", "Of"], rows))


def _schema() -> dict[str, Any]:
    """Returns the recipe's schema with the keys of episeal's own exports, whatever else is installed."""
    schema = Recipe.model_json_schema()
    exporters = {name: exporter for name, exporter in plugins.working(Exporter).items() if not exporter.package}
    keys = schema["$defs"]["ExportEntry"]["properties"]
    for exporter in exporters.values():
        keys |= exporter.settings.model_json_schema()["properties"]
    keys["format"]["description"] = f"One of {', '.join(f'`{name}`' for name in exporters)}, or a plug-in's."
    keys["format"]["examples"] = list(exporters)
    return schema


def generated_files() -> dict[str, str]:
    schema = _schema()
    return {
        "config/schema.json": json.dumps(schema, indent=2) + "\n",
        **{page: _recipe_reference(schema, kind) for kind, (page, _, _) in REFERENCES.items()},
        "docs/codes.md": _check_codes(),
        "docs/limits.md": _limits(),
    }


if __name__ == "__main__":
    for name, content in generated_files().items():
        Path(name).write_text(content, encoding="utf-8")
