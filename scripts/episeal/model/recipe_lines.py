"""Recipe lines as remedies print them, ready to paste."""

import math
from typing import Any

import yaml

EXAMPLE_TASK = "fold the towel"


class _OneLine(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        # Only double quotes can hold a line break without breaking the line.
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), None if text.isprintable() else '"')


_OneLine.add_representer(str, _OneLine.represent_text)
_OneLine.add_multi_representer(str, _OneLine.represent_text)
_OneLine.add_multi_representer(dict, _OneLine.represent_dict)


def as_yaml(value: Any) -> str:
    """Write a value on one line, so that it is valid both after a key and inside brackets."""
    style: dict[str, Any] = {"default_flow_style": True, "allow_unicode": True, "sort_keys": False, "width": math.inf}
    text: str = yaml.dump([value], Dumper=_OneLine, **style)
    return text.strip()[1:-1]


def recipe_line(key: str, value: Any) -> str:
    return f"`{as_yaml(key)}: {as_yaml(value)}`"


def missing_settings(fps: object, task: object, usual_fps: int) -> dict[str, str]:
    """Returns an example for the rate and for the task, where neither the source nor the recipe gives one."""
    return ({} if fps else {"fps": str(usual_fps)}) | ({} if task else {"task": EXAMPLE_TASK})


def give_a_task(episode: int) -> str:
    return f"Give it a task in the source, as in {recipe_line('relabel', {episode: EXAMPLE_TASK})}"


def drop_or_skip(*features: str) -> str:
    line = recipe_line("drop_features", list(dict.fromkeys(features)))
    return f"Leave {'them' if features[1:] else 'the feature'} out with {line}, or the episode with `on_error: skip`."
