import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

from torch_minddata.kernels.cpu.image_geometry import gather_windows, resize_boxes

NO_COEFFICIENTS = np.empty((0, 2), np.float32)
NO_TABLES = np.empty((0, 256), np.uint16)
GUARD_VALUE = 173


def make_images(generator, max_side):
    """Return two images whose axes have a random order and direction in memory."""
    shape = np.array([2, generator.integers(1, 6), *generator.integers(1, max_side, 2)])
    order = [(0, 1, 2, 3), (0, 1, 3, 2), (0, 2, 3, 1), (0, 3, 2, 1)][generator.integers(4)]
    images = generator.integers(256, size=shape[list(order)], dtype=np.uint8).transpose(np.argsort(order))
    row_step, column_step = generator.choice([1, 1, -1, 2], 2)
    return images[:, :, ::row_step, ::column_step]


def test_windows_equal_padded_slices_for_any_layout():
    generator = np.random.default_rng(0)
    for _ in range(500):
        images = make_images(generator, 60)
        height, width = generator.integers(1, 60, 2).tolist()
        top, left = generator.integers(-20, 20, 2)
        windows = np.array([[0, 1, top, left, 0], [1, 0, 0, 0, 0], [0, 0, top, left, 1]])
        output = np.full((3, images.shape[1] * height * width), GUARD_VALUE, np.uint8)
        gather_windows(images, 0, windows, (height, width), NO_COEFFICIENTS, NO_TABLES, False, output)
        padded = np.pad(images, ((0, 0), (0, 0), (20, 80), (20, 80)))
        expected = padded[:, :, top + 20 : top + 20 + height, left + 20 : left + 20 + width]
        assert np.array_equal(output[0], expected[1].ravel())
        assert (output[1] == GUARD_VALUE).all()
        assert np.array_equal(output[2], expected[0, :, :, ::-1].ravel())


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resized_regions_equal_torch_for_any_layout(mode):
    generator = np.random.default_rng(0)
    for _ in range(250):
        images = make_images(generator, 150)
        top, left = generator.integers(images.shape[2:]) // 2
        box_height, box_width = generator.integers([images.shape[2] - top, images.shape[3] - left]) + 1
        size = tuple(generator.integers(2, 90, 2).tolist())
        y, x = (generator.integers(size) // 2).tolist()
        guarded = np.full((2, images.shape[1], size[0] - y + 2, size[1] - x + 2), GUARD_VALUE, np.uint8)
        expected = guarded.copy()
        crops = torch.from_numpy(images[:, :, top : top + box_height, left : left + box_width].copy())
        expected[:, :, 1:-1, 1:-1] = interpolate(crops, size, mode=mode, antialias=True).numpy()[:, :, y:, x:]
        boxes = np.array([[top, left, box_height, box_width]] * 2)
        resize_boxes(images, boxes, size, (0.0, 0.0), (y, x), mode == "bicubic", guarded[:, :, 1:-1, 1:-1])
        assert np.array_equal(guarded, expected)


@pytest.mark.parametrize("image_index", [-1, 2])
def test_an_image_index_out_of_range_raises(image_index):
    images = np.zeros((2, 1, 4, 4), np.uint8)
    windows = np.array([[0, image_index, 0, 0, 0]])
    with pytest.raises(IndexError, match="out of range"):
        gather_windows(images, 0, windows, (4, 4), NO_COEFFICIENTS, NO_TABLES, False, np.empty((1, 16), np.uint8))


@pytest.mark.parametrize("box", [(-1, 0, 2, 2), (0, 3, 2, 2), (0, 0, 0, 2)])
def test_a_box_outside_its_image_raises(box):
    images = np.zeros((1, 1, 4, 4), np.uint8)
    with pytest.raises(ValueError, match="not inside its image"):
        resize_boxes(images, np.array([box]), (4, 4), (0.0, 0.0), (0, 0), False, images.copy())
