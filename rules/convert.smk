if launcher.has_followers:

    checkpoint wait_for_sources:
        """Hold a dataset's planning back until the releases and exports that are its sources are made."""
        input:
            launcher.awaited,
        output:
            touch("results/{dataset}/work/runs/{run}/sources-made"),
        localrule: True


rule convert:
    """Read a batch of sources, and write each as a record without global indices."""
    output:
        temp(touch("results/{dataset}/work/runs/{run}/converted-{batch}")),
    log:
        "results/{dataset}/logs/{run}/convert-{batch}.log",
    conda:
        "../envs/records.yaml"
    threads: launcher.threads
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime_in_records,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" convert {params.plan:q} --threads {threads} --log {log:q}'


use rule convert as convert_on_gpu with:
    output:
        temp(touch("results/{dataset}/work/runs/{run}/converted-on-gpu-{batch}")),
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
        gpu=1,


rule join_parts:
    """Make a large record from the parts that several jobs have converted and checked."""
    input:
        shares=launcher.checked_shares,
    output:
        temp(touch("results/{dataset}/work/runs/{run}/joined-{batch}")),
    log:
        "results/{dataset}/logs/{run}/join_parts-{batch}.log",
    conda:
        "../envs/records.yaml"
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" join_parts {params.plan:q} --log {log:q}'


rule record:
    """Convert and check one record again, and mend the releases' copies of its files."""
    input:
        launcher.record_inputs,
    output:
        update("results/{dataset}/records/{record}.json"),
    log:
        "results/{dataset}/logs/record/{record}.log",
    conda:
        "../envs/records.yaml"
    threads: launcher.threads
    resources:
        mem_mb=launcher.mem_mb,
        runtime=launcher.runtime,
    params:
        plan=launcher.plan,
    shell:
        'sh "$EPISEAL_STEP" record {params.plan:q} --threads {threads} --log {log:q}'
