"""The recipe as typed. Snakemake's own loader names no line of a mistake, and lets a repeated key replace the first."""

from pathlib import Path
from typing import Any

import yaml

from episeal.locations import DEFAULT_RECIPE
from episeal.model import limits
from episeal.model.findings import UserError


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._sizes: dict[yaml.Node, float] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts values as aliases would expand them. One that holds itself never ends."""
        is_alias, node = self.check_event(yaml.AliasEvent), super().compose_node(parent, index)
        assert node
        if not is_alias:
            inner = [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else node.value
            parts = () if isinstance(node, yaml.ScalarNode) else inner
            self._sizes[node] = 1 + sum(self._sizes.get(part, float("inf")) for part in parts)
            if self._sizes[node] > limits.RECIPE_VALUES.value:
                problem = f"its aliases expand to over {limits.RECIPE_VALUES.value:,} values"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f"`{key.value}` is given twice, and the first would be lost"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def require_default_recipe() -> None:
    if DEFAULT_RECIPE.exists():
        return
    if project := next((folder for folder in Path.cwd().parents if (folder / DEFAULT_RECIPE).is_file()), None):
        raise UserError(f"There is no recipe here. Run from {project}, which has {DEFAULT_RECIPE}.")
    raise UserError(f"There is no recipe. Write {DEFAULT_RECIPE}, as `episeal init` does, or give --configfile.")


def read_recipe(path: Path, *, for_snakemake: bool = False) -> dict[str, Any]:
    """PyYAML tells UTF-8 from UTF-16. A file that Snakemake will load too must be UTF-8."""
    if not path.is_file():
        raise UserError(f"The recipe {path} is not a file. Correct its path, or put targets before --configfile.")
    if path.stat().st_size > limits.RECIPE_BYTES.value:
        raise UserError(f"The recipe {path} has over {limits.RECIPE_BYTES.value:,} bytes. List sources by globs.")
    if path.suffix == ".json":  # written by programs, and may hold tabs, which YAML forbids
        return {}
    try:
        with path.open(encoding="utf-8") if for_snakemake else path.open("rb") as file:
            recipe = yaml.load(file, _Loader)
    except (UnicodeDecodeError, yaml.reader.ReaderError) as error:
        raise UserError(f"The recipe {path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise UserError(f"The recipe {path} is nested too deeply to be read. Flatten it.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(
            f"The recipe {path} is not valid YAML: {error}\n"
            "Give each key once, indent with spaces, and quote text that starts with `*` or holds `: `."
        ) from error
    if not isinstance(recipe, dict):
        raise UserError(f"The recipe {path} has no keys. It must start with `datasets:`, as `episeal init` writes it.")
    return recipe
