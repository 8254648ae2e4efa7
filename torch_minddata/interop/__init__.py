"""Every use of the internals of PyTorch, `multiprocessing` and Accelerate."""
