"""Each operation against torchvision's, at equal parameters."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

from torch_minddata.vision.operations import (
    Operation,
    OperationOptions,
    OperationPlan,
    apply_plan,
    compute_warp_matrices,
)

SHAPES = [(3, 37, 50), (1, 48, 21), (3, 3, 3), (3, 2, 7), (1, 1, 1)]
FACTORS = [0.0, 0.1, 0.73, 1.0, 1.27, 1.99, 7.3]
WARP_VALUES = {
    Operation.SHEAR_X: [0.0, 0.09, -0.2, 0.99, -0.99],
    Operation.SHEAR_Y: [0.0, 0.09, -0.2, 0.99, -0.99],
    Operation.TRANSLATE_X: [0.0, 1.9, -1.9, 13.0, -32.0, 500.0],
    Operation.TRANSLATE_Y: [0.0, 1.9, -1.9, 13.0, -32.0, 500.0],
    Operation.ROTATE: [0.0, 9.0, -30.0, 90.0, -135.0],
}
WARP_NAMES = dict(zip(WARP_VALUES, ["ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"], strict=True))
COLOR_CASES = {
    Operation.IDENTITY: (lambda image, _: image, [0], 0),
    Operation.BRIGHTNESS: (functional.adjust_brightness, FACTORS, 0),
    Operation.SATURATION: (functional.adjust_saturation, FACTORS, 1),
    Operation.CONTRAST: (functional.adjust_contrast, FACTORS, 1),
    Operation.SHARPNESS: (functional.adjust_sharpness, FACTORS, 1),
    Operation.POSTERIZE: (functional.posterize, list(range(9)), 0),
    Operation.SOLARIZE: (functional.solarize, [0, 0.5, 127.5, 128, 204.000003, 255], 0),
    Operation.AUTOCONTRAST: (lambda image, _: functional.autocontrast(image), [0] * 4, 0),
    Operation.EQUALIZE: (lambda image, _: functional.equalize(image), [0] * 4, 0),
    Operation.GRAYSCALE: (lambda image, _: functional.rgb_to_grayscale(image, len(image)), [0] * 4, 1),
    Operation.HUE: (functional.adjust_hue, [-0.5, -0.21, 0.0, 0.07, 0.5], 1),
}


def create_images(count, shape, dtype=torch.uint8):
    """Return noise of the full range, of a narrow range, of few levels and of one level, in rotation."""
    generator = torch.Generator().manual_seed(0)
    ranges = [(0, 256), (60, 190), (252, 256), (77, 78)]
    images = [torch.randint(*ranges[row % 4], shape, generator=generator, dtype=torch.uint8) for row in range(count)]
    return functional.to_dtype(torch.stack(images), dtype, scale=True)


def apply_operation(images, operation, values, **options):
    plan = OperationPlan(np.full((len(values), 1), operation), np.array(values, np.float64)[:, None])
    return apply_plan(images, plan, OperationOptions(**options))


def assert_within_levels(actual, expected, tolerance):
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance if actual.dtype is torch.uint8 else 0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("operation", COLOR_CASES, ids=lambda operation: operation.name)
def test_color_operation_matches_torchvision(operation, dtype):
    function, values, tolerance = COLOR_CASES[operation]
    if operation is Operation.SOLARIZE and dtype.is_floating_point:
        values = [value / 255 for value in values]
    for shape in SHAPES:
        images = create_images(len(values), shape, dtype)
        expected = torch.stack([function(image, value) for image, value in zip(images, values, strict=True)])
        actual = apply_operation(images, operation, values)
        assert_within_levels(actual, expected, tolerance)
        assert (actual != expected).sum() <= 3 + 0.02 * actual.numel()  # a systematic rounding error would exceed it


def find_rounding_ties(operation, values, height, width):
    """Return the pixels whose source is halfway between two pixels, where torchvision's float32 error decides."""
    y, x = np.mgrid[:height, :width]
    matrices = compute_warp_matrices(operation, np.array(values), height, width)
    coordinates = np.einsum("nij,jhw->nihw", matrices, np.stack([x, y, np.ones_like(x)]))
    return torch.from_numpy((abs(coordinates % 1 - 0.5) < 1e-4).any(axis=1, keepdims=True))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("operation", WARP_VALUES, ids=lambda operation: operation.name)
def test_warp_matches_torchvision(operation, interpolation, dtype):
    values = WARP_VALUES[operation]
    warp_image = v2.RandAugment()._apply_image_or_video_transform
    for shape, fill in [
        *zip(SHAPES, [None, (128.0,), None, (9.0,), None], strict=True),
        ((3, 20, 20), (1.0, 99.6, 255.0)),
    ]:
        images = create_images(1, shape, dtype).expand(len(values), *shape)
        fills = {"others": fill and list(fill)}
        expected = [warp_image(images[0], WARP_NAMES[operation], value, interpolation, fills) for value in values]
        expected = torch.stack(expected)
        actual = apply_operation(images, operation, values, interpolation=interpolation, fill=fill)
        if interpolation == "nearest":
            actual = torch.where(find_rounding_ties(operation, values, *shape[1:]), expected, actual)
        assert_within_levels(actual, expected, int(interpolation == "bilinear"))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize(
    ("shape", "kernel_size"),
    [((3, 60, 50), (23, 23)), ((1, 9, 30), (7, 3)), ((4, 3, 4), (7, 5)), ((1, 1, 1), (1, 1))],
)
def test_blur_matches_torchvision(shape, kernel_size, dtype):
    sigmas = [2.0, 0.1, 0.7, 1.0, 30.0]
    images = create_images(len(sigmas), shape, dtype)
    actual = apply_operation(images, Operation.BLUR, sigmas, kernel_size=kernel_size)
    expected = [
        functional.gaussian_blur(image, kernel_size, sigma) for image, sigma in zip(images, sigmas, strict=True)
    ]
    assert_within_levels(actual, torch.stack(expected), 1)
    assert (actual != torch.stack(expected)).float().mean() < 0.01


def test_each_row_gets_its_own_operations_in_order():
    images = create_images(3, (3, 20, 30))
    operations = [
        [Operation.POSTERIZE, Operation.BRIGHTNESS],
        [Operation.BRIGHTNESS, Operation.POSTERIZE],
        [Operation.IDENTITY, Operation.BRIGHTNESS],
    ]
    plan = OperationPlan(np.array(operations), np.array([[2, 0.7], [1.3, 3], [0, 0.2]]))
    expected = [
        functional.adjust_brightness(functional.posterize(images[0], 2), 0.7),
        functional.posterize(functional.adjust_brightness(images[1], 1.3), 3),
        functional.adjust_brightness(images[2], 0.2),
    ]
    for memory_format in (torch.contiguous_format, torch.channels_last):
        batch = images.clone(memory_format=memory_format)
        assert torch.equal(apply_plan(batch, plan, OperationOptions()), torch.stack(expected))
        assert torch.equal(batch, images)
        assert apply_plan(batch, plan, OperationOptions(), out=batch) is batch
        assert torch.equal(batch, torch.stack(expected))
