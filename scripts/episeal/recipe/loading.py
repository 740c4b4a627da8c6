"""Reads the recipe as it was typed.

Snakemake's own loader takes `000010` for 8, names no line of a mistake, and lets a repeated key replace the first.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from episeal.locations import DEFAULT_RECIPE, is_module
from episeal.model import limits
from episeal.model.findings import UserError
from episeal.model.names import suggestion
from episeal.recipe.dataset import Dataset
from episeal.recipe.mistakes import Location, Mistake, RecipeError
from episeal.recipe.section import Unquoted
from episeal.recipe.validation import validate_recipe


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._sizes: dict[yaml.Node, float] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Counts values as aliases would expand them. A value that contains itself counts as infinite."""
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
            name = key.value.lstrip("0") if key.tag.endswith(":int") else key.value
            if name in seen:
                problem = f"`{key.value}` is given twice, and the first would be lost"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return node

    def construct_unquoted(self, node: yaml.ScalarNode) -> Unquoted:
        text = Unquoted(node.value)
        try:
            text.parsed = yaml.SafeLoader.yaml_constructors[node.tag](self, node)
        except ValueError:  # such as a date with a thirteenth month
            text.parsed = node.value
        return text


for _kind in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_unquoted)


@dataclass(frozen=True)
class RecipeFile:
    path: Path
    content: dict[str, Any]
    tree: yaml.Node | None = None

    def located(self, mistakes: list[Mistake]) -> list[Mistake]:
        """Adds the file and line to each mistake, and sorts them by line. The review sheet's mistakes come last."""
        lines = [(self._line_of(mistake.location), mistake) for mistake in mistakes if mistake.location is not None]
        own = (
            Mistake(None, f"{self.path}{f', line {line}' if line else ''}: {mistake}")
            for line, mistake in sorted(lines, key=lambda pair: pair[0])
        )
        return [*own, *(mistake for mistake in mistakes if mistake.location is None)]

    def _line_of(self, location: Location) -> int:
        """Returns the line of the innermost key that the file has, or 0 for a JSON file."""
        if (node := self.tree) is None:
            return 0
        line = node.start_mark.line
        for step in location:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                pairs = {key.value: (key.start_mark.line, value) for key, value in node.value}
                line, node = pairs.get(str(step), (line, node))
        return int(line) + 1


def _as_yaml_parses(value: Any) -> Any:
    if isinstance(value, dict):
        return {_as_yaml_parses(key): _as_yaml_parses(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_as_yaml_parses, value))
    return value.parsed if isinstance(value, Unquoted) else value


def load_recipe(config: dict[str, Any], paths: list[Path]) -> tuple[dict[str, Any], RecipeFile | None]:
    """Returns the recipe, and the file that its datasets come from. Snakemake has parsed `paths` into `config`."""
    if "datasets" not in config and not paths:
        require_default_recipe()
        default = read_recipe(DEFAULT_RECIPE)
        return default.content | config, default
    named = [read_recipe(path, for_snakemake=True) for path in paths]
    # Of several files, the last one's datasets count. Those that match no file came from --config or a module.
    for file in reversed(named):
        if _same(config.get("datasets"), _as_yaml_parses(file.content.get("datasets"))):
            return config | {key: file.content[key] for key in file.content.keys() & {"datasets"}}, file
    if sum(isinstance(file.content.get("datasets"), dict) for file in named) > 1:
        raise UserError(
            f"Several of the files {', '.join(map(str, paths))} hold parts of one dataset. Put it into one file."
        )
    return config, None


def _same(parsed: Any, other: Any) -> bool:
    return repr(_as_yaml_parses(parsed)) == repr(other)  # a NaN equals nothing


def require_default_recipe() -> None:
    if DEFAULT_RECIPE.exists():
        return
    if project := next((folder for folder in Path.cwd().parents if (folder / DEFAULT_RECIPE).is_file()), None):
        raise UserError(f"There is no recipe here. Run from {project}, which has {DEFAULT_RECIPE}.")
    raise UserError(f"There is no recipe. Write {DEFAULT_RECIPE}, as `episeal init` does, or give --configfile.")


def read_recipe(path: Path, *, for_snakemake: bool = False) -> RecipeFile:
    """Reads a recipe file. PyYAML detects UTF-16, but a file that Snakemake also loads must be UTF-8."""
    if not path.is_file():
        raise UserError(f"The recipe {path} is not a file. Correct its path, or put targets before --configfile.")
    if path.stat().st_size > limits.RECIPE_BYTES.value:
        raise UserError(f"The recipe {path} has over {limits.RECIPE_BYTES.value:,} bytes. List sources by globs.")
    tree = None
    try:
        with path.open(encoding="utf-8") if for_snakemake else path.open("rb") as file:
            if path.suffix == ".json":  # it may hold tabs, which YAML forbids
                recipe = json.load(file)
            else:
                loader = _Loader(file)
                tree = loader.get_single_node()
                recipe = tree and loader.construct_document(tree)
    except (UnicodeDecodeError, yaml.reader.ReaderError) as error:
        raise UserError(f"The recipe {path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise UserError(f"The recipe {path} is nested too deeply to be read. Flatten it.") from error
    except json.JSONDecodeError as error:
        raise UserError(f"The recipe {path} is not valid JSON: {error}. Correct it there.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(
            f"The recipe {path} is not valid YAML: {error}\n"
            "Give each key once, indent with spaces, and quote text that starts with `*` or holds `: `."
        ) from error
    if not isinstance(recipe, dict):
        raise UserError(f"The recipe {path} has no keys. It must start with `datasets:`, as `episeal init` writes it.")
    return RecipeFile(path, recipe, tree)


def read_datasets(path: Path | None) -> list[Dataset]:
    """Reads and validates the datasets, for the commands that run no workflow."""
    if path is None:
        require_default_recipe()
    file = read_recipe(path or DEFAULT_RECIPE)
    # The config of a user's own Snakefile also has keys for its own rules.
    content = {key: value for key, value in file.content.items() if key == "datasets" or not is_module()}
    datasets, mistakes = validate_recipe(content)
    if mistakes:
        raise RecipeError(file.located(mistakes))
    return list(datasets.values())


def read_dataset(name: str, path: Path | None) -> Dataset:
    datasets = {dataset.name: dataset for dataset in read_datasets(path)}
    if name not in datasets:
        raise UserError(f"{path or DEFAULT_RECIPE} has no dataset `{name}`: {suggestion(name, datasets)}")
    return datasets[name]
