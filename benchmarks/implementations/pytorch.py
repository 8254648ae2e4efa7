"""Each corpus as a PyTorch user would load it today, with torchvision and soundfile."""

import soundfile
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset, TensorDataset
from torchvision.datasets import CIFAR10, MNIST, STL10, SUN397, ImageFolder, VOCDetection
from torchvision.transforms import v2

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


def load_fixed_size(directory, num_workers, corpus, augment):
    # torchvision verifies the checksums of the real corpora, which the generated ones do not match.
    STL10._check_integrity = CIFAR10._check_integrity = CIFAR10._load_meta = lambda self: True
    transforms = [v2.PILToTensor()]
    if augment:
        transforms += [
            v2.RandomCrop(IMAGE_SIZES[corpus], 4),
            v2.RandomHorizontalFlip(),
            v2.ToDtype(torch.float32, True),
            v2.Normalize(*get_channel_statistics(corpus)),
        ]
    dataset_class = {"stl10": STL10, "cifar10": CIFAR10, "mnist": MNIST}[corpus]
    dataset = dataset_class(directory, transform=v2.Compose(transforms))
    return create_loader(dataset, num_workers, batch_size=256, shuffle=True)


def load_jpegs(directory, num_workers, corpus, train):
    transforms = (
        [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()] if train else [v2.Resize(256), v2.CenterCrop(224)]
    )
    transform = v2.Compose([*transforms, v2.PILToTensor()])
    dataset = SUN397(directory, transform) if corpus == "SUN397" else ImageFolder(directory / corpus, transform)
    return create_loader(dataset, num_workers, batch_size=64, shuffle=True)


def load_rand_augment(directory, num_workers, uses_pillow=False):
    augmentations = [v2.RandomHorizontalFlip(), v2.RandAugment()]
    transforms = [
        v2.RandomResizedCrop(224),
        *([*augmentations, v2.PILToTensor()] if uses_pillow else [v2.PILToTensor(), *augmentations]),
        v2.ToDtype(torch.float32, True),
        v2.Normalize(MEAN, STD, inplace=True),
        v2.RandomErasing(ERASING_PROBABILITY, inplace=True),
    ]
    dataset = ImageFolder(directory / "photos", v2.Compose(transforms))
    return create_loader(dataset, num_workers, batch_size=64, shuffle=True)


def load_onto_gpu(directory, num_workers, corpus):
    """The workers crop and flip, and the GPU normalizes."""
    if corpus == "stl10":
        dataset = load_fixed_size(directory, 0, corpus, augment=False).dataset
        dataset.transform = v2.Compose([v2.PILToTensor(), v2.RandomCrop(96, 4), v2.RandomHorizontalFlip()])
    else:
        dataset = load_jpegs(directory, 0, corpus, train=True).dataset
    batch_size = 256 if corpus == "stl10" else 64
    loader = create_loader(dataset, num_workers, batch_size=batch_size, shuffle=True, pin_memory=True)
    normalize = v2.Compose([v2.ToDtype(torch.float32, True), v2.Normalize(*get_channel_statistics(corpus))])

    def normalize_on_gpu(images, labels):
        return normalize(images.cuda(non_blocking=True)), labels.cuda(non_blocking=True)

    return Reiterable(lambda: iter_and_synchronize(normalize_on_gpu(*batch) for batch in loader))


def _collate_as_columns(rows):
    return list(zip(*rows, strict=True))


def load_voc(directory, num_workers):
    dataset = VOCDetection(directory, transform=v2.PILToTensor())
    return create_loader(dataset, num_workers, batch_size=16, shuffle=True, collate_fn=_collate_as_columns)


def load_speech_commands(directory, num_workers):
    def collate(paths):
        return _pad_segments([(torch.from_numpy(soundfile.read(path, dtype="float32")[0]), path) for path in paths])

    paths = sorted(map(str, (directory / "speech_commands_v0.02").glob("*/*.wav")))
    return create_loader(paths, num_workers, batch_size=128, shuffle=True, collate_fn=collate)


def load_tfrecord(directory, num_workers):
    # Imported here, where it counts toward the time to the first batch and the memory of this workload only.
    from tfrecord.torch.dataset import TFRecordDataset

    return create_loader(TFRecordDataset(str(directory / "tokens.tfrecord"), None), num_workers, batch_size=256)


def load_numpy_slices(directory, num_workers):
    dataset = TensorDataset(*map(torch.from_numpy, generate_columns().values()))
    return create_loader(dataset, num_workers, batch_size=256, shuffle=True)


class SoundfileSegments(Dataset):
    def __init__(self, directory):
        self.directory = directory / "TEDLIUM_release-3" / "data"
        lines = (
            line for path in sorted(self.directory.glob("stm/*.stm")) for line in path.read_text("utf-8").splitlines()
        )
        self.segments = [line.split(" ", 6) for line in lines]

    def __len__(self):
        return len(self.segments)

    def __getitem__(self, index):
        talk, _, _, start_seconds, end_seconds, _, transcript = self.segments[index]
        start = int(float(start_seconds) * 16000)
        stop = int(float(end_seconds) * 16000)
        samples, _ = soundfile.read(f"{self.directory}/sph/{talk}.sph", start=start, stop=stop, dtype="float32")
        return torch.from_numpy(samples), transcript


def _pad_segments(rows):
    waveforms, transcripts = zip(*rows, strict=True)
    lengths = torch.tensor([len(waveform) for waveform in waveforms])
    return {"waveform": pad_sequence(waveforms, batch_first=True), "length": lengths, "transcript": transcripts}


def load_tedlium(directory, num_workers):
    return create_loader(
        SoundfileSegments(directory), num_workers, batch_size=16, shuffle=True, collate_fn=_pad_segments
    )


def load_token_ids(directory, num_workers, language, kind):
    """A plain Python loop over lines that are already in memory."""
    words = (directory / language / "words-vocab.txt").read_text("utf-8").splitlines()
    word_ids = {word: index for index, word in enumerate(words)}

    def collate(lines):
        sequences = [torch.tensor([word_ids.get(word, 1) for word in line.split()]) for line in lines]
        return [pad_sequence(sequences, batch_first=True)]

    lines = (directory / language / "words.txt").read_text("utf-8").splitlines()
    return create_loader(lines, num_workers, batch_size=256, collate_fn=collate)
