"""The interface between the Snakefile and the package, and the entry point of each job."""
