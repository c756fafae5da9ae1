"""The ``[fast]`` extra: a compiled exponential, which is most of the work in Gaussian units.

NumPy vectorizes its own in float64 only with AVX-512, and even that takes twice as long.
"""

import math
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

# Compiling takes most of a second, which small problems should not wait for.
MIN_ENTRIES = 2**16

_compiling = threading.Lock()


def serves(a: Any) -> bool:
    return isinstance(a, np.ndarray) and a.size >= MIN_ENTRIES and a.ndim == 2 and _has_numba()


def exp2(a: np.ndarray, factor: float) -> np.ndarray:
    """Overwrite a matrix with ``2 ** (factor a)``, for exponents under 100. Underflow gives 0."""
    runs = a.T if a.strides[0] < a.strides[1] else a
    runs = runs.reshape(1, -1) if runs.flags.c_contiguous else runs
    with _compiling:
        kernel = _compiled(a.dtype.name)
    kernel(runs, factor)
    return a


@cache
def _has_numba() -> bool:
    try:
        import numba
    except ImportError:  # It is absent or, as often, older than NumPy allows.
        return False
    return not vars(numba.config)["DISABLE_JIT"]


@cache
def _compiled(name: str) -> Callable[[np.ndarray, float], None]:
    import numba

    real = np.dtype(name).type
    integer, degree = (np.int64, 12) if name == "float64" else (np.int32, 7)
    n_bits, bias = int(np.finfo(real).nmant), int(np.finfo(real).maxexp) - 1
    taylor = tuple(real(math.log(2) ** k / math.factorial(k)) for k in range(degree, -1, -1))
    # Adding this rounds to a whole number, and leaves that plus the bias in the lowest bits.
    shifter, least = real(1.5 * 2**n_bits + bias), real(12 - bias)

    def kernel(runs: Any, factor: Any) -> None:
        for i in range(len(runs)):
            run = np.ascontiguousarray(runs[i])  # Only a known stride is vectorized.
            for j in range(len(run)):
                t = factor * run[j]
                shifted = t + shifter
                fraction, power = t - (shifted - shifter), real(0)
                for coefficient in taylor:
                    power = power * fraction + coefficient
                whole = integer(real(shifted).view(integer) << n_bits).view(real)
                run[j] = real(0) if t < least else power * whole
            if runs.strides[1] != runs.itemsize:
                runs[i] = run

    return numba.njit(f"void({name}[:, :], {name})", nogil=True, fastmath={"contract"})(kernel)
