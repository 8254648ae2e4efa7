import inspect
import random
import threading

import pytest
import torch
from torch import distributions
from torchaudio import transforms as audio_transforms
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import torch_minddata as tmd
from torch_minddata.interop import torch_generator
from torch_minddata.interop.torch_generator import GeneratorMode

from ..helpers import DEVICES, are_equal, generate_image

LIKE_CALLS = {
    "rand_like": lambda x: torch.rand_like(x.T, dtype=torch.float64),
    "rand_like with keywords": lambda x: torch.rand_like(input=x, requires_grad=True),
    "randn_like": torch.randn_like,
    "randint_like": lambda x: torch.randint_like(x, 100),
    "randint_like with low": lambda x: torch.randint_like(x, 50, high=100),
}
CALLS = LIKE_CALLS | {
    "rand": lambda x: torch.rand(2, 3, device=x.device.type),
    "rand with out": lambda x: torch.rand(x.shape, out=x),
    "rand with None": lambda x: torch.rand(3, generator=None, device=x.device),
    "randn": lambda x: torch.randn(size=(3,), device=x.device),
    "randint": lambda x: torch.randint(5, 100, (9,), device=x.device),
    "randperm": lambda x: torch.randperm(20, device=x.device),
    "normal": lambda x: torch.normal(0.0, 1.0, (3,), device=x.device),
    "normal with std": lambda x: torch.normal(0.0, std=x),
    "bernoulli": torch.bernoulli,
    "multinomial": lambda x: torch.multinomial(x, 3),
    "poisson": torch.poisson,
    "poisson with None": lambda x: torch.poisson(x, None),
    "binomial": lambda x: torch.binomial(x * 100, x),
    "rrelu": lambda x: torch.rrelu(-x, training=True),
    "Tensor.bernoulli": lambda x: x.bernoulli(),
    "Tensor.multinomial": lambda x: x.multinomial(3),
    "bernoulli_": lambda x: x.bernoulli_(0.5),
    "cauchy_": lambda x: x.cauchy_(),
    "exponential_": lambda x: x.exponential_(),
    "geometric_": lambda x: x.geometric_(0.5),
    "log_normal_": lambda x: x.log_normal_(),
    "normal_": lambda x: x.normal_(),
    "random_": lambda x: x.random_(0, None),
    "uniform_": lambda x: x.uniform_(),
    "init.uniform_": torch.nn.init.uniform_,
    "init.normal_": torch.nn.init.normal_,
    "init.kaiming_uniform_": torch.nn.init.kaiming_uniform_,
    "init.trunc_normal_": torch.nn.init.trunc_normal_,
    "init.xavier_normal_": torch.nn.init.xavier_normal_,
    "Beta": lambda x: distributions.Beta(x, x).sample(),
    "Categorical": lambda x: distributions.Categorical(x).sample(),
    "Gamma": lambda x: distributions.Gamma(x, x).sample(),
    "Normal": lambda x: distributions.Normal(x, x).rsample(),
    "DETensor": lambda x: torch.rand_like(tmd.DETensor(x)),
}


def get_global_state(device):
    return torch.get_rng_state() if device == "cpu" else torch.cuda.get_rng_state()


def assert_redirected(function, device="cpu"):
    """Assert that `function` draws from the mode's generator exactly what it would draw from the global one."""
    torch.manual_seed(1)
    expected = function()
    expected_state = get_global_state(device)
    torch.manual_seed(2)
    global_state = get_global_state(device)
    generator = torch.Generator(device).manual_seed(1)
    generators = {torch.empty(0, device=device).device: generator}
    with GeneratorMode(generators.__getitem__):
        actual = function()
    assert torch.equal(get_global_state(device), global_state)
    assert torch.equal(generator.get_state(), expected_state)
    assert are_equal(actual, expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CALLS)
def test_a_random_function_uses_the_generator_of_its_device(name, device):
    assert_redirected(lambda: CALLS[name](torch.full((4, 8), 0.5, device=device)), device)


@pytest.mark.parametrize("name", LIKE_CALLS)
def test_like_functions_are_emulated_if_they_have_no_generator_parameter(name, monkeypatch):
    functions = {torch.rand_like, torch.randn_like, torch.randint_like}
    monkeypatch.setattr(torch_generator, "_LIKE_FUNCTIONS_WITHOUT_GENERATOR", functions)
    assert_redirected(lambda: LIKE_CALLS[name](torch.zeros(4, 8)))


def test_every_operator_with_a_generator_parameter_is_intercepted():
    names = {
        schema.name.removeprefix("aten::")
        for schema in torch._C._jit_get_all_schemas()
        if schema.name.startswith("aten::") and any(argument.name == "generator" for argument in schema.arguments)
    }
    names -= {"_fused_dropout", "random"}  # an implementation detail of dropout; the module `torch.random`
    functions = {getattr(owner, name) for owner in (torch, torch.Tensor) for name in names if hasattr(owner, name)}
    assert len(functions) > 20
    assert functions <= torch_generator._RANDOM_FUNCTIONS


REQUIRED_ARGUMENTS = {
    "RandomAffine": (30, (0.1, 0.1), (0.8, 1.2), 10),
    "RandomAdjustSharpness": (2,),
    "RandomApply": ([v2.RandomCrop(20)],),
    "RandomChoice": ([v2.RandomCrop(20), v2.RandomCrop(24)],),
    "RandomCrop": (20,),
    "RandomOrder": ([v2.RandomRotation(10), v2.RandomCrop(24)],),
    "RandomPosterize": (4,),
    "RandomResize": (10, 30),
    "RandomResizedCrop": (20,),
    "RandomRotation": (30,),
    "RandomShortestSize": ([10, 20],),
    "RandomSolarize": (100,),
    "AugMix": (),
    "AutoAugment": (),
    "ColorJitter": (0.4, 0.4, 0.4, 0.1),
    "ElasticTransform": (5.0, 1.0),
    "GaussianBlur": (3,),
    "GaussianNoise": (),
    "JPEG": ((10, 90),),
    "RandAugment": (),
    "ScaleJitter": ((20, 20),),
    "TrivialAugmentWide": (),
}
VISION_TRANSFORMS = [
    pytest.param(transform_type, id=f"{version}.{name}")
    for version, module in (("v1", v1), ("v2", v2))
    for name, transform_type in inspect.getmembers(module, inspect.isclass)
    if name.startswith("Random") or name in REQUIRED_ARGUMENTS
]


@pytest.mark.parametrize("transform_type", VISION_TRANSFORMS)
def test_torchvision_transforms_do_not_use_the_global_generator(transform_type):
    transform = transform_type(*REQUIRED_ARGUMENTS.get(transform_type.__name__, ()))
    image = v2.functional.to_image(generate_image(32, 32))
    if transform_type is v2.GaussianNoise:
        image = v2.functional.to_dtype(image, scale=True)
    if transform_type is v2.RandomIoUCrop:
        image = (image, tv_tensors.BoundingBoxes([[4, 4, 28, 28]], format="XYXY", canvas_size=(32, 32)))

    def transform_repeatedly():
        random.seed(0)  # version 1 of RandomChoice and of RandomOrder uses Python's generator
        return [transform(image) for _ in range(6)]

    assert_redirected(transform_repeatedly)


@pytest.mark.parametrize("transform_type", [v2.MixUp, v2.CutMix])
def test_batch_mixing_does_not_use_the_global_generator(transform_type):
    images = torch.rand(4, 3, 16, 16)
    assert_redirected(lambda: transform_type(num_classes=4)(images, torch.arange(4)))


@pytest.mark.parametrize("iid_masks", [False, True])
def test_audio_masking_does_not_use_the_global_generator(iid_masks):
    spectrograms = torch.rand(2, 1, 20, 30)
    transform = torch.nn.Sequential(
        audio_transforms.FrequencyMasking(8, iid_masks),
        audio_transforms.TimeMasking(8, iid_masks),
        audio_transforms.SpecAugment(2, 5, 2, 5, iid_masks),
    )
    assert_redirected(lambda: transform(spectrograms))


def test_other_calls_and_other_threads_do_not_request_a_generator():
    devices = []
    generator = torch.Generator()
    with GeneratorMode(devices.append):
        assert torch.ones(3).sum(dim=0).item() == 3
        torch.rand(3, generator=generator)
        torch.poisson(torch.ones(3), generator)
        torch.rand(3, device="meta")
        thread = threading.Thread(target=torch.rand, args=(3,))
        thread.start()
        thread.join()
    assert devices == []


def test_only_factories_follow_the_default_device():
    devices = []
    with torch.device("meta"), GeneratorMode(devices.append):
        assert torch.rand(3).is_meta
        assert devices == []
        result = torch.normal(0.0, 1.0, (3,))
    assert devices == [result.device]
