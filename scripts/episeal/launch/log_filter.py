"""Snakemake's `--quiet progress` leaves a few lines for every job. This drops them too."""

import logging
import re
from typing import Any

ROUTINE = (
    "Select jobs to execute",
    "Execute ",
    "Touching output file",
    "Removing temporary output",
    "Assuming unrestricted shared",
    "Building DAG of jobs",
    "Using shell",
    "Conda environments: ignored",
    "Activating conda environment",
    "Elapsed time",
    "Cleaning up SLURM log files",
    "No SLURM account given",
    "No account was given",
    "Unable to guess SLURM account",
    "MinJobAge",
    "Reasons:",
    "This was a dry-run",
    "Exiting because a job execution failed",
)
# Of a failed job, whose step says the cause in plain words.
SHELL_FAILURE = "RuleException:\nCalledProcessError"
# The launcher has Snakemake forget these rules' markers, on purpose.
FORGOTTEN = re.compile(r"\d+ jobs have missing provenance.*metadata:( (gate|merge|stats|seal|export))+", re.DOTALL)
MISSING_RULE = re.compile(r"MissingRuleException:\nNo rule to produce (.*) \(if you use input functions.*", re.DOTALL)
TARGETS = (
    "Without one, every dataset is built. The targets are audit, manifest, prune, results/NAME/release.json,\n"
    "results/NAME/exports/FORMAT.json and results/NAME/records/ID.json. A recipe goes after --configfile."
)


def quieten(workflow: Any) -> None:
    logging.raiseExceptions = False  # on a full disk, each line of the log would give a traceback
    logger, settings = logging.getLogger("snakemake.logging"), workflow.output_settings
    logger.addFilter(lambda record: not FORGOTTEN.fullmatch(str(record.msg)))
    if "progress" in map(str, settings.quiet or ()) and not settings.verbose:
        logger.addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    text = str(record.msg).lstrip()
    if missing := MISSING_RULE.fullmatch(text):
        record.msg = f"There is no target `{missing[1]}`.\n{TARGETS}"
    return not text.startswith(ROUTINE) and not (text.startswith(SHELL_FAILURE) and "EPISEAL_STEP" in text)
