rule gate:
    """Apply on_error, stop if the records do not fit together, and decide the merge order."""
    input:
        batches=launcher.checked_batches,
    output:
        temp(touch("results/{dataset}/work/runs/{run}/admitted")),
    log:
        "results/{dataset}/logs/{run}/gate.log",
    retries: 0
    localrule: True
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" gate {params.plan:q} --log {log:q}'


rule merge_files:
    """Write and prove a share of a large release's data files."""
    input:
        admitted="results/{dataset}/work/runs/{run}/admitted",
    output:
        temp(touch("results/{dataset}/work/runs/{run}/merged-files-{share}")),
    log:
        "results/{dataset}/logs/{run}/merge_files-{share}.log",
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" merge_files {params.plan:q} --log {log:q}'


rule merge:
    """Write and prove the data files that the cache lacks, and put the dataset together in the staging folder."""
    input:
        admitted="results/{dataset}/work/runs/{run}/admitted",
        files=launcher.merged_files,
    output:
        temp(touch("results/{dataset}/work/runs/{run}/merged")),
    log:
        "results/{dataset}/logs/{run}/merge.log",
    conda:
        "../envs/release.yaml"
    threads: 2
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime_in_release,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" merge {params.plan:q} --threads {threads} --log {log:q}'
