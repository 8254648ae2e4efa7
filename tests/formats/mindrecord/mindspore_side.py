"""Runs in MindSpore's environment: executes the jobs in a pickle file, and overwrites it with their results."""

import pickle
import sys
from pathlib import Path

from mindspore.dataset import MindDataset
from mindspore.mindrecord import FileReader, FileWriter


def write_set(path, schema, row_batches, shard_count):
    writer = FileWriter(path, shard_count)
    writer.set_header_size(1 << 15)
    writer.set_page_size(1 << 17)
    writer.add_schema(schema)
    for rows in row_batches:
        writer.write_raw_data(rows)
    writer.commit()


def append_rows(path, rows):
    writer = FileWriter.open_for_append(path)
    writer.write_raw_data(rows)
    writer.commit()


def read_rows(path, column_names=None):
    return list(MindDataset(path, column_names, shuffle=False).create_dict_iterator(1, output_numpy=True))


def count_rows(path):
    return sum(1 for _ in FileReader(path).get_next())


if __name__ == "__main__":
    pickle_path = Path(sys.argv[1])
    jobs = pickle.loads(pickle_path.read_bytes())
    results = [globals()[function_name](*arguments) for function_name, *arguments in jobs]
    pickle_path.write_bytes(pickle.dumps(results))
