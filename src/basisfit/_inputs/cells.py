"""One column of a user's data: what it holds, and its values as numbers."""

import datetime
import numbers
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np

from basisfit._arrays import Array

Kind = Literal["number", "date", "duration", "text", "category"]

LABEL_KINDS = ("text", "category")


def is_missing(value: Any) -> bool:
    if value is None or type(value).__name__ == "NAType":  # pandas' NA has no truth value
        return True
    unequal = value != value
    return isinstance(unequal, bool | np.bool_) and bool(unequal)


def from_series(series: Any) -> tuple[Kind, Array]:
    """Return the kind and the values of a narwhals series."""
    dtype = series.dtype
    if dtype == nw.Datetime:
        if dtype.time_zone is not None:
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif dtype in (nw.Categorical, nw.Enum):
        return "category", np.fromiter(series.to_list(), dtype=object, count=len(series))
    elif dtype in (nw.Int128, nw.UInt128):  # NumPy has no such integers.
        return from_array(np.fromiter(series.to_list(), dtype=object, count=len(series)))
    values = series.to_numpy()
    if values.ndim != 1:
        values = np.fromiter(series.to_list(), dtype=object, count=len(series))
    return from_array(values)


def from_array(values: Array) -> tuple[Kind, Array]:
    """Return the kind of a 1-D array, and its values in NumPy's own dtype for that kind."""
    code = values.dtype.kind
    types = set(map(type, values)) if code == "O" else {values.dtype.type}
    if any(issubclass(t, complex | np.complexfloating) for t in types):
        raise ValueError("Complex data not supported: give the real and imaginary parts apart.")
    if code != "O":
        kinds: dict[str, Kind] = {"M": "date", "m": "duration", "U": "text", "S": "text"}
        return kinds.get(code, "text" if code == "T" else "number"), values
    if any(issubclass(t, str | bytes) for t in types):
        return "text", values
    if types in ({int}, {bool}):  # As labels, long integers would collide in floats.
        return "number", np.array(values.tolist())
    present = np.array([not is_missing(value) for value in values], dtype=bool)
    types = set(map(type, values[present]))
    if types and all(map(_is_date, types)):
        return "date", _filled(present, [_as_date(value) for value in values[present]], "NaT")
    if types and all(issubclass(t, datetime.timedelta | np.timedelta64) for t in types):
        return "duration", _filled(present, [_as_duration(v) for v in values[present]], "NaT")
    # NumPy counts its durations among the integers.
    if np.timedelta64 not in types and all(issubclass(t, numbers.Number | np.bool_) for t in types):
        return "number", _filled(present, values[present].astype(np.float64), np.nan)
    return "text", values


def _filled(present: Array, values: Any, blank: Any) -> Array:
    values = np.asarray(values)
    out = np.full(len(present), blank, dtype=values.dtype)
    out[present] = values
    return out


def _is_date(cls: type) -> bool:
    return issubclass(cls, datetime.date | np.datetime64) or cls.__name__ == "Period"


def _as_date(value: Any) -> np.datetime64:
    value = getattr(value, "start_time", value)  # of a pandas Period
    if getattr(value, "nanosecond", 0):  # Only where needed: nanoseconds reach back to 1678.
        return value.to_datetime64()
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value)


def _as_duration(value: Any) -> np.timedelta64:
    # pandas' Timedelta would lose its nanoseconds as a plain timedelta.
    return value.to_timedelta64() if getattr(value, "nanoseconds", 0) else np.timedelta64(value)


def as_floats(kind: Kind, values: Array) -> Array:
    """Return numbers as float64, durations as seconds and dates as seconds since 1970 UTC."""
    if kind == "number":
        return values.astype(np.float64, copy=False)
    if kind == "date":
        if np.datetime_data(values.dtype)[0] in ("Y", "M"):
            values = values.astype("datetime64[D]")
        values = values - np.datetime64(0, "s")
    elif np.datetime_data(values.dtype)[0] in ("Y", "M"):
        values = values.astype("timedelta64[s]")  # NumPy's mean Gregorian year and month
    # Whole seconds come apart from the rest, so that every resolution gives the same floats.
    second, whole = np.timedelta64(1, "s"), values.astype("timedelta64[s]")
    return whole / second + (values - whole) / second


def spells_number(value: Any) -> bool:
    """Tell whether text such as ``"1.5"``, ``"1,5"`` or ``"1 500"`` is a number in disguise."""
    if not isinstance(value, str | bytes):
        return isinstance(value, numbers.Real)
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    try:
        float("".join(text.split()).replace(",", "").replace(".", "").strip("%$€£"))
    except ValueError:
        return False
    return any(character.isdigit() for character in text)


def labels(values: Array) -> list[Any]:
    """Return a column's values as Python objects, with None for every missing one."""
    if values.dtype.kind in "mM":
        values = as_floats(*from_array(values))
    items = values.tolist()
    blanks = {value for value in set(items) if is_missing(value)}
    return [None if value in blanks else value for value in items] if blanks else items
