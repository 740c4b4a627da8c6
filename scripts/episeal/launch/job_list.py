"""The list of jobs that a dry run prints. It comes from Snakemake's own job graph, so it matches a real run."""

from collections import defaultdict
from collections.abc import Callable

from episeal.launch.snakemake_api import PlannedJob
from episeal.model.findings import counted
from episeal.runtime.terminal import aligned
from episeal.storage.plan import Plan

HEADINGS = ["dataset", "rule", "of", "runs on", "threads", "memory", "time", "GPUs"]
# What each step does. `{}` stands for its records, or for an export's format.
IN_WORDS = {
    "convert": "convert {}",
    "check_video": "check {}",
    "join_parts": "join the parts of {}",
    "record": "convert and check {}",
    "gate": "choose the episodes",
    "merge_files": "write the data files",
    "merge": "merge",
    "stats": "compute statistics",
    "write_manifests": "prove",
    "seal": "seal",
    "publish": "link the release",
    "export": "export {}",
    "publish_export": "link the export {}",
    "audit": "read every byte again",
    "prune": "remove what is not needed",
}
OF_BATCHES = ("convert", "check_video", "join_parts")

PlanOf = Callable[[str], Plan]


def _subjects(job: PlannedJob, plan_of: PlanOf) -> list[str]:
    """Return what a job works on. The number of its batch or share would tell the user nothing."""
    if job.step in OF_BATCHES:
        return plan_of(job.dataset).batches[int(job.subject)].records
    return [job.subject] if job.subject and job.step != "merge_files" else []


def _described(step: str, jobs: list[PlannedJob], plan_of: PlanOf) -> str:
    subjects = list(dict.fromkeys(subject for job in jobs for subject in _subjects(job, plan_of)))
    what = counted(len(subjects), "record") if step in (*OF_BATCHES, "record") else " and ".join(subjects)
    return IN_WORDS[step].format(what)


def steps_in_words(jobs: list[PlannedJob], plan_of: PlanOf) -> list[str]:
    """Return a line for each dataset. A user's own rules have only their names."""
    by_dataset: dict[str, dict[str, list[PlannedJob]]] = defaultdict(lambda: defaultdict(list))
    for job in jobs:
        by_dataset[job.dataset][job.step or job.rule].append(job)
    lines = []
    for dataset, steps in by_dataset.items():
        words = [_described(step, own, plan_of) if own[0].step else step for step, own in steps.items()]
        lines.append(f"To do{f' for {dataset}' if dataset else ''}: {', '.join(words)}")
    return lines


def resource_table(jobs: list[PlannedJob], plan_of: PlanOf) -> list[str]:
    rows = [HEADINGS]
    for job in jobs:
        resources, subjects = job.resources, _subjects(job, plan_of)
        what = counted(len(subjects), "record") if subjects[1:] else "".join(subjects)
        where = "login node" if job.is_local else str(resources.get("slurm_partition", "cluster"))
        memory, minutes = f"{resources.get('mem_mb', '?')} MB", f"{resources.get('runtime', '?')} min"
        threads, gpus = str(resources.get("_cores", 0)), str(resources.get("gpu", 0))
        rows.append([job.dataset, job.rule, what, where, threads, memory, minutes, gpus])
    return [aligned(rows), "The jobs after a gate are sized again once it has measured the dataset."]
