"""What is known about the transforms of torchvision and torchaudio without calling them."""

from typing import Any

import torch

_TRANSFORM_PACKAGES = ("torchvision.transforms.", "torchaudio.transforms.")


def is_library_transform(function: Any) -> bool:
    """Return whether `function` runs only those libraries' code, which returns no mapping unless it is given one."""
    function_type = type(function)
    if function_type is torch.nn.Sequential:
        return all(map(is_library_transform, function))
    if not function_type.__module__.startswith(_TRANSFORM_PACKAGES) or function_type.__name__ == "Lambda":
        return False
    return all(map(is_library_transform, getattr(function, "transforms", ())))  # the parts of a container
