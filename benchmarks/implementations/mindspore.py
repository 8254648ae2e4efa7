"""MindSpore through its own iterator. Images stay channels last, which is its faster layout."""

import mindspore.dataset as ds
from mindspore.dataset import text, vision
from mindspore.mindrecord import FileWriter

from .. import records
from . import IMAGE_SIZES, Reiterable, generate_columns, get_channel_statistics


def _create_iterable(dataset, prefetch_size=256):
    ds.config.set_prefetch_size(prefetch_size)  # counts rows before a batch operation, and batches after it
    iterator = dataset.create_tuple_iterator(num_epochs=-1, output_numpy=True, do_copy=False)
    return Reiterable(lambda: iterator)


def _create_row_iterable(dataset, prefetch_size):
    """For variable-shape rows, which MindSpore cannot batch."""
    rows = _create_iterable(dataset, prefetch_size)
    return Reiterable(lambda: ([[row]] for row in rows))


def load_fixed_size(directory, num_workers, corpus, augment):
    dataset_class, subdirectory = {
        "stl10": (ds.STL10Dataset, "stl10_binary"),
        "cifar10": (ds.Cifar10Dataset, "cifar-10-batches-bin"),
        "mnist": (ds.MnistDataset, "MNIST/raw"),
    }[corpus]
    dataset = dataset_class(str(directory / subdirectory), "train", shuffle=True, num_parallel_workers=num_workers)
    if augment:
        means, stds = get_channel_statistics(corpus)
        normalize = vision.Normalize([255 * mean for mean in means], [255 * std for std in stds])
        transforms = [vision.RandomCrop(IMAGE_SIZES[corpus], 4), vision.RandomHorizontalFlip(), normalize]
        dataset = dataset.map(transforms, "image", num_parallel_workers=num_workers)
    return _create_iterable(dataset.batch(256, num_parallel_workers=num_workers), 32 if corpus == "stl10" else 128)


def load_jpegs(directory, num_workers, corpus, train):
    dataset_class = ds.SUN397Dataset if corpus == "SUN397" else ds.ImageFolderDataset
    dataset = dataset_class(str(directory / corpus), decode=False, shuffle=True, num_parallel_workers=num_workers)
    if train:
        transforms = [vision.RandomCropDecodeResize(224), vision.RandomHorizontalFlip()]
    else:
        transforms = [vision.Decode(), vision.Resize(256), vision.CenterCrop(224)]
    return _create_iterable(dataset.map(transforms, "image", num_parallel_workers=num_workers).batch(64), 16)


def load_voc(directory, num_workers):
    root = str(directory / "VOCdevkit" / "VOC2012")
    dataset = ds.VOCDataset(root, "Detection", "train", decode=True, num_parallel_workers=num_workers)
    return _create_row_iterable(dataset, 16)


def load_speech_commands(directory, num_workers):
    dataset = ds.SpeechCommandsDataset(
        str(directory / "speech_commands_v0.02"), "all", num_parallel_workers=num_workers
    )
    return _create_iterable(dataset.padded_batch(128, pad_info={"waveform": (None, 0)}), 32)


def load_ag_news(directory, num_workers):
    dataset = ds.AGNewsDataset(str(directory / "ag_news_csv"), "train", num_parallel_workers=num_workers)
    return _create_iterable(dataset.batch(256))


def load_tfrecord(directory, num_workers):
    dataset = ds.TFRecordDataset(str(directory / "tokens.tfrecord"), shuffle=False, num_parallel_workers=num_workers)
    return _create_iterable(dataset.batch(256), 64)


def load_numpy_slices(directory, num_workers):
    # NumpySlicesDataset fails on scalars.
    columns = {name: values.reshape(len(values), -1) for name, values in generate_columns().items()}
    return _create_iterable(ds.NumpySlicesDataset(columns, num_parallel_workers=num_workers).batch(256))


def load_sst2(directory, num_workers):
    dataset = ds.SST2Dataset(str(directory / "SST-2"), "train", num_parallel_workers=num_workers)
    return _create_iterable(dataset.batch(256))


def load_lines(directory, num_workers, shuffle):
    dataset = ds.TextFileDataset(str(directory / "lines.txt"), shuffle=shuffle, num_parallel_workers=num_workers)
    return _create_iterable(dataset.batch(256))


def load_token_ids(directory, num_workers, language, kind):
    vocab = text.Vocab.from_file(str(directory / language / f"{kind}-vocab.txt"))
    tokenizer = text.BertTokenizer(vocab, lower_case=True) if kind == "bert" else text.WhitespaceTokenizer()
    dataset = ds.TextFileDataset(str(directory / language / f"{kind}.txt"), shuffle=False, num_parallel_workers=1)
    dataset = dataset.map([tokenizer, text.Lookup(vocab, "[UNK]")], num_parallel_workers=num_workers)
    return _create_iterable(dataset.padded_batch(256, pad_info={}))


def read_records(directory, num_workers, kind):
    dataset = ds.MindDataset(str(directory / f"{kind}.mindrecord"), num_parallel_workers=num_workers)
    return _create_iterable(dataset.batch(256, num_parallel_workers=num_workers), 16 if kind == "blobs" else 256)


def write_records(directory, num_workers, kind):
    return records.create_write_epochs(FileWriter, directory / "written" / "mindspore.mindrecord", kind)
