"""How close fused decoding comes to Pillow's full decode and antialiased resize: `python -m benchmarks.fidelity`."""

from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2 import functional

import torch_minddata as tmd
from torch_minddata.vision import decode

from . import corpora


def _compute_psnr(image, reference):
    difference = image.float() - functional.pil_to_tensor(reference)
    mean_squared_error = difference.square().mean().item()
    return 10 * np.log10(255**2 / max(mean_squared_error, 1e-6))


def main():
    directory = Path("build/benchmark").absolute()
    corpora.ensure_corpus(directory, "sun397")
    torch.manual_seed(0)
    train_decoder = tmd.vision.RandomCropDecodeResize(224)
    eval_decoder = tmd.vision.DecodeResize(256, 224)
    scores = {"RandomCropDecodeResize": [], "DecodeResize": []}
    jpeg_paths = [path for path in tmd.SUN397Dataset(directory).files if path.endswith(".jpg")]
    for path in jpeg_paths:
        encoded = Path(path).read_bytes()
        full_image = Image.open(path).convert("RGB")
        with mock.patch.object(decode, "downscale_box", wraps=decode.downscale_box) as spy:
            crop = train_decoder(encoded)
        sampled_box, reduction = spy.call_args.args
        box = [value * reduction for value in decode.downscale_box(sampled_box, reduction)]
        train_reference = functional.resized_crop(full_image, *box, [224, 224])
        scores["RandomCropDecodeResize"].append(_compute_psnr(crop, train_reference))
        eval_reference = functional.center_crop(functional.resize(full_image, 256), 224)
        scores["DecodeResize"].append(_compute_psnr(eval_decoder(encoded), eval_reference))
    for name, values in scores.items():
        print(f"{name}: median {np.median(values):.1f} dB, worst {min(values):.1f} dB")


if __name__ == "__main__":
    main()
