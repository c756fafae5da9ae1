"""The few array operations that differ between NumPy and the arrays of other devices."""

from typing import Any, TypeAlias

import array_api_compat
import numpy as np

from basisfit import _fast

Array: TypeAlias = Any
"""A NumPy array or, along the path that rows take, any array of the array API standard."""

EPS = float(np.finfo(np.float64).eps)
LN2 = float(np.log(2))


def namespace(a: Array) -> Any:
    return np if isinstance(a, np.ndarray) else array_api_compat.array_namespace(a)


def like(host: Array, a: Array) -> Array:
    """Return an array on the device of ``a``, and in its dtype if it holds floats."""
    if not isinstance(host, np.ndarray | np.generic):  # It has been moved already.
        return namespace(a).astype(host, a.dtype, copy=False)
    dtype = a.dtype if host.dtype.kind == "f" else None
    if isinstance(a, np.ndarray):
        return np.asarray(host, dtype=dtype)
    # PyTorch takes neither read-only memory nor negative strides.
    return namespace(a).asarray(host.copy(), dtype=dtype, device=array_api_compat.device(a))


def to_host(a: Array) -> Array:
    if isinstance(a, np.ndarray):
        return a
    if array_api_compat.is_torch_array(a) or array_api_compat.is_cupy_array(a):
        return np.asarray(array_api_compat.to_device(a, "cpu"))
    return np.from_dlpack(a, device="cpu")


def empty(shape: tuple[int, ...], a: Array, by_columns: bool = False) -> Array:
    """Return an array to be filled, with the dtype and device of ``a``."""
    if isinstance(a, np.ndarray):
        return np.empty(shape, a.dtype, "F" if by_columns else "C")
    return namespace(a).empty(shape, dtype=a.dtype, device=array_api_compat.device(a))


def cast(a: Array, single: bool) -> Array:
    """Return ``a`` as float32 if ``single`` and as float64 otherwise, copying only if needed."""
    if isinstance(a, np.ndarray):
        return a.astype(np.float32 if single else np.float64, copy=False)
    xp = namespace(a)
    return xp.astype(a, xp.float32 if single else xp.float64, copy=False)


def is_single(a: Array) -> bool:
    return bool(a.dtype == namespace(a).float32)


def apply(name: str, a: Array) -> Array:
    """Return an elementwise function of ``a``, which may be overwritten."""
    if isinstance(a, np.ndarray):
        return getattr(np, name)(a, out=a)
    return getattr(namespace(a), name)(a)


def decay(a: Array, rate: float) -> Array:
    """Return ``exp(-rate a)``, overwriting ``a``."""
    if _fast.serves(a):
        return _fast.exp2(a, -rate / LN2)
    xp = namespace(a)
    # exp is ten times slower where it underflows, so those entries are kept out of its way.
    limit = (80.0 if is_single(a) else 700.0) / rate
    vanishing = a > limit if xp.max(a) > limit else None
    if vanishing is not None:
        a[vanishing] = 0.0
    a *= -rate
    a = apply("exp", a)
    if vanishing is not None:
        a[vanishing] = 0.0
    return a


def exp2(a: Array) -> Array:
    """Return ``2 ** a`` for a NumPy array, overwriting it."""
    return _fast.exp2(a, 1.0) if _fast.serves(a) else np.exp2(a, out=a)


def all_finite(a: Array) -> bool:
    if isinstance(a, np.ndarray):
        return bool(np.isfinite(a).all())
    return bool(namespace(a).all(namespace(a).isfinite(a)))


def row_squares(a: Array) -> Array:
    """Return the sum of squares of each row."""
    return np.einsum("ij,ij->i", a, a) if isinstance(a, np.ndarray) else namespace(a).vecdot(a, a)


def triangular_factor(a: Array) -> Array:
    """Return the R of a QR factorization."""
    if isinstance(a, np.ndarray):
        return np.linalg.qr(a, mode="r")
    return namespace(a).linalg.qr(a)[1]


def transposed(X: Array) -> Array:
    """Return X with a row for each feature: NumPy is ten times faster on long rows than short."""
    return np.ascontiguousarray(X.T) if isinstance(X, np.ndarray) and X.shape[1] < 32 else X.T
