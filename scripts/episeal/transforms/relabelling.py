"""`task`, `tasks` and `relabel`: rewrites the text of tasks."""

from dataclasses import replace

import pyarrow as pa

from episeal import ops
from episeal.model.episode import Episode
from episeal.transforms.base import Transform


class Relabel(Transform[ops.Relabel]):
    """Rewrites tasks, also in any column that repeats a row's task, as GR00T's annotations do."""

    def apply(self, episode: Episode) -> Episode:
        op, before = self.op, episode.tasks
        whole = op.by_episode.get(episode.number) or (op.task and op.wordings.get(op.task, op.task))
        texts = op.wordings | (dict.fromkeys(before, whole) if whole else {})
        for name, table in self.before.layout.labels.items():
            if table == "tasks":
                coded = episode.rows[name].combine_chunks().dictionary_encode()
                new = pa.array([texts.get(text, text) for text in coded.dictionary.to_pylist()], pa.string())
                episode = episode.with_column(name, new.take(coded.indices))
        return episode if episode.tasks == before else replace(episode, notes=episode.notes | {"source_tasks": before})
