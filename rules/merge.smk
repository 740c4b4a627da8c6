rule gate:
    """Apply on_error, and stop if the records do not fit together."""
    input:
        plan=launcher.plan_file,
        batches=launcher.checked_batches,
    output:
        temp("results/{dataset}/work/runs/{run}/admitted"),
    log:
        "results/{dataset}/logs/{run}/gate.log",
    retries: 0
    localrule: True
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=1000,
        runtime=30,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" gate {input.plan:q}' " --log {log:q} && touch {output:q}"


rule merge:
    """Write the records as one dataset in the staging folder."""
    input:
        plan=launcher.plan_file,
        admitted="results/{dataset}/work/runs/{run}/admitted",
    output:
        temp("results/{dataset}/work/runs/{run}/merged"),
    log:
        "results/{dataset}/logs/{run}/merge.log",
    conda:
        "../envs/release.yaml"
    resources:
        mem_mb=launcher.memory,
        runtime=240,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" merge {input.plan:q}' " --log {log:q} && touch {output:q}"
