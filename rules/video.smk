rule check_video:
    """Read a batch's files back, decode each episode's boundary frames, and commit the records."""
    input:
        plan=launcher.plan_file,
        converted="results/{dataset}/work/runs/{run}/converted-{batch}",
    output:
        temp("results/{dataset}/work/runs/{run}/checked-{batch}"),
    log:
        "results/{dataset}/logs/{run}/check_video-{batch}.log",
    conda:
        "../envs/records.yaml"
    threads: launcher.threads
    resources:
        mem_mb=launcher.memory,
        runtime=launcher.minutes,
    shell:
        '"$EPISEAL_PYTHON" -P "$EPISEAL_STEP" check_video {input.plan:q} --batch {wildcards.batch} --threads {threads}'
        " --log {log:q} && touch {output:q}"
