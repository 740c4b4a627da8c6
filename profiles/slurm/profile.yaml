# snakemake --profile slurm. It needs the package's `slurm` extra.
executor: slurm
jobs: 100
latency-wait: 60
