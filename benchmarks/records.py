"""Rows for MindRecord files. Both environments import this, so it depends only on NumPy."""

import numpy as np

from .implementations import Reiterable

TOKEN_ROWS = 200_000
TOKENS_PER_ROW = 128
BLOB_ROWS = 5_000
EXAMPLE_SHAPES = {**{name: [TOKENS_PER_ROW] for name in ("ids", "mask", "segments")}, "label": [1]}


def generate_tokens(rng):
    """The schema and the rows, in the layout of BERT's pre-training files."""
    vector_field = {"type": "int32", "shape": [TOKENS_PER_ROW]}
    schema = {"ids": vector_field, "mask": vector_field, "segments": vector_field, "label": {"type": "int32"}}
    lengths = rng.integers(16, TOKENS_PER_ROW + 1, (TOKEN_ROWS, 1))
    positions = np.arange(TOKENS_PER_ROW)
    mask = (positions < lengths).astype(np.int32)
    ids = rng.integers(50_000, size=mask.shape, dtype=np.int32) * mask
    segments = mask * (positions > lengths // 2)
    labels = rng.integers(2, size=TOKEN_ROWS).tolist()
    rows = zip(ids, mask, segments, labels, strict=True)
    return schema, [dict(zip(schema, row, strict=True)) for row in rows]


def generate_blobs(rng):
    schema = {"data": {"type": "bytes"}, "label": {"type": "int32"}, "name": {"type": "string"}}
    sizes = rng.integers(90_000, 110_000, BLOB_ROWS).tolist()
    rows = [
        {"data": rng.bytes(size), "label": index % 100, "name": f"{index:08}.jpg"} for index, size in enumerate(sizes)
    ]
    return schema, rows


ROW_GENERATORS = {"tokens": generate_tokens, "blobs": generate_blobs}


def create_write_epochs(writer_class, path, kind):
    """An iterable whose every epoch writes all rows to a new file, 1,000 per `write_raw_data` call."""
    schema, rows = ROW_GENERATORS[kind](np.random.default_rng(0))
    path.parent.mkdir(exist_ok=True)

    def write_epoch():
        for stale_path in path.parent.glob(f"{path.name}*"):
            stale_path.unlink()
        writer = writer_class(str(path))
        writer.add_schema(schema)
        for start in range(0, len(rows), 1000):
            writer.write_raw_data(rows[start : start + 1000])
        writer.commit()
        yield [rows]

    return Reiterable(write_epoch)
