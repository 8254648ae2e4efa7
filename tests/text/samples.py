import numpy as np

import torch_minddata as tmd

FRAGMENTS = [
    *"abcABC  \t\n\r\x00\x1c\x85\xa0\xad.,![]#1é中文ßﬁ…™İΣς한ー😀",
    *"\u3000\u200d\u0301\u0327\u1161\u11a8\uff21\uff0c\u0915\u093e\u1680",
    *["[CLS]", "[SEP]", "[unused1]", "[UNUSED2]", "reading", "abc", "a" * 15, "a" * 16, "b" * 120],
]
VOCAB = tmd.text.Vocab.from_list(
    [
        "[UNK]",
        "[CLS]",
        "read",
        "##ing",
        "a" * 15,
        "a" * 16,
        *"abcAé中.,ß",
        *(f"##{suffix}" for suffix in "abcséß\u0301"),
        "",
    ]
)


def generate_texts(seed, count=60):
    """Return texts of mostly `FRAGMENTS`, and some arbitrary code points. Every fourth seed gives only ASCII."""
    rng = np.random.default_rng(seed)

    def generate_fragment():
        upper_bound = rng.choice([0x250, 0x3400, 0x10000, 0x110000])
        code_point = int(rng.integers(upper_bound))
        is_surrogate = 0xD800 <= code_point < 0xE000
        if rng.random() < 0.25 and not is_surrogate:
            return chr(code_point)
        return FRAGMENTS[rng.integers(len(FRAGMENTS))]

    texts = ["".join(generate_fragment() for _ in range(rng.integers(14))) for _ in range(count)]
    return [text.encode("ascii", "ignore").decode() for text in texts] if seed % 4 == 0 else texts


class InMemoryDataset(tmd.MapDataset):
    def __init__(self, **columns):
        self.columns = columns

    def __len__(self):
        return len(next(iter(self.columns.values())))

    def read(self, indices, column_names):
        return {name: [values[index] for index in indices] for name, values in self.columns.items()}


def map_as_batch(transform, *columns):
    """Map all rows as one batch, and return the result of each in the format of a direct call to `transform`."""
    names = [f"input{index}" for index in range(len(columns))]
    results = InMemoryDataset(**dict(zip(names, columns, strict=True))).map(transform, names)[:].values()
    return [row[0] if len(row) == 1 else row for row in zip(*results, strict=True)]


def get_spans(result):
    tokens, starts, limits = result
    return list(zip(tokens, starts.tolist(), limits.tolist(), strict=True))
