"""One set of checks, for sources, for a release before it is sealed, and for `episeal check`."""
