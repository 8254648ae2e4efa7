"""The workloads on torch_minddata."""

import torch_minddata as tmd
from torch_minddata.mindrecord import FileWriter

from .. import records
from . import (
    ERASING_PROBABILITY,
    IMAGE_SIZES,
    MEAN,
    STD,
    Reiterable,
    create_loader,
    generate_columns,
    get_channel_statistics,
    iter_and_synchronize,
)


def create_shuffled_loader(dataset, batch_size, num_workers):
    return create_loader(dataset, num_workers, batch_size=batch_size, sampler=tmd.ShardSampler(dataset))


def load_fixed_size(directory, num_workers, corpus, augment):
    dataset_class = {"stl10": tmd.STL10Dataset, "cifar10": tmd.Cifar10Dataset, "mnist": tmd.MnistDataset}[corpus]
    dataset = dataset_class(directory)
    if augment:
        crop = tmd.vision.RandomCrop(IMAGE_SIZES[corpus], 4)
        normalize = tmd.vision.Normalize(*get_channel_statistics(corpus))
        dataset = dataset.map([crop, tmd.vision.RandomHorizontalFlip(), normalize], "image")
    return create_shuffled_loader(dataset, 256, num_workers)


def load_jpegs(directory, num_workers, corpus, train, pack=None):
    dataset_class = tmd.SUN397Dataset if corpus == "SUN397" else tmd.ImageFolderDataset
    dataset = tmd.MindDataset(directory / pack) if pack else dataset_class(directory / corpus, decode=False)
    if train:
        dataset = dataset.map([tmd.vision.RandomCropDecodeResize(224), tmd.vision.RandomHorizontalFlip()], "image")
    else:
        dataset = dataset.map(tmd.vision.DecodeResize(256, 224), "image")
    return create_shuffled_loader(dataset, 64, num_workers)


def load_rand_augment(directory, num_workers):
    transforms = [
        tmd.vision.RandomCropDecodeResize(224),
        tmd.vision.RandomHorizontalFlip(),
        tmd.vision.RandAugment(),
        tmd.vision.Normalize(MEAN, STD),
        tmd.vision.RandomErasing(ERASING_PROBABILITY),
    ]
    dataset = tmd.ImageFolderDataset(directory / "photos", decode=False).map(transforms, "image")
    return create_shuffled_loader(dataset, 64, num_workers)


def load_onto_gpu(directory, num_workers, corpus):
    transforms = [tmd.vision.RandomHorizontalFlip(), tmd.vision.Normalize(*get_channel_statistics(corpus))]
    if corpus == "stl10":
        loader = load_fixed_size(directory, num_workers, corpus, augment=False)
        transforms = [tmd.vision.RandomCrop(96, 4), *transforms]
    else:
        crop = tmd.vision.RandomCropDecodeResize(224)
        loader = create_shuffled_loader(tmd.ImageFolderDataset(directory / corpus, decode=crop), 64, num_workers)

    def augment(batch):
        for transform in transforms:
            batch["image"] = transform(batch["image"])
        return batch

    queue = tmd.DeviceQueue(loader, "cuda", transform=augment)
    return Reiterable(lambda: iter_and_synchronize(queue))


def load_voc(directory, num_workers):
    return create_shuffled_loader(tmd.VOCDataset(directory, "Detection"), 16, num_workers)


def load_speech_commands(directory, num_workers):
    return create_shuffled_loader(tmd.SpeechCommandsDataset(directory).pad("waveform"), 128, num_workers)


def load_ag_news(directory, num_workers):
    return create_shuffled_loader(tmd.AGNewsDataset(directory), 256, num_workers)


def load_tfrecord(directory, num_workers):
    schema = tmd.Schema()
    for name, shape in records.EXAMPLE_SHAPES.items():
        schema.add_column(name, "int64", shape)
    return _create_stream_loader(tmd.TFRecordDataset(directory / "tokens.tfrecord", schema), num_workers, "batch")


def load_numpy_slices(directory, num_workers):
    return create_shuffled_loader(tmd.NumpySlicesDataset(generate_columns()), 256, num_workers)


def load_tedlium(directory, num_workers):
    return create_shuffled_loader(tmd.TedliumDataset(directory, "release3").pad("waveform"), 16, num_workers)


def load_sst2(directory, num_workers):
    return create_shuffled_loader(tmd.SST2Dataset(directory), 256, num_workers)


def _create_stream_loader(stream, num_workers, call_style):
    if call_style == "indexed":
        return create_shuffled_loader(stream.indexed(), 256, num_workers)
    if call_style == "batch":
        return create_loader(stream.batch(256), num_workers, batch_size=None)
    return create_loader(stream, num_workers, batch_size=256)


def load_lines(directory, num_workers, shuffle, call_style="rows"):
    stream = tmd.TextFileDataset(directory / "lines.txt", shuffle=shuffle)
    return _create_stream_loader(stream, num_workers, call_style)


def load_csv(directory, num_workers, call_style="rows"):
    stream = tmd.CSVDataset(directory / "news.csv", column_defaults=[0], shuffle=True)
    return _create_stream_loader(stream, num_workers, call_style)


def load_token_ids(directory, num_workers, language, kind):
    vocab = tmd.text.Vocab.from_file(directory / language / f"{kind}-vocab.txt")
    tokenizer = tmd.text.BertTokenizer(vocab, lower_case=True) if kind == "bert" else tmd.text.WhitespaceTokenizer()
    stream = tmd.TextFileDataset(directory / language / f"{kind}.txt")
    stream = stream.map([tokenizer, tmd.text.Lookup(vocab, "[UNK]")])
    return create_loader(stream.batch(256).pad("text"), num_workers, batch_size=None)


def read_records(directory, num_workers, kind):
    return create_shuffled_loader(tmd.MindDataset(directory / f"{kind}.mindrecord"), 256, num_workers)


def write_records(directory, num_workers, kind):
    return records.create_write_epochs(FileWriter, directory / "written" / "ours.mindrecord", kind)


def load_image_directory(directory, num_workers):
    dataset = tmd.ImageFolderDataset(directory / "data", decode=tmd.vision.DecodeResize(32, 32))
    return create_shuffled_loader(dataset, 256, num_workers)


def load_text_files(directory, num_workers):
    stream = tmd.TextFileDataset(directory / "data" / "*.txt", shuffle=True)
    return _create_stream_loader(stream, num_workers, "batch")


def load_record_shards(directory, num_workers):
    shard_paths = sorted((directory / "data").glob("*[0-9]"))
    return create_shuffled_loader(tmd.MindDataset(shard_paths), 256, num_workers)
