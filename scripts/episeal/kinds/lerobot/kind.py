"""The steps of this kind, as `contract.Kind` asks for them."""

from episeal.kinds.lerobot.check import check, recognises
from episeal.kinds.lerobot.convert import convert
from episeal.kinds.lerobot.merge import admit, merge
from episeal.kinds.lerobot.prove import prove
from episeal.kinds.lerobot.report import report
from episeal.kinds.lerobot.statistics import add_statistics
from episeal.kinds.lerobot.verify import verify

__all__ = ["add_statistics", "admit", "check", "convert", "merge", "prove", "recognises", "report", "verify"]
