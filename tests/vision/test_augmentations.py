"""The parameter distributions, ways of calling and errors of the augmentations that sample a plan."""

import itertools
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode, v2

import torch_minddata as tmd
from torch_minddata.vision import (
    ColorJitter,
    GaussianBlur,
    Normalize,
    RandAugment,
    RandomApply,
    RandomCrop,
    RandomErasing,
    RandomGrayscale,
    RandomSolarize,
    TrivialAugmentWide,
)
from torch_minddata.vision.operations import Operation

FACTORIES = {
    "RandAugment": lambda: RandAugment(3, interpolation=InterpolationMode.BILINEAR, fill=1),
    "TrivialAugmentWide": TrivialAugmentWide,
    "ColorJitter": lambda: ColorJitter(0.4, 0.4, 0.4, 0.1),
    "RandomGrayscale": lambda: RandomGrayscale(0.5),
    "GaussianBlur": lambda: GaussianBlur(5),
    "RandomSolarize": lambda: RandomSolarize(0.5),
    "RandomErasing": RandomErasing,
    "RandomErasing with noise": lambda: RandomErasing(value="random"),
    "RandomApply": lambda: RandomApply([ColorJitter(0.4), GaussianBlur(3)]),
    "RandomApply of a function": lambda: RandomApply([v2.functional.invert, ColorJitter(0.4)]),
}


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def create_transform(name):
    torch.manual_seed(1)
    return FACTORIES[name]()


def create_images(*shape, dtype=torch.uint8):
    return v2.functional.to_dtype(torch.randint(256, shape, dtype=torch.uint8), dtype, scale=True)


def sample_plan(transform, row_count, shape=(3, 224, 331)):
    return transform._sample_plan(transform._sample_random_numbers(row_count), shape, torch.uint8)


def assert_uniform(counts, category_count):
    expected = sum(counts.values()) / category_count
    assert len(counts) == category_count
    assert all(abs(count - expected) < 5 * expected**0.5 for count in counts.values())


@pytest.mark.parametrize(("channel_count", "dtype"), [(3, torch.uint8), (1, torch.uint8), (3, torch.float32)])
@pytest.mark.parametrize("name", FACTORIES)
def test_all_ways_of_calling_agree_and_keep_the_input(name, channel_count, dtype):
    images = create_images(12, channel_count, 12, 16, dtype=dtype)
    original = images.clone()
    expected = create_transform(name)(images)
    assert (expected.shape, expected.dtype) == (images.shape, dtype)
    assert not torch.equal(expected, images) or (name, channel_count) == ("RandomGrayscale", 1)

    transform = pickle.loads(pickle.dumps(create_transform(name)))
    assert torch.equal(torch.stack([transform(image) for image in images]), expected)
    assert torch.equal(torch.stack(create_transform(name).apply(list(images))), expected)
    assert torch.equal(create_transform(name)(images.contiguous(memory_format=torch.channels_last)), expected)
    assert create_transform(name)(images[:0]).shape == images[:0].shape
    assert torch.equal(images, original)


@pytest.mark.parametrize("name", FACTORIES)
def test_map_transforms_each_row_of_a_large_batch_separately(name):
    images = create_images(1, 3, 128, 128).repeat(96, 1, 1, 1)  # several chunks
    dataset = tmd.NumpySlicesDataset({"image": images}).map(create_transform(name), "image")
    batch = dataset[:]["image"]
    assert batch.shape == images.shape
    assert not (batch == batch[0]).all()
    assert (images == images[0]).all()


@pytest.mark.parametrize("name", FACTORIES)
def test_map_keeps_images_of_several_sizes_in_a_list(name):
    images = [create_images(3, 8 + row, 20 - row) for row in range(8)]
    dataset = tmd.NumpySlicesDataset({"image": np.arange(8)}).map(lambda row: images[row], "image")
    results = create_transform(name).apply(images)
    assert [image.shape for image in results] == [image.shape for image in images]
    assert dataset.map(create_transform(name), "image")[3]["image"].shape == images[3].shape


@pytest.mark.parametrize("name", FACTORIES)
def test_another_device_is_supported(name):
    result = create_transform(name)(torch.empty(2, 3, 8, 8, device="meta"))
    assert (result.device.type, result.shape) == ("meta", (2, 3, 8, 8))


def list_torchvision_values(policy, bin_count, bins):
    """Return the values of each operation in torchvision's `policy`, whose order is that of `Operation`."""
    all_values = []
    for name, (compute_magnitudes, is_signed) in policy._AUGMENTATION_SPACE.items():
        magnitudes = compute_magnitudes(bin_count, 224, 331)
        values = [0.0] if magnitudes is None else magnitudes[bins].tolist()
        if is_signed:
            values += [-value for value in values]
        offset = int(name in ("Brightness", "Color", "Contrast", "Sharpness"))
        all_values.append({offset + value * (255 if name == "Solarize" else 1) for value in values})
    return all_values


@pytest.mark.parametrize(("magnitude", "bin_count"), [(9, 31), (0, 31), (30, 31), (3, 9)])
def test_rand_augment_samples_torchvision_values_uniformly(magnitude, bin_count):
    operations, values = sample_plan(RandAugment(2, magnitude, bin_count), 20_000)
    assert_uniform(Counter(map(tuple, operations.tolist())), 14 * 14)
    for operation, expected in enumerate(list_torchvision_values(v2.RandAugment, bin_count, [magnitude])):
        counts = Counter(values[operations == operation].tolist())
        assert counts.keys() == expected
        assert_uniform(counts, len(expected))


def test_trivial_augment_samples_torchvision_values_uniformly():
    operations, values = sample_plan(TrivialAugmentWide(), 50_000)
    assert_uniform(Counter(operations[:, 0].tolist()), 14)
    for operation, expected in enumerate(list_torchvision_values(v2.TrivialAugmentWide, 31, slice(None))):
        assert set(values[operations == operation].tolist()) == expected
    assert_uniform(Counter(abs(values[operations == Operation.ROTATE]).tolist()), 31)


def test_color_jitter_samples_orders_and_factors_uniformly():
    operations, values = sample_plan(ColorJitter(1.5, (0.5, 0.7), 0.2, 0.1), 20_000)
    assert_uniform(Counter(map(tuple, operations.tolist())), 24)
    ranges = {
        Operation.BRIGHTNESS: (0, 2.5),
        Operation.CONTRAST: (0.5, 0.7),
        Operation.SATURATION: (0.8, 1.2),
        Operation.HUE: (-0.1, 0.1),
    }
    for operation, (low, high) in ranges.items():
        deciles = np.floor((values[operations == operation] - low) / (high - low) * 10)
        assert_uniform(Counter(deciles.tolist()), 10)


def test_transforms_without_operations_change_nothing():
    images = create_images(2, 3, 5, 5)
    for transform in (ColorJitter(), ColorJitter(0, (1, 1), hue=0), RandAugment(0), RandomErasing(0)):
        assert torch.equal(transform(images), images)


def test_blur_samples_sigma_uniformly():
    _, sigmas = sample_plan(GaussianBlur(3, (1, 6)), 5000)
    counts = Counter(np.floor(sigmas[:, 0]).tolist())
    assert_uniform(counts, 5)
    assert min(counts) == 1


@pytest.mark.parametrize(
    "create",
    [
        RandomGrayscale,
        RandomErasing,
        lambda p: RandomSolarize(0, p),
        lambda p: RandomApply([RandomSolarize(0, 1.0)], p),
    ],
)
def test_p_is_the_fraction_of_changed_images(create):
    images = create_images(1, 3, 8, 8).expand(4000, -1, -1, -1)
    is_changed = (create(0.3)(images) != images).flatten(1).any(1)
    assert is_changed.float().mean() == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("settings", [{}, {"scale": (0.5, 0.9), "ratio": (1, 3)}])
def test_erasing_boxes_are_distributed_as_in_torchvision(settings):
    image = torch.empty(1, 30, 50)
    reference = v2.RandomErasing(1.0, **settings)
    samples = [reference.make_params([image]) for _ in range(1500)]
    expected = np.array([[sample[key] for key in "ijhw"] for sample in samples if sample["v"] is not None])
    transform = RandomErasing(1.0, **settings)
    boxes = transform._sample_plan(transform._sample_random_numbers(30_000), 30, 50).boxes
    assert len(boxes) / 30_000 == pytest.approx(len(expected) / len(samples), abs=0.05)
    assert (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist() == [30, 50]
    for column, level in itertools.product(range(4), range(50)):  # a Kolmogorov-Smirnov test
        distance = abs((boxes[:, column] <= level).mean() - (expected[:, column] <= level).mean())
        assert distance < 2 / len(expected) ** 0.5


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.bfloat16])
def test_erasing_matches_torchvision(dtype):
    images = create_images(6, 3, 20, 30, dtype=dtype)
    transform = RandomErasing(0.7, value=(1, 2.5, 200))
    random_numbers = transform._sample_random_numbers(6)
    expected = images.clone()
    plan = transform._sample_plan(random_numbers, 20, 30)
    for row, box in zip(plan.rows, plan.boxes, strict=True):
        expected[row] = v2.functional.erase(images[row], *box, torch.tensor([1, 2.5, 200]).view(3, 1, 1))
    assert torch.equal(transform._transform_images(images, random_numbers, None), expected)


def test_erasing_noise_is_standard_normal_and_differs_by_row():
    images = RandomErasing(1.0, (0.25, 0.25), (1, 1), "random")(torch.zeros(8, 3, 40, 40))
    noise = images[images != 0].view(8, 3 * 20 * 20)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.05)
    assert len(noise[:, 0].unique()) == 8


def test_random_apply_applies_all_transforms_or_none():
    images = create_images(96, 3, 128, 128)
    results = RandomApply([RandomSolarize(0, 1.0), v2.RandomVerticalFlip(1.0)])(images)
    is_applied = (results == 255 - images.flip(2)).flatten(1).all(1)
    assert 0 < is_applied.sum() < len(images)
    assert torch.equal(results[~is_applied], images[~is_applied])


def test_random_apply_reports_a_schema_only_if_it_is_certain():
    dataset = tmd.NumpySlicesDataset({"image": create_images(4, 3, 8, 8)})
    fields = [dataset.schema["image"]]
    assert RandomApply([ColorJitter(0.1)]).infer_fields(fields) == fields
    assert RandomApply([Normalize(0.5, 0.5)]).infer_fields(fields) is None
    assert dataset.map(RandomApply([RandomCrop(4)], 1.0), "image")[:]["image"].shape == (4, 3, 4, 4)


def test_random_apply_names_the_row_of_an_invalid_image():
    images = [create_images(3 if row < 20 else 2, 4, 4) for row in range(40)]
    dataset = tmd.NumpySlicesDataset({"image": np.arange(40)}).map(lambda row: images[row], "image")
    with pytest.raises(tmd.DataError, match=r"row 2\d\b.*2 channels"):
        dataset.map(RandomApply([ColorJitter(0.1)]), "image")[:]


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: RandAugment(-1), "num_ops must be at least 0"),
        (lambda: RandAugment(magnitude=31), "magnitude must be from 0 to 30"),
        (lambda: RandAugment(interpolation=InterpolationMode.BICUBIC), "interpolation must be one of"),
        (lambda: TrivialAugmentWide(fill="gray"), "fill must be a number"),
        (lambda: ColorJitter(-0.1), "brightness must be from 0"),
        (lambda: ColorJitter(contrast=(2, 1)), "contrast must be"),
        (lambda: ColorJitter(hue=0.6), "hue must be from 0 to 0.5"),
        (lambda: RandomGrayscale(1.5), "p must be from 0 to 1"),
        (lambda: RandomSolarize(float("nan")), "threshold must be finite"),
        (lambda: GaussianBlur(4), "kernel_size must be odd"),
        (lambda: GaussianBlur(3, 0), "sigma must be positive"),
        (lambda: RandomErasing(scale=(0.1, 2)), "scale must be"),
        (lambda: RandomErasing(ratio=(0, 1)), "ratio must be positive"),
        (lambda: RandomErasing(value="noise"), "value must be"),
        (lambda: RandomApply(ColorJitter()), "transforms must be a list"),
        (lambda: RandomApply([]), "at least one transform"),
    ],
)
def test_invalid_argument_is_named(create, message):
    with pytest.raises((TypeError, ValueError), match=message):
        create()


@pytest.mark.parametrize(
    ("transform", "image", "message"),
    [
        (RandAugment(), torch.zeros(4, 5, 5), "4 channels, expected 1 or 3"),
        (RandAugment(fill=(1, 2)), torch.zeros(3, 5, 5), "fill has 2 values"),
        (RandAugment(fill=300), torch.zeros(3, 5, 5, dtype=torch.uint8), "fill must be from 0 to 255"),
        (ColorJitter(), torch.zeros(3, 5, 5, dtype=torch.int32), "expected uint8 or floats"),
        (RandomSolarize(128), torch.zeros(3, 5, 5), "threshold must be at most 1"),
        (GaussianBlur(11), torch.zeros(3, 5, 50), "5 x 50 is too small"),
        (RandomErasing(value=(1, 2)), torch.zeros(3, 5, 5), "value has 2 numbers"),
    ],
)
def test_invalid_image_is_described(transform, image, message):
    with pytest.raises(tmd.DataError, match=message):
        transform(image)
