"""The names in lerobot's scores."""

import re


def is_score_file(name: str) -> bool:
    return bool(re.fullmatch(r"scores/[^./][^/]*\.parquet", name))


def scored_as(repo_id: str | None, name: str) -> str:
    """Returns the `repo_id` that a release's scores state. `load_scores` refuses a dataset opened by another."""
    return repo_id if repo_id and re.fullmatch(r"[\w.-]+(/[\w.-]+)?", repo_id) else f"local/{name}"
