"""Remote sources and `episeal push`. Only the launcher and that command import this, so jobs need no network."""
