import itertools

import pytest
import torch

import torch_minddata as tmd
from torch_minddata.vision import Normalize, RandomCrop, RandomHorizontalFlip

from ..helpers import DEVICES
from .test_augment import make_images

MEAN = [0.4, 0.5, 0.6]
STD = [0.2, 0.25, 0.3]


def make_steps():
    torch.manual_seed(0)
    return [
        RandomCrop(20, 3),
        RandomCrop((18, 19)),
        RandomCrop(20, (1, 2)),
        RandomHorizontalFlip(),
        Normalize(0.5, 0.2),
    ]


def convert_to_float(batch):
    return {"image": batch["image"] / 255}


def test_fused_steps_in_any_order_equal_torchs_steps_on_floats():
    source = tmd.NumpySlicesDataset({"image": make_images(6, 23, 25)})
    for order in itertools.permutations(range(5)):
        results = []
        for data in (source, source.map_batch(convert_to_float)):
            steps = make_steps()
            results.append(data.map([steps[index] for index in order], "image")[:]["image"])
        torch.testing.assert_close(*results)


@pytest.mark.parametrize("dataset_class", [tmd.STL10Dataset, tmd.Cifar10Dataset, tmd.MnistDataset, tmd.SVHNDataset])
def test_steps_fused_with_a_sources_gather_equal_steps_on_its_batch(data_dir, dataset_class):
    source = dataset_class(data_dir, "train" if dataset_class is tmd.SVHNDataset else "all")
    indices = [index * 7 % len(source) for index in range(40)]
    fused = source.map(make_steps(), "image")[indices]["image"]
    separate = source.map_batch(dict).map(make_steps(), "image")[indices]["image"]
    assert torch.equal(fused, separate)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_normalize_rounds_its_float32_result_to_dtype(dtype, channels_last, device):
    images = make_images(70, 40, 41).to(device)
    normalize = Normalize(MEAN, STD, dtype=dtype, channels_last=channels_last)
    memory_format = torch.channels_last if channels_last else torch.contiguous_format
    for batch in (images, images / 255, images[:1], images[:2] / 255):
        result = normalize(batch)
        assert result.dtype is dtype
        assert result.is_contiguous(memory_format=memory_format)
        assert torch.equal(result, Normalize(MEAN, STD)(batch).to(dtype))


@pytest.mark.parametrize("row_count", [1, 2, 16])
def test_channels_last_survives_later_steps_and_rows_of_varying_size(data_dir, row_count):
    normalize = Normalize(0.5, 0.5, dtype=torch.bfloat16, channels_last=True)
    for data in (
        tmd.STL10Dataset(data_dir).map([normalize, RandomCrop(90, 2), RandomHorizontalFlip()]),
        tmd.SUN397Dataset(data_dir).map([RandomCrop(32), normalize]),
    ):
        batch = data[:row_count]["image"]
        assert batch.dtype is data.schema["image"].dtype is torch.bfloat16
        assert batch.is_contiguous(memory_format=torch.channels_last)


def test_normalize_rejects_an_integer_dtype():
    with pytest.raises(ValueError, match="dtype"):
        Normalize(0.5, 0.5, dtype=torch.int8)


@pytest.mark.parametrize("shape", [(0, 3, 8, 8), (2, 3, 8, 0)])
def test_an_empty_batch_keeps_its_shape(shape):
    for transform in (RandomHorizontalFlip(), Normalize(0.5, 0.5)):
        assert transform(torch.zeros(shape, dtype=torch.uint8)).shape == shape
