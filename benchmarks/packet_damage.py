"""Plants damage at random places in videos' packets, and counts how much of it the default check finds.

python benchmarks/packet_damage.py VIDEO...
"""

import shutil
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from episeal.model.findings import BadInputError
from episeal.video.damage import checked_digest
from episeal.video.packets import Packets

SIZES = (16, 64, 512, 4096, 65536)
TRIALS = 20  # for each video, size and filling


def is_found(packets: Packets, start: int, damage: bytes) -> bool:
    with packets.path.open("r+b", buffering=0) as file:
        file.seek(start)
        original = file.read(len(damage))
        file.seek(start)
        file.write(damage)
        try:
            checked_digest(packets, range(packets.frames))
        except BadInputError:
            return True
        finally:
            file.seek(start)
            file.write(original)
    return False


def main(videos: list[Path]) -> None:
    random = np.random.default_rng(0)
    outcomes = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for video in videos:
            copy = shutil.copyfile(video, Path(folder) / video.name)
            packets = replace(Packets.scan(video, video.name), path=copy)
            first, end = packets.offset.min(), (packets.offset + packets.size).max()
            for size in SIZES:
                for start in random.integers(first, end - size, TRIALS).tolist():
                    for filling, damage in (("zeros", bytes(size)), ("random", random.bytes(size))):
                        outcomes[packets.stream.codec, filling, size].append(is_found(packets, start, damage))
    for (codec, filling, size), found in sorted(outcomes.items()):
        print(f"{codec:5} {filling:7} {size:6} bytes: {sum(found)} of {len(found)}")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
