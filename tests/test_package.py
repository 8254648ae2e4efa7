import doctest
import importlib
import pkgutil

import torch_minddata as tmd

from .helpers import start_python, wait_for_output

MODULE_NAMES = [module.name for module in pkgutil.walk_packages(tmd.__path__, "torch_minddata.")]


def test_import_loads_only_torch_and_numpy_and_does_not_initialize_cuda():
    script = """
import sys, threading, numpy, torch
before = {name.partition(".")[0] for name in sys.modules}
import torch_minddata
added = {name.partition(".")[0] for name in sys.modules} - before - set(sys.stdlib_module_names)
print(sorted(added), torch.cuda.is_initialized(), threading.active_count())
"""
    assert wait_for_output(start_python("-c", script)).strip() == "['torch_minddata'] False 1"


def test_docstring_examples_run(data_dir, monkeypatch):
    monkeypatch.chdir(data_dir.parent)
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULE_NAMES]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 20


def test_public_classes_have_an_example():
    public_objects = [
        getattr(module, name) for module in (tmd, tmd.vision, tmd.text, tmd.mindrecord) for name in module.__all__
    ]
    assert [item for item in public_objects if isinstance(item, type) and ">>>" not in item.__doc__] == []
