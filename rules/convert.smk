rule convert:
    """Read a batch of sources, and write each as a record without global indices."""
    input:
        plan=launcher.plan_file,
    output:
        temp("results/{dataset}/work/runs/{run}/converted-{batch}"),
    log:
        "results/{dataset}/logs/{run}/convert-{batch}.log",
    conda:
        "../envs/records.yaml"
    threads: launcher.threads
    resources:
        mem_mb=launcher.memory,
        runtime=launcher.minutes,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" convert {input.plan:q} --batch {wildcards.batch} --threads {threads}'
        " --log {log:q} && touch {output:q}"


rule record:
    """Convert and check one record again, and mend the releases' copies of its files."""
    output:
        "results/{dataset}/records/{record}.json",
    log:
        "results/{dataset}/logs/record/{record}.log",
    conda:
        "../envs/records.yaml"
    threads: 4
    resources:
        mem_mb=launcher.memory,
        runtime=240,
    params:
        plan=launcher.record_plan,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" record {params.plan:q} --record-id={wildcards.record:q} --threads {threads}'
        " --log {log:q}"
