"""Checks of estimators' parameters."""

import importlib
import math
import numbers
from collections.abc import Collection
from types import ModuleType
from typing import Any

import numpy as np


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_choice(name: str, value: Any, choices: Collection[str], others: str = "") -> None:
    if not (isinstance(value, str) and value in choices):
        listed = ", ".join(repr(choice) for choice in choices)
        raise ValueError(f"{name} must be one of {listed}{others}; got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")


def check_number(
    name: str,
    value: Any,
    minimum: float = 0,
    *,
    whole: bool = False,
    strict: bool = False,
    words: Collection[str] = (),
) -> None:
    """Check that a value is a finite number from ``minimum`` on, or one of some words."""
    if isinstance(value, str) and value in words:
        return
    is_number = isinstance(value, numbers.Integral if whole else numbers.Real)
    in_range = is_number and math.isfinite(value) and value >= minimum
    if in_range and not isinstance(value, bool) and not (strict and value == minimum):
        return
    allowed = f"{'an integer' if whole else 'a finite number'} {'>' if strict else '>='} {minimum}"
    allowed += "".join(f" or {word!r}" for word in words)
    raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def check_size(what: str, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        shown = f"{size:,}" if size < 10**30 else "more than 1e30"
        raise ValueError(f"{what} would number {shown}, but the limit is {limit:,}. {remedy}")


def generator(random_state: Any) -> np.random.Generator:
    """Return a private generator. None draws fresh entropy and leaves NumPy's own alone."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    elif random_state is not None and not isinstance(random_state, np.random.Generator):
        check_number("random_state", random_state, whole=True)
    return np.random.default_rng(random_state)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module}, which comes with an extra: pip install 'basisfit[{extra}]'"
        ) from error


class MissingExtraError(ImportError, ValueError):
    """An optional dependency is absent: an ImportError, and a refusal like the others."""
