"""DALI on the CPU at its fastest settings: no antialiasing, and the fast, less exact inverse DCT."""

import numpy as np
from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.auto_aug.rand_augment import rand_augment

from . import ERASING_PROBABILITY, IMAGE_SIZES, MEAN, STD, Reiterable, get_channel_statistics


def _build_pipeline(define_graph, row_count, batch_size, num_workers, enable_conditionals=False):
    create_pipeline = pipeline_def(enable_conditionals=enable_conditionals)(define_graph)
    pipeline = create_pipeline(batch_size=batch_size, num_threads=num_workers, device_id=None)
    pipeline.build()
    # DALI's batches are all full, so the last one is counted as only the remaining rows.
    batch_sizes = [min(batch_size, row_count - start) for start in range(0, row_count, batch_size)]
    return Reiterable(lambda: ([range(size), pipeline.run()] for size in batch_sizes))


def load_jpegs(directory, num_workers, corpus, train):
    files = sorted(map(str, (directory / corpus).rglob("*.jpg")))

    def define_graph():
        encoded, labels = fn.readers.file(files=files, shuffle_after_epoch=True)
        if train:
            images = fn.decoders.image_random_crop(encoded, use_fast_idct=True)
            images = fn.resize(images, size=(224, 224), antialias=False)
            return fn.flip(images, horizontal=fn.random.coin_flip()), labels
        images = fn.decoders.image(encoded, use_fast_idct=True)
        images = fn.resize(images, resize_shorter=256, antialias=False)
        return fn.crop(images, crop=(224, 224)), labels

    return _build_pipeline(define_graph, len(files), 64, num_workers)


def load_rand_augment(directory, num_workers):
    """The flip is fused with normalization. Erasing comes before both, on a quarter of the bytes."""
    files = sorted(map(str, (directory / "photos").rglob("*.jpg")))
    means = [255 * mean for mean in MEAN]
    stds = [255 * std for std in STD]

    def define_graph():
        encoded, labels = fn.readers.file(files=files, shuffle_after_epoch=True)
        images = fn.decoders.image_random_crop(encoded, use_fast_idct=True)
        images = fn.resize(images, size=(224, 224), antialias=False)
        images = rand_augment(images, n=2, m=9, shape=(224, 224), fill_value=0, interp_type=types.INTERP_NN)
        if fn.random.coin_flip(probability=ERASING_PROBABILITY, dtype=types.BOOL):
            box_shape = fn.random.uniform(range=(0.14, 0.7), shape=2)  # the mean area of torchvision's boxes
            anchor = fn.random.uniform(range=(0, 1), shape=2) * (1 - box_shape)
            images = fn.erase(images, anchor=anchor, shape=box_shape, normalized=True, fill_value=means)
        return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=means, std=stds), labels

    return _build_pipeline(define_graph, len(files), 64, num_workers, enable_conditionals=True)


def load_fixed_size(directory, num_workers, corpus, augment):
    """DALI cannot read the file, so it is fed from memory, with images that are padded already."""
    if corpus == "stl10":
        images = np.fromfile(directory / "stl10_binary" / "train_X.bin", np.uint8)
        images = images.reshape(-1, 3, 96, 96).swapaxes(2, 3)
    elif corpus == "mnist":
        images = np.fromfile(directory / "MNIST/raw/train-images-idx3-ubyte", np.uint8, offset=16)
        images = images.reshape(-1, 1, 28, 28)
    else:
        records = np.concatenate([np.fromfile(path, np.uint8) for path in directory.glob("cifar-10-batches-bin/*")])
        images = records.reshape(-1, 3073)[:, 1:].reshape(-1, 3, 32, 32)
    images = np.ascontiguousarray(np.pad(images, [(0, 0), (0, 0), (4, 4), (4, 4)]))
    means, stds = get_channel_statistics(corpus)
    rng = np.random.default_rng(0)

    def define_graph():
        return fn.crop_mirror_normalize(
            fn.external_source(lambda: images[rng.integers(len(images), size=256)], layout="CHW"),
            crop=(IMAGE_SIZES[corpus],) * 2,
            crop_pos_x=fn.random.uniform(range=(0, 1)),
            crop_pos_y=fn.random.uniform(range=(0, 1)),
            mirror=fn.random.coin_flip(),
            mean=[255 * mean for mean in means],
            std=[255 * std for std in stds],
            dtype=types.FLOAT,
        )

    return _build_pipeline(define_graph, len(images), 256, num_workers)
