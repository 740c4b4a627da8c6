"""Follows a remedy as a user would: its recipe lines are pasted in."""

import re

import pytest
import yaml

from episeal.model.findings import UserError
from episeal.recipe.dataset import Dataset

LINE = re.compile(r"`(\w+: [^`]+)`")


def paste(project, remedy, *keys):
    """Builds with the remedy's first line for each key. A key that both levels have goes into the dataset."""
    lines = [yaml.safe_load(line) for line in LINE.findall(str(remedy))]
    for key in keys:
        value = next(line[key] for line in lines if key in line)
        is_sources = key not in Dataset.key_names() or f"source's `{key}" in str(remedy)
        for level in project.dataset["sources"] if is_sources else [project.dataset]:
            if key in level and isinstance(value, dict | list) and key != "task_columns":
                assert "add the new entries" in str(remedy) or "Remedy" not in str(remedy)
                value = level[key] | value if isinstance(value, dict) else [*level[key], *value]
            level[key] = value
    return project.build()


def warnings(release, code):
    return [finding for finding in release.findings("warning") if finding["code"] == code]


def refusal(project, **keys):
    with pytest.raises(UserError) as refused:
        project.build(**keys)
    return str(refused.value)
