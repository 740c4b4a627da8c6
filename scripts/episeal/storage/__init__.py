"""Files, the store of records' files, parquet, locks, result paths, plans and the state of a run."""
