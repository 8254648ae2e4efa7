"""Hugging Face `tokenizers` 1, which `transformers` does not yet accept in the same environment."""

import numpy as np
from tokenizers import Padding, Tokenizer, models, normalizers, pre_tokenizers

from . import Reiterable


def load_token_ids(directory, num_workers, language, kind):
    """Tokenize on the library's own threads, from lines that are already in memory."""
    tokens = (directory / language / "bert-vocab.txt").read_text("utf-8").splitlines()
    tokenizer = Tokenizer(models.WordPiece({token: index for index, token in enumerate(tokens)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.padding = Padding()
    compiled_tokenizer = tokenizer.compile()
    lines = (directory / language / "bert.txt").read_text("utf-8").splitlines()

    def iter_batches():
        for start in range(0, len(lines), 256):
            encodings = compiled_tokenizer.encode_batch(lines[start : start + 256])
            yield [np.array([np.from_dlpack(encoding.ids_dlpack) for encoding in encodings])]

    return Reiterable(iter_batches)
