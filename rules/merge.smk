rule gate:
    """Apply on_error, and stop if the records do not fit together."""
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


rule merge:
    """Write the records as one dataset in the staging folder."""
    input:
        admitted="results/{dataset}/work/runs/{run}/admitted",
    output:
        temp(touch("results/{dataset}/work/runs/{run}/merged")),
    log:
        "results/{dataset}/logs/{run}/merge.log",
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" merge {params.plan:q} --log {log:q}'
