"""Every operation, transform and sampler. `datasets` runs plain Python on each batch as it is read."""

import tempfile
import unicodedata
from functools import partial

import datasets
import numpy as np
import regex
import rjieba
import sentencepiece
import torch
from tokenizers import BertWordPieceTokenizer
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler, WeightedRandomSampler
from torchvision.transforms import v2

import torch_minddata as tmd
from torch_minddata import text, vision

from .. import corpora
from ..implementations import MEAN, STD, hugging_face, pytorch, tmd_loaders
from . import LoaderSpec, collate_as_lists, create_padded_spec, map_images


def _transform_sentences(peer_dataset, function):
    return peer_dataset.with_transform(lambda batch: batch | {"sentence": function(batch["sentence"])})


def _make_batched(function):
    return lambda sentences: list(map(function, sentences))


def _open_sst2(directory):
    corpora.ensure_corpus(directory, "sst2")
    return tmd_loaders.load_sst2(directory, 0).dataset, hugging_face.load_sst2(directory, 0).dataset


def iter_operation_cases(directory):
    dataset, peer_dataset = _open_sst2(directory)
    new_names = {"sentence": "text", "label": "target"}
    cases = {
        "map": (dataset.map(str.upper), _transform_sentences(peer_dataset, _make_batched(str.upper))),
        "map_batch": (dataset.map_batch(dict), peer_dataset.with_transform(dict)),
        "filter": (dataset.filter(bool, "label"), peer_dataset.filter(bool, input_columns="label")),
        "project": (dataset.project("sentence"), peer_dataset.select_columns("sentence")),
        "rename": (dataset.rename(new_names), peer_dataset.rename_columns(new_names)),
        "take": (dataset.take(50_000), peer_dataset.take(50_000)),
        "skip": (dataset.skip(10_000), peer_dataset.skip(10_000)),
        "zip": (
            dataset.zip(dataset.rename(new_names)),
            datasets.concatenate_datasets([peer_dataset, peer_dataset.rename_columns(new_names)], axis=1),
        ),
    }
    for name, (tmd_result, peer_result) in cases.items():
        yield name, LoaderSpec(tmd_result), LoaderSpec(peer_result)


def iter_image_transform_cases(directory):
    corpora.ensure_corpus(directory, "small_images")
    dataset = tmd_loaders.load_fixed_size(directory, 0, "cifar10", augment=False).dataset
    peer_dataset = pytorch.load_fixed_size(directory, 0, "cifar10", augment=False).dataset
    for transform, peer_transform in (
        (vision.RandomCrop(32, 4), v2.RandomCrop(32, 4)),
        (vision.RandomHorizontalFlip(), v2.RandomHorizontalFlip()),
        (vision.Normalize(MEAN, STD), v2.Compose([v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)])),
    ):
        yield transform.name, LoaderSpec(dataset.map(transform)), LoaderSpec(map_images(peer_dataset, peer_transform))
    corpora.ensure_corpus(directory, "photos")
    photos = tmd_loaders.load_jpegs(directory, 0, "photos", train=False).dataset
    peer_photos = pytorch.load_jpegs(directory, 0, "photos", train=False).dataset
    yield "DecodeResize", LoaderSpec(photos), LoaderSpec(peer_photos)


def _train_sentencepiece(sentences, directory):
    """Return tmd's kernel and the peer's function for the trained model."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences), model_prefix=f"{directory}/pieces", vocab_size=2000, minloglevel=2
    )
    processor = sentencepiece.SentencePieceProcessor(model_file=f"{directory}/pieces.model")
    return text.SentencePieceTokenizer(f"{directory}/pieces.model"), _make_batched(processor.encode_as_pieces)


def _collate_padded(rows):
    return [
        pad_sequence([torch.tensor(row["sentence"]) for row in rows], batch_first=True),
        torch.tensor([row["label"] for row in rows]),
    ]


def iter_text_kernel_cases(directory):
    dataset, peer_dataset = _open_sst2(directory)
    sentences = dataset[:20_000]["sentence"]
    words = ["[UNK]", *dict.fromkeys(" ".join(sentences).split())]
    word_ids = {word: index for index, word in enumerate(words)}
    vocab = text.Vocab.from_list(words)
    embeddings = torch.rand(len(words), 50)
    split = text.WhitespaceTokenizer()
    with tempfile.TemporaryDirectory() as temporary_directory:
        bert = BertWordPieceTokenizer()
        bert.train_from_iterator(sentences, 4000, show_progress=False)
        wordpiece_vocab = text.Vocab.from_file(bert.save_model(temporary_directory)[0])
        sentencepiece_kernel, encode_sentencepieces = _train_sentencepiece(sentences, temporary_directory)

    def encode_wordpieces(batch):
        return [encoding.tokens for encoding in bert.encode_batch(batch, add_special_tokens=False)]

    def tokenize_basic(sentence):
        return bert.pre_tokenizer.pre_tokenize_str(bert.normalizer.normalize_str(sentence))

    def lookup_ids(sentence):
        return [word_ids.get(word, 0) for word in sentence.split()]

    def list_bigrams(sentence):
        tokens = sentence.split()
        return list(zip(tokens, tokens[1:], strict=False))  # noqa: RUF007

    for kernels, peer_function in (
        (text.CaseFold(), _make_batched(lambda sentence: unicodedata.normalize("NFKC", sentence).casefold())),
        (text.NormalizeUTF8(), _make_batched(lambda sentence: unicodedata.normalize("NFKC", sentence))),
        (text.RegexReplace("[aeiou]+", "_"), _make_batched(partial(regex.compile("[aeiou]+").sub, "_"))),
        (split, _make_batched(str.split)),
        (text.UnicodeCharTokenizer(), _make_batched(list)),
        (text.UnicodeScriptTokenizer(), _make_batched(regex.compile(r"\w+|[^\w\s]+").findall)),
        (text.RegexTokenizer(r"\W+"), _make_batched(regex.compile(r"\W+").split)),
        (text.BasicTokenizer(lower_case=True), _make_batched(tokenize_basic)),
        (text.BertTokenizer(wordpiece_vocab, lower_case=True), encode_wordpieces),
        ([split, text.WordpieceTokenizer(wordpiece_vocab)], encode_wordpieces),
        (text.JiebaTokenizer(), _make_batched(rjieba.cut)),
        (sentencepiece_kernel, encode_sentencepieces),
        ([split, text.Truncate(5)], _make_batched(lambda sentence: sentence.split()[:5])),
        ([split, text.AddToken("[CLS]")], _make_batched(lambda sentence: ["[CLS]", *sentence.split()])),
        ([split, text.Ngram(2)], _make_batched(lambda sentence: list(map(" ".join, list_bigrams(sentence))))),
        ([split, text.SlidingWindow(2)], _make_batched(list_bigrams)),
        ([split, text.Lookup(vocab, "[UNK]")], _make_batched(lambda sentence: torch.tensor(lookup_ids(sentence)))),
        (
            [split, text.ToVectors(text.Vectors(vocab, embeddings))],
            _make_batched(lambda sentence: embeddings[lookup_ids(sentence)]),
        ),
    ):
        last_kernel = kernels[-1] if isinstance(kernels, list) else kernels
        yield (
            last_kernel.name,
            LoaderSpec(dataset.map(kernels)),
            LoaderSpec(_transform_sentences(peer_dataset, peer_function), collate_as_lists),
        )
    yield (
        "pad",
        create_padded_spec(dataset.map([split, text.Lookup(vocab, "[UNK]")]), "sentence"),
        LoaderSpec(_transform_sentences(peer_dataset, _make_batched(lookup_ids)), _collate_padded),
    )


def iter_sampler_cases(directory):
    dataset, peer_dataset = _open_sst2(directory)
    lengths = np.random.default_rng(0).integers(1, 500, 2 * len(dataset))

    def use_sampler(create_sampler):
        return lambda source, batch_size: {"batch_size": batch_size, "sampler": create_sampler(source)}

    def use_batch_sampler(create_batch_sampler):
        return lambda source, batch_size: {"batch_sampler": create_batch_sampler(source, batch_size)}

    def create_pk_sampler(source):
        labels = np.arange(len(source)) % 2
        return tmd.PKSampler(labels, len(source) // 4)

    cases = {
        "ShardSampler": (
            use_sampler(lambda source: tmd.ShardSampler(source, rank=0, world_size=1)),
            use_sampler(lambda source: DistributedSampler(source, num_replicas=1, rank=0)),
        ),
        "WeightedSampler": (
            use_sampler(lambda source: tmd.WeightedRandomSampler(lengths[: len(source)])),
            use_sampler(lambda source: WeightedRandomSampler(torch.tensor(lengths[: len(source)]), len(source))),
        ),
        "PKSampler": (use_sampler(create_pk_sampler), use_sampler(RandomSampler)),
        "BucketBatchSampler": (
            use_batch_sampler(lambda source, batch_size: tmd.BucketBatchSampler(lengths[: len(source)], batch_size)),
            use_batch_sampler(
                lambda source, batch_size: BatchSampler(RandomSampler(source), batch_size, drop_last=False)
            ),
        ),
    }
    for name, (create_tmd_arguments, create_peer_arguments) in cases.items():
        yield (
            name,
            LoaderSpec(dataset, create_sampler_arguments=create_tmd_arguments),
            LoaderSpec(peer_dataset, create_sampler_arguments=create_peer_arguments),
        )
