"""Compiling Numba kernels. Importing this loads Numba, so other packages import a module of kernels lazily."""

import os
import threading
from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class _ForkGuard(threading.local):
    """Delays a fork until no thread is compiling, since the child would inherit a held lock."""

    holds_lock = False  # false after a fork in whose preparation this module was imported

    def acquire(self) -> None:
        global_compiler_lock.acquire()
        self.holds_lock = True

    def release(self) -> None:
        if self.holds_lock:
            self.holds_lock = False
            global_compiler_lock.release()


if hasattr(os, "register_at_fork"):
    _guard = _ForkGuard()
    os.register_at_fork(before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_guard.release)


def initialize_compiler() -> None:
    """Do the part of a process's first kernel call that all kernels share, which is most of its time."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()


def readonly(array_type: Any) -> Any:
    """Return the type that accepts both read-only and writable arrays of `array_type`, such as `uint8[::1]`."""
    return array_type.copy(readonly=True)


class _Kernel:
    def __init__(self, function: Callable[..., Any], argument_types: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._function = function
        self._argument_types = argument_types
        self._options = {"nogil": True, "error_model": "numpy", **options}

    @cached_property
    def _compiled(self) -> Callable[..., Any]:
        # Numba's cache does not tell a kernel with bounds checks from one without.
        uses_cache = not numba.config.BOUNDSCHECK
        try:
            dispatcher = numba.njit(cache=uses_cache, **self._options)(self._function)
        except RuntimeError:  # neither the package's directory nor the user's cache directory is writable
            dispatcher = numba.njit(**self._options)(self._function)
        dispatcher.compile(self._argument_types)
        dispatcher.disable_compile()
        return dispatcher

    def __call__(self, *arguments: Any) -> Any:
        return self._compiled(*arguments)


def kernel[F: Callable[..., Any]](*argument_types: Any, **options: Any) -> Callable[[F], F]:
    """Make a function a kernel that releases the GIL. It is compiled, or loaded from the cache, at its first call.

    A kernel has exactly one signature. That bounds the time of a cold start, and processes that fill the cache at the
    same time then write identical files, which Numba does not otherwise guarantee.
    """

    def decorate(function: F) -> F:
        return cast("F", update_wrapper(_Kernel(function, argument_types, options), function))

    return decorate


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Make a function callable from kernels. Keep it in their file: the cache notices a change only there."""
    return cast("F", numba.njit(nogil=True, error_model="numpy")(function))
