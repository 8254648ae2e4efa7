import copy
import pickle

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader, default_collate
lazy import av
lazy from accelerate.utils import send_to_device
lazy from lightning.fabric.utilities import move_data_to_device

import torch_minddata as tmd
from torch_minddata import DETensor
from torch_minddata.formats.mindrecord.schema import DTYPES

from ..helpers import DEVICES, Numbers, are_equal


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_wrapped_without_a_copy(dtype, device):
    tensor = torch.arange(6).view(2, 3).to(getattr(torch, dtype)).to(device)
    handle = DETensor(tensor)
    assert handle.tensor is handle.mutable_data() is handle.share().tensor is tensor
    assert (handle.dtype, handle.shape, handle.element_num) == (tensor.dtype, tmd.TensorShape([2, 3]), 6)
    assert handle.shape == tensor.shape == (2, 3)
    assert handle.data_size == 6 * tensor.itemsize
    assert handle.name == {"cpu": "MindDataTensor", "cuda": "MindDataDeviceTensor"}[device]
    assert handle.is_device == (device == "cuda")
    for shared in (torch.as_tensor(handle), torch.from_dlpack(handle), handle.to(device, non_blocking=True).tensor):
        assert (shared.data_ptr(), shared.dtype) == (tensor.data_ptr(), tensor.dtype)
    for other in (handle.clone(), pickle.loads(pickle.dumps(handle)), copy.deepcopy(handle)):
        assert other.tensor.tolist() == tensor.tolist() and other.tensor.data_ptr() != tensor.data_ptr()


@pytest.mark.parametrize("device", DEVICES)
def test_data_is_read_only_and_a_view_on_the_host(device):
    handle = DETensor(torch.zeros(3, device=device))
    view = handle.data()
    array = np.asarray(handle)
    copied = np.array(handle)
    handle.mutable_data()[0] = 1
    expected_in_view = 1 if device == "cpu" else 0
    assert (view[0], array[0], copied[0], handle.data()[0]) == (expected_in_view, expected_in_view, 0, 1)
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 2


def test_arrays_and_dlpack_producers_are_shared():
    array = np.arange(4)
    DETensor(array).mutable_data()[0] = 7
    assert array[0] == 7
    assert DETensor(pa.array(array)).tensor.data_ptr() == array.ctypes.data
    assert DETensor(array[::-1]).data().tolist() == [3, 2, 1, 7]
    assert (DETensor(np.float32(2)).shape, DETensor(np.float32(2)).element_num) == ((), 1)
    assert DETensor(torch.zeros(1).expand(1 << 20, 1 << 13)).element_num == 1 << 33


@pytest.mark.parametrize("value", ["text", ["a"], np.array(["a"]), b"a"], ids=repr)
def test_the_error_for_strings_names_an_alternative(value):
    with pytest.raises(TypeError, match="keep text as a str"):
        DETensor(value)


@pytest.mark.parametrize("device", DEVICES)
def test_torch_functions_accept_it(device):
    ones = torch.ones(2, 3, device=device)
    handle = DETensor(ones.clone().requires_grad_())
    assert are_equal(torch.cat([handle, ones]).detach(), ones.repeat(2, 1))
    assert are_equal(torch.add(ones, other=handle).detach(), ones * 2)
    torch.nn.Linear(3, 1, device=device)(handle).sum().backward()
    assert handle.tensor.grad.shape == (2, 3)
    assert are_equal(tmd.vision.Normalize(0.5, 0.25)(DETensor(ones[None])), ones[None] * 2)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_the_default_collate_stacks_it(num_workers):
    rows = [{"x": DETensor(torch.tensor([n, n]))} for n in range(3)]
    dataset = Numbers(3).map(lambda n: DETensor(torch.tensor([n, n])), "n", "x")
    for data in (rows, dataset):
        (batch,) = DataLoader(data, 3, num_workers=num_workers)
        assert type(batch["x"]) is DETensor and batch["x"].data().tolist() == [[0, 0], [1, 1], [2, 2]]
    assert dataset.schema["x"].dtype is torch.int64


@pytest.mark.cuda
def test_a_loader_pins_it():
    (batch,) = DataLoader([DETensor(torch.ones(2))], pin_memory=True)
    assert batch.tensor.is_pinned()


@pytest.mark.parametrize("device", ["meta", DEVICES[1]])
def test_lightning_and_accelerate_move_it(device):
    batch = {"x": [DETensor(torch.ones(2))]}
    for moved in (move_data_to_device(batch, device), send_to_device(batch, device, non_blocking=True)):
        assert moved["x"][0].is_device and moved["x"][0].device.type == device


def make_padded_frame(luma, chroma, width_stride, height_stride):
    planes = np.random.default_rng(1).integers(0, 256, (height_stride * 3 // 2, width_stride), np.uint8)
    planes[: len(luma), : luma.shape[1]] = luma
    planes[height_stride : height_stride + len(chroma), : chroma.shape[1]] = chroma
    return planes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("color_range", ["limited", "full"])
@pytest.mark.parametrize("matrix", ["bt601", "bt709", "bt2020"])
def test_nv12_agrees_with_ffmpeg(matrix, color_range, device):
    rng = np.random.default_rng(0)
    luma = rng.integers(16, 236, (38, 50), np.uint8)
    chroma = rng.integers(64, 192, (19, 50), np.uint8)
    upsampled_chroma = [chroma[:, offset::2].repeat(2, 0).repeat(2, 1) for offset in (0, 1)]
    frame = av.VideoFrame.from_ndarray(np.stack([luma, *upsampled_chroma]), "yuv444p")
    frame.colorspace = {"bt601": 6, "bt709": 1, "bt2020": 9}[matrix]
    frame.color_range = {"limited": 1, "full": 2}[color_range]
    expected = torch.from_numpy(frame.to_ndarray(format="rgb24")).permute(2, 0, 1)
    for width, height in ((50, 38), (49, 37)):
        handle = DETensor.from_yuv420(make_padded_frame(luma, chroma, 128, 48), width, 128, height, 48).to(device)
        rgb = handle.to_rgb(matrix, color_range)
        assert (rgb.device.type, rgb.dtype, rgb.shape) == (device, torch.uint8, (3, height, width))
        assert (rgb.cpu().int() - expected[:, :height, :width]).abs().max() <= 1


def test_a_frame_has_the_shape_of_its_padded_luma():
    buffer = bytearray(np.random.default_rng(0).bytes(294_912 + 10))
    frame = DETensor.from_yuv420(buffer, 500, 512, 375, 384)
    assert (frame.shape, frame.element_num, frame.data_size) == ((384, 512), 196_608, len(buffer))
    frame.mutable_data()[0] = buffer[0] ^ 1
    assert frame.data()[0] == buffer[0]
    batch = default_collate([frame, pickle.loads(pickle.dumps(frame.clone()))])
    assert batch.shape == (2, 384, 512) and are_equal(batch.to_rgb(), torch.stack([frame.to_rgb()] * 2))
    with pytest.raises(ValueError, match="several layouts"):
        default_collate([frame, DETensor.from_yuv420(buffer, 400, 512, 375, 384)])


@pytest.mark.parametrize(
    "size, layout, message",
    [(23, (4, 4, 4, 4), "23 bytes.*needs 24"), (99, (6, 4, 4, 4), "width_stride"), (99, (3, 4, 3, 3), "must be even")],
)
def test_a_frame_is_checked_against_its_buffer(size, layout, message):
    with pytest.raises(ValueError, match=message):
        DETensor.from_yuv420(bytes(size), *layout)
