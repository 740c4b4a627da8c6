rule export:
    """Write the newest release in another format, read it back, and seal it."""
    input:
        plan=launcher.export_plan,
        release="results/{dataset}/release.json",
    output:
        "results/{dataset}/exports/{format}.json",
    log:
        "results/{dataset}/logs/export-{format}.log",
    conda:
        "../envs/export.yaml"
    threads: 4
    resources:
        mem_mb=launcher.memory,
        runtime=240,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" export {input.plan:q} --format-name {wildcards.format:q}'
        " --threads {threads} --log {log:q}"
