"""The recipe's changes to a source, each from Episode to Episode. `pipeline` gives their order."""
