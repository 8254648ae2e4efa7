"""The benchmark's corpora, at their default size and at ten times that."""

import tempfile
from pathlib import Path

import datasets

import torch_minddata as tmd

from .. import corpora
from ..implementations import hugging_face, pytorch, tmd_loaders
from . import LoaderSpec, create_padded_spec


def _to_spec(loader):
    return LoaderSpec(loader.dataset, loader.collate_fn)


def _create_case(name, tmd_loader, peer_loader):
    return name, _to_spec(tmd_loader), _to_spec(peer_loader)


def _create_fixed_size_case(name, directory, corpus):
    tmd_loader = tmd_loaders.load_fixed_size(directory, 0, corpus, augment=False)
    peer_loader = pytorch.load_fixed_size(directory, 0, corpus, augment=False)
    return _create_case(name, tmd_loader, peer_loader)


def _to_arrow_spec(columns):
    return LoaderSpec(datasets.Dataset.from_dict(columns).with_format("torch"))


def _iter_common_cases(directory):
    """The cases that run at both sizes."""
    yield _create_fixed_size_case("MNIST", directory, "mnist")
    yield _create_case(
        "ImageFolder",
        tmd_loaders.load_jpegs(directory, 0, "photos", train=True),
        pytorch.load_jpegs(directory, 0, "photos", train=True),
    )
    yield _create_case("SST-2", tmd_loaders.load_sst2(directory, 0), hugging_face.load_sst2(directory, 0))
    yield _create_case("CSV", tmd_loaders.load_csv(directory, 0, "indexed"), hugging_face.load_csv(directory, 0))


def iter_default_size_cases(directory):
    """Cases on the corpora of `benchmarks.sources`."""
    for corpus in ("stl10", "small_images", "photos", "sst2", "csv", "text", "ag_news", "tedlium"):
        corpora.ensure_corpus(directory, corpus)
    yield _create_fixed_size_case("STL-10", directory, "stl10")
    yield _create_fixed_size_case("CIFAR-10", directory, "cifar10")
    yield from _iter_common_cases(directory)
    yield _create_case(
        "Text lines",
        tmd_loaders.load_lines(directory, 0, shuffle=True, call_style="indexed"),
        hugging_face.load_lines(directory, 0, shuffle=True),
    )
    yield _create_case("AG News", tmd_loaders.load_ag_news(directory, 0), hugging_face.load_ag_news(directory, 0))
    yield _create_case("VOC", tmd_loaders.load_voc(directory, 0), pytorch.load_voc(directory, 0))
    yield (
        "TED-LIUM",
        create_padded_spec(tmd.TedliumDataset(directory, "release3"), "waveform"),
        _to_spec(pytorch.load_tedlium(directory, 0)),
    )
    slices = tmd_loaders.load_numpy_slices(directory, 0).dataset
    yield "NumPy slices", LoaderSpec(slices), _to_arrow_spec(slices[:])
    corpora.ensure_corpus(directory, "records")
    records = tmd_loaders.read_records(directory, 0, "tokens").dataset
    yield "MindRecord", LoaderSpec(records), _to_arrow_spec(records[:20_000])


def _repeat_table_rows(source_path, output_path, repeat_count):
    header, *rows = source_path.read_bytes().splitlines(keepends=True)
    output_path.parent.mkdir(exist_ok=True)
    output_path.write_bytes(header + b"".join(rows) * repeat_count)


def _repeat_idx_rows(source_path, output_path, repeat_count):
    content = source_path.read_bytes()
    magic = content[:4]
    dimension_count = magic[3]
    header_size = 4 + 4 * dimension_count
    row_count = int.from_bytes(content[4:8])
    header = magic + (repeat_count * row_count).to_bytes(4) + content[8:header_size]
    output_path.write_bytes(header + content[header_size:] * repeat_count)


def iter_tenfold_cases(directory):
    """Cases on some of those corpora, repeated ten times. The copies take 2 GB while this runs."""
    for corpus in ("small_images", "photos", "sst2", "csv"):
        corpora.ensure_corpus(directory, corpus)
    with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
        tenfold_directory = Path(temporary_directory)
        for relative_path in ("SST-2/train.tsv", "news.csv"):
            _repeat_table_rows(directory / relative_path, tenfold_directory / relative_path, 10)
        (tenfold_directory / "MNIST/raw").mkdir(parents=True)
        for path in (directory / "MNIST/raw").iterdir():
            _repeat_idx_rows(path, tenfold_directory / "MNIST/raw" / path.name, 10)
        corpora.link_copies(directory / "photos", tenfold_directory / "photos", 10)
        yield from _iter_common_cases(tenfold_directory)
