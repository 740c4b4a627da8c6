"""Refuses the Snakemake flags that would not work as documented with this workflow, and says why."""

from collections.abc import Collection

from episeal.model.findings import UserError

PLANNER = "episeal decides from hashes what is out of date. `-n` says what has changed, and why"
# The keys are the names under which Snakemake's argument parser stores the flags.
REFUSED = {
    "delete_all_output": "it would delete release.json, and no release. Use `prune`, or delete results/NAME",
    "all_temp": "it would delete release.json once an export is made",
    "archive": "the archive would hold neither the sources nor the releases. Copy results/NAME/releases/ID",
    "batch": "a release needs all its records, and the planner makes its own batches. Use `--until check_video`",
    "allowed_rules": "the steps of a release cannot run apart from each other. Use --until or --forcerun",
    "immediate_submit": "the launching process must stay, as it holds the lock and publishes the release",
    "consider_ancient": PLANNER,
    "list_changes": PLANNER,
    "list_input_changes": PLANNER,
    "list_params_changes": PLANNER,
    "list_untracked": "it would list the sources and releases, which no rule declares, as unused",
    "omit_flags": "the rules need their flags, so that a failed build leaves release.json as it is",
    "default_storage_provider": "sources and results must be on a file system",
    "generate_unit_tests": "a step cannot run without the plan of its run",
    "export_cwl": "a step cannot run without the plan of its run",
}
# A run that ends after one of these steps loses that step's work. Each maps to the step that makes the work permanent.
UNFINISHED = {
    "merge_files": "publish",
    "merge": "publish",
    "stats": "publish",
    "write_manifests": "publish",
    "seal": "publish",
    "export": "publish_export",
}


def refuse_flags(given: Collection[str]) -> None:
    for name, reason in REFUSED.items():
        if name in given:
            raise UserError(f"--{name.replace('_', '-')} is refused: {reason}.")


def refuse_partial_runs(until: Collection[str], omitted: Collection[str]) -> None:
    """Refuse `--until` and `--omit-from` steps that would waste work, since a staging folder lasts only for its run."""
    remedy = "A run can end after convert, check_video, gate or publish"
    for step, keeper in UNFINISHED.items():
        if step in until and not {keeper, "publish_export"} & set(until):
            raise UserError(f"--until {step} is refused: what it makes is kept only once `{keeper}` has run. {remedy}.")
    for step in ("stats", "write_manifests", "seal", "publish", "publish_export"):
        if step in omitted:
            raise UserError(f"--omit-from {step} is refused: the work before it would be thrown away. {remedy}.")
