"""`make reference`: the pages and the schema that are made from the code's own definitions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from episeal.model import limits
from episeal.model.codes import Code
from episeal.model.findings import IN_A_BUILD, IN_A_CHECK
from episeal.recipe.dataset import Recipe

NOTICE = "<!-- Made by `make reference`. Edit scripts/episeal/recipe or model instead. -->"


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


def _recipe_reference(schema: dict[str, Any]) -> str:
    sections, parts = [("Recipe", schema)], []
    for name, section in sections:
        rows = [
            _key_row(key, value, key in section.get("required", ())) for key, value in section["properties"].items()
        ]
        parts += [f"## {name}", section["description"], _table(["Key", "Default", "Meaning"], rows)]
        for inner in _sections_in(section["properties"]):
            if inner not in dict(sections):
                sections.append((inner, schema["$defs"][inner]))
    intro = "The recipe is `config/config.yaml`, or the `--configfile`. `schema.json` gives editors completion."
    return _page("Recipe reference", intro, *parts)


def _check_codes() -> str:
    rows = [
        [f"`{code.id}`", IN_A_CHECK[code.gravity], IN_A_BUILD[code.gravity], code.meaning, code.remedy] for code in Code
    ]
    intro = (
        "The ids are stable. A fault makes `episeal check` exit with 1. In a build it fails the build or, with "
        "`on_error: skip`, leaves its episode or record out. A repair is made in the release, never in the source."
    )
    return _page("Check codes", intro, _table(["Code", "In a check", "In a build", "Meaning", "Remedy"], rows))


def _limits() -> str:
    rows = [[f"{limit.value:,}", limit.meaning] for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    intro = "Input past one of these is refused before it is read. A test tries each, under a cap on memory and time."
    return _page("Limits on input", intro, _table(["At most", "Of"], rows))


def generated_files() -> dict[str, str]:
    schema = Recipe.model_json_schema()
    return {
        "config/schema.json": json.dumps(schema, indent=2) + "\n",
        "config/README.md": _recipe_reference(schema),
        "docs/codes.md": _check_codes(),
        "docs/limits.md": _limits(),
    }


if __name__ == "__main__":
    for name, content in generated_files().items():
        Path(name).write_text(content, encoding="utf-8")
