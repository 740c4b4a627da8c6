rule stats:
    """Compute exact statistics from the data files' shares of them."""
    input:
        merged="results/{dataset}/work/runs/{run}/merged",
    output:
        temp(touch("results/{dataset}/work/runs/{run}/described")),
    log:
        "results/{dataset}/logs/{run}/stats.log",
    conda:
        "../envs/release.yaml"
    threads: 2
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime_in_release,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" stats {params.plan:q} --threads {threads} --log {log:q}'
