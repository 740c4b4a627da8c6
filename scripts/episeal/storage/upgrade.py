"""Turns what earlier versions stored into today's formats."""

from typing import Any


def upgraded_state(content: dict[str, Any]) -> dict[str, Any]:
    """Versions 1 and 2 had the records' paths, and whether they were archived, only inside a copy of the plan."""
    if content["format_version"] >= 3:
        return content
    plan = content["plan"]
    records = {
        entry["id"]: {
            "path": entry["path"],
            "identity": content["records"][entry["id"]],
            "is_archived": plan["dataset"]["sources"][entry["source"]].get("archived", False),
            "ships": entry["id"] in content["shipped"],
            "source_files": content["shipped"].get(entry["id"], 0),
        }
        for entry in plan["entries"]
    }
    jobs = {key: plan[key] for key in ("run", "batches", "merge_jobs") if key in plan}
    return content | jobs | {"format_version": 3, "records": records}
