"""The recipe as typed. Snakemake loads it, but names no line of a mistake and lets a repeated key replace the first."""

from pathlib import Path
from typing import Any

import yaml

from episeal.model.findings import UserError


class _UniqueKeys(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"`{key.value}` is given twice, and the first would be lost"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def check_syntax(path: Path) -> None:
    if path.suffix == ".json":  # written by programs, and may hold tabs, which YAML forbids
        return
    try:
        with path.open(encoding="utf-8") as text:
            yaml.load(text, _UniqueKeys)
    except UnicodeDecodeError as error:
        raise UserError(f"The recipe {path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise UserError(f"The recipe {path} is nested too deeply to be read. Flatten it.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(
            f"The recipe {path} is not valid YAML: {error}\n"
            "Give each key once, indent with spaces, and quote text that starts with `*` or holds `: `."
        ) from error
