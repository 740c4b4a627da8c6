# snakemake --profile slurm. It needs the package's `slurm` extra.
executor: slurm
jobs: 100
latency-wait: 60
slurm-status-command: squeue  # unlike sacct, it also works without accounting
# default-resources: {slurm_account: my-lab, slurm_partition: cpu}
