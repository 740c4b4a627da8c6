"""Exports: a release in another format. Each is imported only when it is needed, as some have heavy libraries."""

from collections.abc import Callable

from episeal.exports.contract import Exporter


def _tsfile() -> Exporter:
    from episeal.exports import tsfile_table

    return tsfile_table


def _lerobot_v21() -> Exporter:
    from episeal.exports import lerobot_v21

    return lerobot_v21


def _rlds() -> Exporter:
    from episeal.exports import rlds

    return rlds


def _openpi() -> Exporter:
    from episeal.exports import openpi

    return openpi


def _gr00t() -> Exporter:
    from episeal.exports import gr00t

    return gr00t


def _lerobot() -> Exporter:
    from episeal.exports import lerobot_v30

    return lerobot_v30


EXPORTERS: dict[str, Callable[[], Exporter]] = {
    "tsfile": _tsfile,
    "lerobot-v2.1": _lerobot_v21,
    "rlds": _rlds,
    "openpi": _openpi,
    "gr00t": _gr00t,
    "lerobot": _lerobot,
}
