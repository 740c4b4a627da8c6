"""What the Snakefile asks, and how a rule's job starts."""
