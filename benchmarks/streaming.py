"""What a trainer fetches to stream one episode's rows."""

import io

import pyarrow.dataset as ds
import pyarrow.parquet as pq


class CountingFile(io.FileIO):
    bytes_read = 0

    def read(self, size=-1):
        content = super().read(size)
        self.bytes_read += len(content)
        return content


def episode_bytes(release):
    """The bytes read for the middle episode of the first data file, and that episode's share of the file.

    The footer is not counted, as it is read once for all episodes.
    """
    path = min(release.glob("data/*/*.parquet"))
    episodes = pq.read_table(path, columns=["episode_index"])["episode_index"]
    is_wanted = ds.field("episode_index") == episodes[len(episodes) // 2]
    with CountingFile(path) as file:
        fragment = ds.ParquetFileFormat().make_fragment(file)
        fragment.ensure_complete_metadata()
        groups = [group.id for group in fragment.subset(is_wanted).row_groups]
        opened = pq.ParquetFile(file)
        file.bytes_read = 0
        rows = opened.read_row_groups(groups, use_threads=False).filter(is_wanted)
        return file.bytes_read, path.stat().st_size * len(rows) / len(episodes)
