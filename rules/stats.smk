rule stats:
    """Compute exact statistics from the merged rows."""
    input:
        plan=launcher.plan_file,
        merged="results/{dataset}/work/runs/{run}/merged",
    output:
        temp("results/{dataset}/work/runs/{run}/described"),
    log:
        "results/{dataset}/logs/{run}/stats.log",
    conda:
        "../envs/release.yaml"
    threads: 2
    resources:
        mem_mb=launcher.memory,
        runtime=240,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" stats {input.plan:q} --threads {threads}'
        " --log {log:q} && touch {output:q}"
