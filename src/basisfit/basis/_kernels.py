"""The radial functions D, each described in one place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from basisfit._arrays import Array, apply, decay, like, namespace
from basisfit._inputs.parameters import check_choice

ROOT3, ROOT5 = 3**0.5, 5**0.5


@dataclass(frozen=True)
class Kernel:
    """D as a function of the squared distance ``s = r²``, which each function may overwrite."""

    value: Callable[..., Array]
    slope: Callable[..., Array]
    """dD/ds, and 0 where a corner leaves it undefined."""
    width: float
    """The automatic scale, in spacings of the centers."""
    max_dim: float = np.inf
    """The kernel is (conditionally) positive definite in up to this many dimensions."""
    tail_degree: int = -1
    """The degree of polynomial that it needs for that. Kernels that need one grow with r."""
    is_sharp: bool = False
    """Small distances must be exact: there is a corner at 0, or the value itself is 0 there."""
    underflows: bool = False
    """Its functions take ``nearest``, a row's least s, and then return a multiple of the row."""
    has_scale: bool = True
    """Whether a common factor on the scales changes the model."""
    has_jump: bool = False
    """Any rounding of s may change the value by 1."""

    @property
    def grows(self) -> bool:
        return self.tail_degree >= 0


def _radius(s: Array, factor: float = 1.0) -> Array:
    r = apply("sqrt", apply("abs", s))  # Rounding can leave s just below 0.
    if factor != 1:
        r *= factor
    return r


def _envelope(r: Array, factor: float, nearest: Array | None) -> Array:
    """Return ``exp(−r)`` in a new array, or with ``nearest`` a multiple with a 1 in each row."""
    return decay(r - (0.0 if nearest is None else factor * abs(nearest) ** 0.5), 1.0)


def _gaussian(s: Array, nearest: Array | None = None) -> Array:
    if nearest is not None:
        s -= nearest
    return decay(s, 0.5)


def _matern12(s: Array, nearest: Array | None = None) -> Array:
    return decay(_radius(s), 1.0) if nearest is None else _envelope(_radius(s), 1.0, nearest)


def _matern32(s: Array, nearest: Array | None = None) -> Array:
    r = _radius(s, ROOT3)
    envelope = _envelope(r, ROOT3, nearest)
    r += 1.0
    r *= envelope
    return r


def _matern52(s: Array, nearest: Array | None = None) -> Array:
    r = _radius(s, ROOT5)
    envelope = _envelope(r, ROOT5, nearest)
    r += 1.5  # 1 + r + r²/3, with the square completed to work in place
    r *= r
    r += 0.75
    r *= envelope
    r *= 1 / 3
    return r


def _matern12_slope(s: Array, nearest: Array | None = None) -> Array:
    r = _radius(s)
    return _envelope(r, 1.0, nearest) * _over(-0.5, r)


def _matern52_slope(s: Array, nearest: Array | None = None) -> Array:
    r = _radius(s, ROOT5)
    return _times(-5 / 6, _envelope(r, ROOT5, nearest) * (1 + r))


def _times(factor: float, a: Array) -> Array:
    a *= factor
    return a


def _over(numerator: float, r: Array) -> Array:
    """Return ``numerator / r``, and 0 where r is."""
    r[r == 0] = np.inf
    return numerator / r


def _plus_one(s: Array) -> Array:
    s += 1.0
    return s


def _cubic(s: Array) -> Array:
    s *= namespace(s).sqrt(s)
    return s


def _log(s: Array) -> Array:
    return apply("log", s + float(np.finfo(np.float32).tiny))


def _inside(r: Array) -> Array:
    """Return ``max(1 − r, 0)``."""
    r = 1 - r
    r += abs(r)
    return _times(0.5, r)


def _cube(a: Array) -> Array:
    return a * a * a


def _wendland(s: Array) -> Array:
    r = _radius(s)
    return (_inside(r) ** 2) ** 2 * (4 * r + 1)


def _uniform(s: Array) -> Array:
    return namespace(s).astype(s <= 1 + 1e-12, s.dtype)  # Rounding must not push r = 1 outside.


KERNELS = {
    "gaussian": Kernel(_gaussian, lambda *a: _times(-0.5, _gaussian(*a)), 1.5, underflows=True),
    "matern12": Kernel(_matern12, _matern12_slope, 5, is_sharp=True, underflows=True),
    "matern32": Kernel(
        _matern32,
        lambda s, nearest=None: _times(-1.5, _envelope(_radius(s, ROOT3), ROOT3, nearest)),
        3,
        underflows=True,
    ),
    "matern52": Kernel(_matern52, _matern52_slope, 2.5, underflows=True),
    "inverse_quadratic": Kernel(lambda s: 1 / _plus_one(s), lambda s: -1 / _plus_one(s) ** 2, 3),
    "inverse_multiquadric": Kernel(
        lambda s: 1 / _radius(_plus_one(s)), lambda s: -0.5 / _cubic(_plus_one(s)), 3
    ),
    "multiquadric": Kernel(
        lambda s: _radius(_plus_one(s), -1.0),
        lambda s: -0.5 / _radius(_plus_one(s)),
        2,
        tail_degree=0,
    ),
    "linear": Kernel(
        lambda s: _radius(s, -1.0),
        lambda s: _over(-0.5, _radius(s)),
        1,
        tail_degree=0,
        is_sharp=True,
        has_scale=False,
    ),
    "cubic": Kernel(
        _cubic, lambda s: _radius(s, 1.5), 1, tail_degree=1, is_sharp=True, has_scale=False
    ),
    "quintic": Kernel(
        lambda s: _times(-1.0, s * s * namespace(s).sqrt(s)),
        lambda s: _times(-2.5, _cubic(s)),
        1,
        tail_degree=2,
        is_sharp=True,
        has_scale=False,
    ),
    "thin_plate_spline": Kernel(
        lambda s: _times(0.5, _times(s, _log(s))),
        lambda s: _times(0.5, _plus_one(_log(s))),
        1,
        tail_degree=1,
        is_sharp=True,
        has_scale=False,
    ),
    "wendland": Kernel(_wendland, lambda s: -10 * _cube(_inside(_radius(s))), 6, max_dim=3),
    "epanechnikov": Kernel(_inside, lambda s: -_uniform(s), 3, max_dim=0),
    "tricube": Kernel(
        lambda s: _cube(_inside(_cubic(abs(s)))),
        lambda s: -4.5 * _inside(_cubic(abs(s))) ** 2 * _radius(s),
        3,
        max_dim=0,
    ),
    "triangular": Kernel(
        lambda s: _inside(_radius(s)),
        lambda s: _uniform(s) * _over(-0.5, _radius(s)),
        3,
        max_dim=0,
        is_sharp=True,
    ),
    "uniform": Kernel(_uniform, lambda s: 0 * s, 2, max_dim=0, has_jump=True),
}


def get_kernel(kernel: Any) -> Kernel:
    """Return the entry of a named kernel, or make one for a function of r."""
    if not callable(kernel):
        check_choice("kernel", kernel, KERNELS, ", or a function of the scaled distance r")
        return KERNELS[kernel]

    def of_radius(r: Array) -> Array:
        value = kernel(r)
        if getattr(value, "shape", None) != r.shape:
            raise ValueError("kernel must map an array of distances to an array of the same shape.")
        return namespace(r).astype(value, r.dtype)

    def slope(s: Array) -> Array:
        r = _radius(s)
        step = 6e-6 * namespace(r).minimum(r * 1e3, like(np.array(1.0), r))
        return (of_radius(r + step) - of_radius(r - step)) * _over(0.25, step * r)

    near, far = np.abs(of_radius(np.array([2.0, 20.0])))
    # Nothing says that it is positive definite. Whether it grows shows at a distance.
    return Kernel(lambda s: of_radius(_radius(s)), slope, 1.5, 0, 0 if far > near else -1, True)
