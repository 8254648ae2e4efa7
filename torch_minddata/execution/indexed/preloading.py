"""Loading Numba before a loader forks its workers. Otherwise each of them would load it again, in every epoch."""

import os

from ...interop.loader_monitor import find_starting_loader_dataset
lazy from ...kernels.cpu.compiler import initialize_compiler


def preload_kernels_for(dataset_type: type) -> None:
    """Load Numba before a fork by a loader whose dataset is a `dataset_type`, or wraps one as `Subset` does."""

    def preload_if_needed() -> None:
        dataset = find_starting_loader_dataset()
        if isinstance(dataset, dataset_type) or isinstance(getattr(dataset, "dataset", None), dataset_type):
            initialize_compiler()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=preload_if_needed)
