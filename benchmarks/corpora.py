"""Corpora of realistic size in the real layouts. The images are mosaics of scikit-image's photographs."""

import pickle
import struct
from collections import Counter

import numpy as np
import skimage.data
import soundfile
from PIL import Image
from tfrecord.writer import TFRecordWriter
from tokenizers import BertWordPieceTokenizer

import torch_minddata as tmd
from torch_minddata.cli.corpora import save_csv, save_lines, save_stl10, save_talk

from . import records

STL10_ROWS = 20_000
SUN397_ROWS = 768
TEDLIUM_TALKS = 60
SST2_ROWS = 67_349
TEXT_ROWS = 1_000_000
CSV_ROWS = 200_000
AG_NEWS_ROWS = 120_000
PROSE_ROWS = 50_000
PHOTO_ROWS = 1024
COMMAND_ROWS = 6000
EXAMPLE_ROWS = 30_000


def _load_photographs():
    names = ("astronaut", "chelsea", "coffee", "rocket", "immunohistochemistry")
    return [getattr(skimage.data, name)() for name in names] + list(skimage.data.stereo_motorcycle()[:2])


def _generate_mosaic(rng, photographs, height, width, tile_size=280):
    canvas = np.empty((height + tile_size, width + tile_size, 3), np.uint8)
    for top in range(0, height, tile_size):
        for left in range(0, width, tile_size):
            photograph = photographs[rng.integers(len(photographs))]
            y = rng.integers(photograph.shape[0] - tile_size)
            x = rng.integers(photograph.shape[1] - tile_size)
            canvas[top : top + tile_size, left : left + tile_size] = photograph[y : y + tile_size, x : x + tile_size]
    return canvas[:height, :width]


def _generate_sentences(rng, count, mean_word_count):
    letters = np.array(list("etaoinshrdlucmfwypvbgk"))
    words = ["".join(rng.choice(letters, length)) for length in rng.integers(2, 9, 20_000)]
    words[50] = ","
    words[400] = "café"
    return _sample_sentences(rng, words, count, mean_word_count)


def _sample_sentences(rng, words, count, mean_word_count):
    lengths = rng.poisson(mean_word_count - 1, count) + 1
    word_ranks = rng.zipf(1.2, lengths.sum()) - 1
    word_indices = iter((word_ranks % len(words)).tolist())
    return [" ".join([words[next(word_indices)] for _ in range(length)]) for length in lengths.tolist()]


def write_stl10(directory, rng):
    photographs = _load_photographs()
    images = np.stack([_generate_mosaic(rng, photographs, 96, 96, 96).transpose(2, 0, 1) for _ in range(STL10_ROWS)])
    save_stl10(directory / "stl10_binary", "train", images, rng.integers(10, size=STL10_ROWS))


def write_sun397(directory, rng):
    """Sides of 300 to 3,700 pixels, most of them small; mixed quality and subsampling; 7% progressive."""
    photographs = _load_photographs()
    classes = [f"/s/scene{number}" for number in range(16)]
    save_lines(directory / "SUN397" / "ClassName.txt", classes)
    for index in range(SUN397_ROWS):
        long_side = int(np.clip(rng.lognormal(np.log(850), 0.7), 300, 3700))
        short_side = long_side * 3 // 4
        is_landscape = rng.random() < 0.8
        height, width = (short_side, long_side) if is_landscape else (long_side, short_side)
        class_directory = classes[index % len(classes)].removeprefix("/")
        path = directory / "SUN397" / class_directory / f"sun_{index:08}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(_generate_mosaic(rng, photographs, height, width)).save(
            path,
            quality=int(rng.choice([75, 80, 85, 90, 95])),
            subsampling=int(rng.choice([0, 1, 2, 2, 2])),
            progressive=bool(rng.random() < 0.07),
        )


def write_sun397_packs(directory, rng):
    for pack_format in ("raw", "jpeg"):
        packed = tmd.SUN397Dataset(directory, decode=False).map(tmd.vision.Repack(512, pack_format), "image")
        packed.save(directory / f"sun397-{pack_format}.mindrecord", overwrite=True)


def write_small_images(directory, rng):
    """CIFAR-10 and MNIST, also in the formats that torchvision reads."""
    for name in ("cifar-10-batches-bin", "cifar-10-batches-py", "MNIST/raw"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    mosaic = _generate_mosaic(rng, _load_photographs(), 3200, 3200)
    tiles = mosaic.reshape(100, 32, 100, 32, 3).transpose(0, 2, 4, 1, 3)
    images = tiles.reshape(10_000, 3072)
    labels = rng.integers(10, size=10_000, dtype=np.uint8)
    for number in range(1, 6):
        name = f"data_batch_{number}"
        np.c_[labels, images].tofile(directory / "cifar-10-batches-bin" / f"{name}.bin")
        pickled_batch = pickle.dumps({"data": images, "labels": labels.tolist()})
        (directory / "cifar-10-batches-py" / name).write_bytes(pickled_batch)
    for split, repeat_count in (("train", 6), ("t10k", 1)):
        header = struct.pack(">4I", 2051, repeat_count * len(labels), 28, 28)
        pixels = images[:, :784].tobytes()
        (directory / f"MNIST/raw/{split}-images-idx3-ubyte").write_bytes(header + pixels * repeat_count)
        header = struct.pack(">2I", 2049, repeat_count * len(labels))
        (directory / f"MNIST/raw/{split}-labels-idx1-ubyte").write_bytes(header + labels.tobytes() * repeat_count)


def write_photos(directory, rng):
    """Like ImageNet, near 500 x 375, in class directories; and the same files with boxes, as VOC."""
    photographs = _load_photographs()
    voc_directory = directory / "VOCdevkit" / "VOC2012"
    for index in range(PHOTO_ROWS):
        short_side = int(rng.integers(333, 400))
        is_landscape = rng.random() < 0.75
        height, width = (short_side, 500) if is_landscape else (500, short_side)
        settings = {"quality": int(rng.choice([85, 90, 96, 96])), "subsampling": int(rng.choice([0, 0, 2]))}
        for path in (
            directory / "photos" / f"n{index % 16:02}" / f"{index}.jpg",
            voc_directory / "JPEGImages" / f"{index}.jpg",
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(_generate_mosaic(rng, photographs, height, width)).save(path, **settings)
        box = "<bndbox><xmin>5</xmin><ymin>9</ymin><xmax>200</xmax><ymax>300</ymax></bndbox>"
        labels = rng.integers(20, size=1 + index % 4)
        objects = "".join(f"<object><name>c{label}</name>{box}</object>" for label in labels)
        save_lines(voc_directory / "Annotations" / f"{index}.xml", [f"<annotation>{objects}</annotation>"])
    save_lines(voc_directory / "ImageSets" / "Main" / "train.txt", map(str, range(PHOTO_ROWS)))


def link_copies(source_directory, output_directory, copy_count):
    for path in sorted(source_directory.rglob("*.jpg")):
        class_directory = output_directory / path.parent.name
        class_directory.mkdir(parents=True, exist_ok=True)
        for number in range(copy_count):
            link = class_directory / f"{number}-{path.name}"
            if not link.exists():
                link.hardlink_to(path)


def write_many_photos(directory, rng):
    """Enough batches for many workers: each of the photographs under eight names."""
    link_copies(directory / "photos", directory / "many_photos", 8)


def write_commands(directory, rng):
    root = directory / "speech_commands_v0.02"
    for index in range(COMMAND_ROWS):
        path = root / f"word{index % 30}" / f"{index:08x}_nohash_0.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        sample_count = 13000 if index % 10 == 0 else 16000
        soundfile.write(path, rng.integers(-9000, 9000, sample_count, np.int16), 16000)
    for split in ("validation", "testing"):
        save_lines(root / f"{split}_list.txt", [])


def write_ag_news(directory, rng):
    labels = rng.integers(1, 5, AG_NEWS_ROWS)
    titles = _generate_sentences(rng, AG_NEWS_ROWS, 7)
    descriptions = _generate_sentences(rng, AG_NEWS_ROWS, 31)
    rows = zip(labels, titles, descriptions, strict=True)
    save_lines(directory / "ag_news_csv" / "train.csv", (",".join(f'"{field}"' for field in row) for row in rows))


def write_examples(directory, rng):
    writer = TFRecordWriter(str(directory / "tokens.tfrecord"))
    _, rows = records.generate_tokens(rng)
    for row in rows[:EXAMPLE_ROWS]:
        writer.write({name: (np.ravel(value).tolist(), "int") for name, value in row.items()})
    writer.close()


def write_records(directory, rng):
    for kind in ("tokens", "blobs"):
        write_epochs = records.create_write_epochs(tmd.mindrecord.FileWriter, directory / f"{kind}.mindrecord", kind)
        list(write_epochs)  # one iteration writes the file


def write_tedlium(directory, rng):
    """Talks of ten minutes, in segments of 2 to 12 seconds."""
    for talk in range(TEDLIUM_TALKS):
        boundaries = np.concatenate([[0], rng.uniform(2, 12, 300).cumsum()])
        boundaries = boundaries[boundaries < 600]
        segments = zip(boundaries, boundaries[1:], _generate_sentences(rng, len(boundaries), 18), strict=False)
        samples = rng.integers(-9000, 9000, 600 * 16000, np.int16)
        save_talk(directory / "TEDLIUM_release-3" / "data", f"Talk{talk}_2010", samples, segments)


def write_sst2(directory, rng):
    lines = (f"{sentence} \t{rng.integers(2)}" for sentence in _generate_sentences(rng, SST2_ROWS, 9))
    save_lines(directory / "SST-2" / "train.tsv", ["sentence\tlabel", *lines])


def write_text(directory, rng):
    save_lines(directory / "lines.txt", _generate_sentences(rng, TEXT_ROWS, 16))


def _generate_chinese_sentences(rng, count, mean_word_count):
    characters = np.array([chr(0x4E00 + number) for number in rng.permutation(20_000)[:4000]])
    word_lengths = rng.choice([1, 2, 2, 2, 3, 4], 20_000)
    words = ["".join(characters[(rng.zipf(1.1, size) - 1) % len(characters)]) for size in word_lengths]
    words[0] = "\uff0c"
    words[60] = "2008"
    words[200] = "GDP"
    return _sample_sentences(rng, words, count, mean_word_count)


def write_prose(directory, rng):
    """For each language: lines of space-separated words, the same lines in normal orthography, and vocabularies."""
    english = _generate_sentences(rng, PROSE_ROWS, 16)
    chinese = _generate_chinese_sentences(rng, PROSE_ROWS, 16)
    for language, spaced_lines, natural_lines in (
        ("english", english, [f"{line.capitalize().replace(' ,', ',')}." for line in english]),
        ("chinese", chinese, [f"{line.replace(' ', '')}\u3002" for line in chinese]),
    ):
        save_lines(directory / language / "words.txt", spaced_lines)
        save_lines(directory / language / "bert.txt", natural_lines)
        word_counts = Counter(word for line in spaced_lines for word in line.split()).most_common(10_000)
        save_lines(directory / language / "words-vocab.txt", ["[PAD]", "[UNK]", *dict(word_counts)])
        trainer = BertWordPieceTokenizer()
        trainer.train_from_iterator(natural_lines, vocab_size=8000, limit_alphabet=4000, show_progress=False)
        trainer.save_model(str(directory / language), "bert")


def write_csv(directory, rng):
    """Like AG News: a class, a title, and a description that is sometimes quoted."""
    labels = rng.integers(4, size=CSV_ROWS)
    titles = _generate_sentences(rng, CSV_ROWS, 7)
    descriptions = _generate_sentences(rng, CSV_ROWS, 31)
    rows = zip(labels, titles, descriptions, strict=True)
    save_csv(directory / "news.csv", [("label", "title", "description"), *rows])


def ensure_corpus(directory, name):
    """Call `write_<name>`, unless an earlier run has left the marker file `<name>.done`."""
    marker_path = directory / f"{name}.done"
    if not marker_path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        globals()[f"write_{name}"](directory, np.random.default_rng(0))
        marker_path.touch()
