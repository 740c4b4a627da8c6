"""LeRobot datasets: v2.0, v2.1 and v3.0 are read, and v3.0 is written."""

from episeal.recipe.descriptors import Format
from episeal.recipe.reading import LeRobotSettings
from episeal.storage import files

LEROBOT = Format(
    description="a LeRobot folder",
    read="episeal.formats.lerobot.reader:open_recording",
    settings=LeRobotSettings,
    recognises=lambda path: (path / "meta/info.json").is_file(),
    encodes=lambda _settings, _encoding: False,
    stated_episodes=lambda path: int(files.read_json(path, "meta/info.json")["total_episodes"]),
)
