"""Works out, for `episeal init --from`, how a folder of episodes in an unknown layout is to be read."""
