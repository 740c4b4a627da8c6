"""How many episodes and frames a release has of each task, record, robot and split."""

from typing import NamedTuple

from pydantic import BaseModel

from episeal.model.episode_row import EpisodeRow

NO_ROBOT = "not stated"


class Amount(NamedTuple):
    name: str
    episodes: int
    frames: int
    hours: float


class Table(NamedTuple):
    """The largest amounts by one `heading`. `rest` counts the others, which have `rest_hours` together."""

    heading: str
    rows: list[Amount]
    rest: int
    rest_hours: float


class Amounts(BaseModel):
    """Episodes and frames, by heading and then by name. An episode counts for each of its tasks, a frame for one."""

    counts: dict[str, dict[str, tuple[int, int]]] = {"task": {}, "record": {}, "robot": {}, "split": {}}

    def add(self, episode: EpisodeRow, frames_of_tasks: dict[str, int], robot: str | None) -> None:
        shares = [("task", task, frames) for task, frames in frames_of_tasks.items()]
        names = {"record": episode.record, "robot": robot or NO_ROBOT, "split": episode.split}
        shares += [(heading, name, episode.frames) for heading, name in names.items() if name]
        for heading, name, frames in shares:
            episodes_before, frames_before = self.counts[heading].get(name, (0, 0))
            self.counts[heading][name] = episodes_before + 1, frames_before + frames

    @property
    def has_episodes_of_several_tasks(self) -> bool:
        of_tasks, of_records = (sum(own[0] for own in self.counts[by].values()) for by in ("task", "record"))
        return of_tasks > of_records

    def tables(self, fps: float, most_rows: int) -> list[Table]:
        """Leaves out a table that would say nothing, as no split or no robot has a name."""
        tables = []
        for heading, counts in self.counts.items():
            rows = [Amount(name, episodes, frames, frames / fps / 3600) for name, (episodes, frames) in counts.items()]
            rows.sort(key=lambda row: (-row.frames, row.name))
            rest = rows[most_rows:]
            if rows and (heading, list(counts)) != ("robot", [NO_ROBOT]):
                tables.append(Table(heading, rows[:most_rows], len(rest), sum(row.hours for row in rest)))
        return tables
