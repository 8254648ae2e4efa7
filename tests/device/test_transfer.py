import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import torch_minddata as tmd
from torch_minddata.core.detensor import unwrap_tensor
from torch_minddata.device.transfer import CudaTransfer, resolve_device

IMAGES = torch.arange(2 * 3 * 4 * 5.0).view(2, 3, 4, 5)
CHANNELS_LAST = IMAGES.contiguous(memory_format=torch.channels_last)

# Each leaf, and the memory format that it must have on the device.
LEAVES = {
    "contiguous": (IMAGES, torch.contiguous_format),
    "channels_last": (CHANNELS_LAST, torch.channels_last),
    "grayscale": (v2.Grayscale(3)(IMAGES), torch.contiguous_format),
    "grayscale handle": (tmd.DETensor(v2.Grayscale(3)(IMAGES)), torch.contiguous_format),
    "grayscale subclass": (v2.Grayscale(3)(tv_tensors.Image(IMAGES)), torch.contiguous_format),
    "expanded channels_last": (CHANNELS_LAST[:1].expand(6, -1, -1, -1), torch.channels_last),
    "expanded scalar": (torch.tensor(7).expand(4), torch.contiguous_format),
}


def assert_transferred(actual, leaf, memory_format):
    assert type(actual) is type(leaf)
    assert torch.equal(unwrap_tensor(actual).cpu(), unwrap_tensor(leaf))
    assert unwrap_tensor(actual).is_contiguous(memory_format=memory_format)


@pytest.mark.parametrize(("leaf", "memory_format"), LEAVES.values(), ids=LEAVES)
def test_a_tensor_is_pinned_without_overlap(leaf, memory_format, monkeypatch):
    pinned_tensors = []

    def simulate_pin_memory(tensor):
        """Copy as ATen's `_pin_memory` does, which raises for overlapping memory."""
        pinned_tensors.append(tensor)
        copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)
        return copy.as_subclass(type(tensor))

    monkeypatch.setattr(torch.Tensor, "pin_memory", simulate_pin_memory)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: None)
    assert_transferred(CudaTransfer(torch.device("cpu"))._move_leaf(leaf), leaf, memory_format)
    (pinned_tensor,) = pinned_tensors
    assert (pinned_tensor is unwrap_tensor(leaf)) == (0 not in unwrap_tensor(leaf).stride())


@pytest.mark.cuda
@pytest.mark.parametrize(("leaf", "memory_format"), LEAVES.values(), ids=LEAVES)
def test_a_tensor_reaches_the_gpu_in_its_memory_format(leaf, memory_format):
    (batch,) = tmd.DeviceQueue([{"image": leaf}], "cuda")
    assert batch["image"].device.type == "cuda"
    assert_transferred(batch["image"], leaf, memory_format)


@pytest.mark.parametrize(
    ("variables", "device_count", "expected_index"),
    [
        ({}, 4, 0),
        ({"SLURM_LOCALID": "2"}, 4, 2),
        ({"SLURM_LOCALID": "2"}, 1, 0),  # with --gpus-per-task=1, each task sees only its own GPU
        ({"SLURM_LOCALID": "2", "LOCAL_RANK": "0"}, 4, 0),
    ],
)
def test_slurm_localid_selects_the_gpu_if_local_rank_is_unset(variables, device_count, expected_index, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: device_count)
    monkeypatch.delenv("SLURM_LOCALID", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert resolve_device(None) == torch.device("cuda", expected_index)
