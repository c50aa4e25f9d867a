"""How this package's numba functions are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: results must not depend on how the optimiser reorders arithmetic.
# No runtime: kernels work in arrays that their callers allocate, which spares all reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inline(function: Function) -> Function:
    """Compile a function that only compiled ones call: a small one, or one whose many arguments are dear to pass."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """As `inline`, for a function too large to be worth copying into each caller."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    configured, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder())
    with suppress(RuntimeError):  # Nowhere is writable, so each process compiles for itself.
        compiled.enable_caching()
    numba.config.CACHE_DIR = configured
    return cast(Function, compiled)


@cache
def _cache_folder() -> Path:
    # Numba misses a change to a callee in another file, so each version of the source gets its own folder.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(root, "ctronline", "kernels", hashlib.sha256(sources).hexdigest()[:16])


def bound(compiled: Any, *fixed: Any) -> Callable[..., Any]:
    """A kernel with its first arguments given. The others must have the same types in every call.

    Finding the types of named tuples takes longer than a step, so from the second call on they are known.
    """
    entry_point: Any = None

    def call(*others: Any) -> Any:
        nonlocal entry_point
        if entry_point is None:
            entry_point = False
            return compiled(*fixed, *others)
        if not entry_point:
            entry_point = compiled.compile(tuple(map(numba.typeof, (*fixed, *others))))
        return entry_point(*fixed, *others)

    return call
