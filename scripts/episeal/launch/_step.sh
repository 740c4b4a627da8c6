# The script that rules run. In a rule's conda environment, -I keeps out PYTHONPATH and the user's own packages.
if [ "$EPISEAL_PYTHON" = conda ]; then
    exec "$CONDA_PREFIX/bin/python" -I "${0%.sh}.py" "$@"
fi
if [ -n "$EPISEAL_SERVER" ]; then
    exec "$EPISEAL_PYTHON" -I -S "${0%/*}/_client.py" "$@"
fi
exec "$EPISEAL_PYTHON" -P "${0%.sh}.py" "$@"
