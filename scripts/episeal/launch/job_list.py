"""The list of jobs that a dry run prints. It comes from Snakemake's own job graph, so it matches a real run."""

from episeal.launch.snakemake_api import PlannedJob
from episeal.runtime.terminal import aligned

HEADINGS = ["dataset", "rule", "of", "runs on", "threads", "memory", "time", "GPUs"]


def steps_in_words(jobs: list[PlannedJob]) -> list[str]:
    by_dataset: dict[str, list[str]] = {}
    for job in jobs:
        by_dataset.setdefault(job.dataset, []).append(f"{job.rule} {job.subject}".strip())
    return [f"Jobs{f' for {dataset}' if dataset else ''}: {', '.join(names)}" for dataset, names in by_dataset.items()]


def resource_table(jobs: list[PlannedJob]) -> list[str]:
    rows = [HEADINGS]
    for job in jobs:
        resources = job.resources
        where = "login node" if job.is_local else str(resources.get("slurm_partition", "cluster"))
        memory, minutes = f"{resources.get('mem_mb', '?')} MB", f"{resources.get('runtime', '?')} min"
        threads, gpus = str(resources.get("_cores", 0)), str(resources.get("gpu", 0))
        rows.append([job.dataset, job.rule, job.subject, where, threads, memory, minutes, gpus])
    return [aligned(rows), "The jobs after a gate are sized again once it has measured the dataset."]
