import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import torch_minddata as tmd
from torch_minddata.vision import Normalize, RandomCrop, RandomHorizontalFlip

from ..helpers import DEVICES, are_equal


def make_images(count, height, width):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(1, 256, (count, 3, height, width), dtype=torch.uint8, generator=generator)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("padding", [0, 1, (1, 0), (2, 0, 0, 1)])
def test_each_crop_is_a_window_of_the_padded_image_and_all_occur(padding, device):
    torch.manual_seed(0)
    image = make_images(1, 5, 6)
    padded = v2.functional.pad(image[0], list(padding) if isinstance(padding, tuple) else padding)
    tops = range(padded.shape[1] - 3)
    lefts = range(padded.shape[2] - 4)
    windows = {padded[:, top : top + 4, left : left + 5].numpy().tobytes() for top in tops for left in lefts}
    crops = RandomCrop((4, 5), padding)(image.repeat(400, 1, 1, 1).to(device))
    assert {crop.numpy().tobytes() for crop in crops.cpu()} == windows


@pytest.mark.parametrize("count", [1, 700])
@pytest.mark.parametrize("padding", [0, 3, (2, 0, 1, 4), 9, 12])
def test_a_crop_of_the_input_size_is_equal_for_uint8_and_float(padding, count):
    batch = make_images(count, 14, 9).transpose(2, 3)
    crops = []
    for images in (batch, batch.float()):
        torch.manual_seed(0)
        crops.append(RandomCrop((9, 14), padding)(images))
    assert torch.equal(crops[0].float(), crops[1])


def test_an_in_place_flip_is_correct_and_does_not_modify_the_users_tensor(data_dir):
    decoded = tmd.SUN397Dataset(data_dir, decode=tmd.vision.DecodeResize((300, 300)))[:]["image"]
    undecoded = tmd.SUN397Dataset(data_dir, decode=False)
    flipped_in_place = undecoded.map([tmd.vision.DecodeResize((300, 300)), RandomHorizontalFlip(1)])
    assert torch.equal(flipped_in_place[:]["image"], decoded.flip(-1))
    stl10 = tmd.STL10Dataset(data_dir)
    original = decoded.clone()
    flipped_three_times = stl10.map([RandomHorizontalFlip(1), RandomHorizontalFlip(1), RandomHorizontalFlip(1)])
    assert torch.equal(flipped_three_times[:]["image"], stl10[:]["image"].flip(-1))
    flipped = stl10.map_batch(lambda _: {"x": decoded}).map(RandomHorizontalFlip(1))
    assert torch.equal(flipped[:16]["x"], original.flip(-1))
    assert torch.equal(decoded, original)


@pytest.mark.parametrize("device", DEVICES)
def test_flips_are_sampled_for_each_row(device):
    torch.manual_seed(0)
    batch = make_images(400, 40, 40).to(device)
    result = RandomHorizontalFlip(0.25)(batch)
    is_flipped = (result == batch.flip(-1)).flatten(1).all(1)
    is_unchanged = (result == batch).flatten(1).all(1)
    assert (is_flipped ^ is_unchanged).all()
    assert 70 < is_flipped.sum() < 130
    assert torch.equal(batch.cpu(), make_images(400, 40, 40))


@pytest.mark.parametrize("device", DEVICES)
def test_normalize_equals_torchvision(device):
    batch = make_images(70, 50, 50).to(device)
    mean = [0.4, 0.5, 0.6]
    std = [0.2, 0.25, 0.3]
    expected = v2.functional.normalize(batch / 255, mean, std)
    for images in (batch, batch / 255):
        torch.testing.assert_close(Normalize(mean, std)(images), expected)
    torch.testing.assert_close(Normalize(mean, std)(batch[0]), expected[0])


def test_invalid_arguments_and_images_raise():
    with pytest.raises(ValueError, match="divide mean and std by 255"):
        Normalize([123.7, 116.3, 103.5], [58.4, 57.1, 57.4])
    with pytest.raises(tmd.DataError, match="1 channel"):
        Normalize([0.5] * 3, [0.5] * 3)(torch.zeros(1, 4, 4))
    with pytest.raises(tmd.DataError, match="smaller than the crop"):
        RandomCrop(9, 2)(torch.zeros(3, 4, 4))
    with pytest.raises(tmd.DataError, match="decoded image"):
        RandomHorizontalFlip()(torch.zeros(100, dtype=torch.uint8))


def test_images_of_varying_size_stay_a_list_until_they_are_cropped(data_dir):
    data = tmd.SUN397Dataset(data_dir).map([RandomHorizontalFlip(), Normalize(0.5, 0.5)])
    assert type(data[[0]]["image"]) is list
    assert str(data.schema["image"]) == "float32<3,*,*>"
    assert data.map(RandomCrop(32))[[0, 1]]["image"].shape == (2, 3, 32, 32)
    with pytest.raises(tmd.DataError, match=r"sun_00000004\.jpg.*smaller"):
        data.map(RandomCrop(999))[[1, 2]]


def make_augmented_dataset(data_dir):
    torch.manual_seed(5)
    return tmd.STL10Dataset(data_dir).map(RandomCrop(32)).project("image")


def load_two_epochs(data, **loader_options):
    loader = DataLoader(data, batch_sampler=[[0] * 4] * 2, **loader_options)
    return [batch["image"] for _ in range(2) for batch in loader]


@pytest.mark.parametrize(
    "loader_options",
    [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}],
    ids=["no workers", "nonpersistent workers", "persistent workers"],
)
def test_random_numbers_differ_by_worker_and_epoch_but_not_global_rank(data_dir, loader_options, monkeypatch):
    first = load_two_epochs(make_augmented_dataset(data_dir), **loader_options)
    assert are_equal(load_two_epochs(make_augmented_dataset(data_dir), **loader_options), first)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert are_equal(load_two_epochs(make_augmented_dataset(data_dir), **loader_options), first)
    assert len({batch.numpy().tobytes() for batch in first}) == 4


def test_random_numbers_depend_neither_on_threads_nor_on_other_uses_of_torchs_generator(data_dir):
    expected = make_augmented_dataset(data_dir)[:30]
    data = make_augmented_dataset(data_dir)
    tmd.set_num_parallel_workers(1)
    torch.rand(3)
    assert list(data.map(v2.RandomInvert()).schema) == ["image"]
    assert are_equal(data[:30], expected)


@pytest.mark.parametrize("usage", ["train", "all"])
def test_chunked_transforms_equal_row_by_row_transforms(data_dir, usage):
    def make_dataset():
        torch.manual_seed(0)
        data = tmd.STL10Dataset(data_dir, usage).map([RandomCrop(90, 4), RandomHorizontalFlip()])
        return data.map(Normalize(0.5, 0.25))

    indices = [n * 7 % len(make_dataset()) for n in range(101)]
    row_by_row = make_dataset()
    batch = make_dataset()[indices]["image"]
    assert are_equal(batch, torch.stack([row_by_row[index]["image"] for index in indices]))
    assert batch.is_contiguous()


def test_a_later_edit_of_a_transforms_input_does_not_change_its_result():
    source = tmd.NumpySlicesDataset({"image": make_images(64, 64, 64)})
    source = source.map_batch(lambda batch: {**batch, "alias": batch["image"]})
    data = source.map(RandomHorizontalFlip(1.0), "image").map(torch.Tensor.zero_, "alias")
    assert are_equal(data[:]["image"], make_images(64, 64, 64).flip(-1))
