"""Redirecting the random numbers of torch functions from the global generator to another one."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..core.detensor import unwrap_tensor

_LIKE_NAMES = ("rand_like", "randn_like", "randint_like")

# Their result is on the default device, even if a size or a bound is a tensor.
_FACTORIES = frozenset({torch.rand, torch.randn, torch.randint, torch.randperm})

# The position of `generator`, for the functions in which it is not keyword-only.
_GENERATOR_POSITIONS: dict[Any, int] = {
    torch.poisson: 1,
    torch._sample_dirichlet: 1,
    torch._standard_gamma: 1,
    torch.binomial: 2,
    torch.rrelu: 4,
    torch.rrelu_: 4,
}

_RANDOM_FUNCTIONS = frozenset(
    {
        *_FACTORIES,
        *_GENERATOR_POSITIONS,
        *(getattr(torch, name) for name in _LIKE_NAMES),
        torch.bernoulli,
        torch.multinomial,
        torch.normal,
        torch.Tensor.bernoulli,
        torch.Tensor.bernoulli_,
        torch.Tensor.cauchy_,
        torch.Tensor.exponential_,
        torch.Tensor.geometric_,
        torch.Tensor.log_normal_,
        torch.Tensor.multinomial,
        torch.Tensor.normal_,
        torch.Tensor.random_,
        torch.Tensor.uniform_,
        # These dispatch to the mode themselves, and it is inactive in the calls that they then make.
        torch.nn.init.kaiming_uniform_,
        torch.nn.init.normal_,
        torch.nn.init.uniform_,
    }
)


def _has_generator_overload(name: str) -> bool:
    return any("generator" in overload for overload in getattr(torch.ops.aten, name).overloads())


# Empty in current versions of torch.
_LIKE_FUNCTIONS_WITHOUT_GENERATOR = frozenset(
    getattr(torch, name) for name in _LIKE_NAMES if not _has_generator_overload(name)
)


class GeneratorMode(TorchFunctionMode):
    """Pass `get_generator(device of the result)` to each random torch function that is called without a generator.

    The mode applies to the thread that entered it. It cannot redirect functions without a `generator` parameter, such
    as dropout, nor calls from TorchScript or C++, nor the generators of Python and NumPy.
    """

    def __init__(self, get_generator: Callable[[torch.device], torch.Generator | None]) -> None:
        super().__init__()
        self._get_generator = get_generator

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _RANDOM_FUNCTIONS:
            return self._call_with_generator(function, args, kwargs or {})
        return function(*args, **kwargs) if kwargs else function(*args)

    def _call_with_generator(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        position = _GENERATOR_POSITIONS.get(function, len(args))
        generator = args[position] if position < len(args) else kwargs.get("generator")
        if generator is not None:
            return function(*args, **kwargs)
        device = _get_result_device(function, args, kwargs)
        if device.type == "meta":  # it has no values, and no generator
            return function(*args, **kwargs)
        kwargs = {**kwargs, "generator": self._get_generator(device)}
        if function in _LIKE_FUNCTIONS_WITHOUT_GENERATOR:
            return _emulate_like_function(function, *args, **kwargs)
        return function(*args[:position], **kwargs)


def _get_result_device(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> torch.device:
    if kwargs.get("device") is not None:
        return _add_device_index(torch.device(kwargs["device"]))
    if kwargs.get("out") is not None:
        return kwargs["out"].device
    if function in _FACTORIES:
        return _add_device_index(torch.get_default_device())
    for argument in map(unwrap_tensor, (*args, *kwargs.values())):
        if isinstance(argument, torch.Tensor):
            return argument.device
    return torch.device("cpu")  # `normal(mean, std, size)` ignores the default device


def _add_device_index(device: torch.device) -> torch.device:
    """Return `device` as a tensor on it reports it, so that "cuda" and "cuda:0" do not get separate generators."""
    return torch.empty(0, device=device).device


def _emulate_like_function(
    function: Any, input: torch.Tensor, *bounds: Any, generator: torch.Generator | None, **options: Any
) -> torch.Tensor:
    """Compute a `*_like` function as torch does: `empty_like`, then a sampling method."""
    bounds += tuple(options.pop(name) for name in ("low", "high") if name in options)
    result = torch.empty_like(input, **options)
    values = result.detach()  # `requires_grad=True` forbids writing in place
    if function is torch.rand_like:
        values.uniform_(generator=generator)
    elif function is torch.randn_like:
        values.normal_(generator=generator)
    else:
        low, high = bounds if len(bounds) == 2 else (0, *bounds)
        values.random_(int(low), int(high), generator=generator)
    return result
