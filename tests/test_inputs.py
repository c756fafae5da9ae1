"""Arrays, lists, frames and dates become the right numbers, or a clear refusal."""

import datetime as dt
import tracemalloc
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from basisfit._inputs.parameters import import_extra
from basisfit.basis import PeriodicBasis, PolynomialBasis, RadialBasis, SigmoidBasis

X = np.array([[1.0, 20], [0, 30], [1, 50]])
COLUMNS = {"a": [1, 0, 1], "b": [20.0, 30.0, 50.0]}
SECONDS = np.array([1_700_000_000, 1_700_003_600, 1_700_090_000])
DATES, SPANS = SECONDS.astype("datetime64[s]"), SECONDS.astype("timedelta64[s]")
TOKYO = ZoneInfo("Asia/Tokyo")
UTC_DATES = pd.DatetimeIndex(DATES, tz="UTC")


def read(data, columns=None):
    return PolynomialBasis(1, columns=columns).fit_transform(data)


def pandas(values, dtype=None):
    return pd.DataFrame({"b": pd.Series(values, dtype=dtype)})


def polars(values, dtype=None):
    return pl.DataFrame({"b": pl.Series(values, dtype=dtype)})


def nested(values):
    return [[value] for value in values]


def each(cases):
    return pytest.mark.parametrize("data", cases.values(), ids=cases)


@each(
    {
        "list": X.tolist(),
        "tuples": tuple(map(tuple, X)),
        "integers": X.astype(np.uint8),
        "half": X.astype(np.float16),
        "big-endian": X.astype(">f8"),
        "objects": X.astype(object),
        "fortran": np.asfortranarray(X),
        "strided": np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        "masked": np.ma.masked_array(X),
        "exact numbers": [[True, Decimal(20)], [np.False_, Fraction(30)], [1, np.float32(50)]],
        "pandas": pd.DataFrame(COLUMNS, index=[7, 5, 6]),
        "pandas, unnamed": pd.DataFrame(X, columns=[1, 0]),
        "pandas, unnamed objects": pd.DataFrame(X, columns=[1, 0], dtype=object),
        "pandas, flags": pd.DataFrame(COLUMNS).astype({"a": bool}),
        "pandas, nullable": pd.DataFrame(COLUMNS).astype({"a": "boolean", "b": "Int64"}),
        "pandas, arrow": pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        "pandas, sparse": pd.DataFrame(COLUMNS).astype(pd.SparseDtype(float, 0)),
        "polars": pl.DataFrame(COLUMNS),
        "polars, flags": pl.DataFrame(COLUMNS).cast({"a": pl.Boolean, "b": pl.Decimal(9, 2)}),
        "polars, wide integers": pl.DataFrame(COLUMNS).cast({"a": pl.Int128, "b": pl.UInt64}),
        "arrow": pa.table(COLUMNS),
    }
)
def test_every_container_gives_the_same_numbers(data):
    assert_array_equal(read(data), X, strict=True)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_float32_frame_gives_float32(frame):
    assert_array_equal(read(frame(X.astype(np.float32))), X.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    "basis", [PolynomialBasis(1), RadialBasis(), RadialBasis(columns=1), SigmoidBasis()]
)
def test_a_read_only_memory_map_is_neither_written_nor_returned(basis, tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    Phi = basis.fit_transform(mapped)
    assert_array_equal(Phi, basis.fit_transform(X))
    assert not np.shares_memory(Phi, mapped)


@pytest.mark.parametrize(
    ("columns", "positions"),
    [
        ("b", [1]),
        (-1, [1]),
        (["b", 0], [1, 0]),
        ([0, 0], [0, 0]),
        (slice(1, None), [1]),
        ([False, True], [1]),
        (np.array(["b", "a"]), [1, 0]),
        (pd.Index(["a"]), [0]),
    ],
)
def test_columns_by_name_position_or_mask(columns, positions):
    assert_array_equal(read(pd.DataFrame(COLUMNS), columns), X[:, positions])


@pytest.mark.parametrize("weights", [None, np.arange(2000) % 2], ids=["all rows", "some rows"])
def test_unused_columns_are_not_copied(weights):
    wide = np.zeros((2000, 2000), dtype=np.int8)
    tracemalloc.start()
    try:
        PolynomialBasis(1, columns=[9, 0]).fit(wide, sample_weight=weights).transform(wide)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < wide.nbytes / 4


@pytest.mark.parametrize("columns", ["c", 2, 0.5, [True], slice("a", "b")], ids=str)
def test_an_unknown_column_is_refused_with_the_valid_ones(columns):
    with pytest.raises(ValueError, match=r"positions 0 to 1 and the names \['a', 'b'\]"):
        read(pd.DataFrame(COLUMNS), columns)


@each(
    {
        **{unit: DATES.astype(f"M8[{unit}]")[:, None] for unit in ("s", "ms", "ns")},
        "masked": np.ma.masked_array(DATES.astype("M8[ns]")[:, None]),
        "datetimes": nested(DATES.tolist()),
        "aware datetimes": nested(dt.datetime.fromtimestamp(s, TOKYO) for s in SECONDS.tolist()),
        "numpy scalars": nested(DATES),
        "timestamps": nested(UTC_DATES.tz_convert(TOKYO)),
        "pandas": pandas(DATES),
        "pandas, aware": pandas(UTC_DATES.tz_convert("America/New_York").as_unit("ns")),
        "pandas, arrow": pandas(UTC_DATES, pd.ArrowDtype(pa.timestamp("ms", "Asia/Tokyo"))),
        "polars": polars(DATES.tolist()),
        "polars, aware": polars(UTC_DATES.tz_convert(TOKYO)),
        "durations": SPANS.astype("m8[ns]")[:, None],
        "timedeltas": nested(SPANS.tolist()),
        "pandas durations": pandas(SPANS),
        "pandas, arrow durations": pandas(SPANS, pd.ArrowDtype(pa.duration("us"))),
        "polars durations": polars(SPANS.tolist()),
    }
)
def test_times_are_read_as_seconds(data):
    assert_array_equal(read(data)[:, 0], SECONDS)


@each(
    {
        "months": np.array([["1970-02"]], dtype="M8[M]"),
        "dates": [[dt.date(1970, 2, 1)]],
        "pandas, arrow": pandas([dt.date(1970, 2, 1)], "date32[pyarrow]"),
        "pandas, periods": pandas(pd.period_range("1970-02", periods=1, freq="M")),
        "polars": polars([dt.date(1970, 2, 1)]),
    }
)
def test_calendar_dates_are_read_as_their_start(data):
    assert read(data).item() == 31 * 86400


def test_every_resolution_gives_the_same_floats():
    times = np.array([[1_700_000_000_123], [-1]], dtype="M8[ms]")
    assert_array_equal(read(times), read(times.astype("M8[ns]")))
    assert_array_equal(read([[pd.Timestamp(5), pd.Timedelta(7)]]), [[5e-9, 7e-9]])


def test_an_early_date_beside_a_nanosecond_timestamp_does_not_overflow():
    dates = [[dt.date(1500, 1, 1)], [pd.Timestamp(0).as_unit("ns")]]
    assert_array_equal(
        read(dates), [[(dt.date(1500, 1, 1) - dt.date(1970, 1, 1)).days * 86400], [0]]
    )


def test_a_list_may_mix_durations_and_numbers():
    assert_array_equal(read([[np.timedelta64(1, "h"), 2]]), [[3600, 2]])


@pytest.mark.parametrize(
    "hour", [dt.timedelta(hours=1), np.timedelta64(60, "m"), pd.Timedelta("1h").as_unit("ns")]
)
@pytest.mark.parametrize(
    "centers",
    [
        DATES,
        DATES.tolist(),
        list(DATES.astype("M8[ns]")[:, None]),
        UTC_DATES.tz_convert(TOKYO),
        polars(DATES.tolist())["b"],
        SECONDS,
    ],
)
def test_dates_as_centers_and_durations_as_scales(centers, hour):
    t = (SECONDS[:, None] - SECONDS) / 3600
    radial = RadialBasis(centers=centers, scale=hour).fit(pandas(DATES))
    assert_allclose(radial.transform(pandas(UTC_DATES.tz_convert(TOKYO))), np.exp(-(t**2) / 2))
    sigmoid = SigmoidBasis(centers=centers, scale=hour)
    assert_allclose(sigmoid.fit_transform(DATES[:, None]), 1 / (1 + np.exp(-t)))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_centers_in_a_frame_are_matched_by_name(frame):
    data = frame({"t": DATES.astype("M8[us]"), "unused": list("abc"), "x": X[:, 1]})
    basis = RadialBasis(centers=data, columns=["x", "t"]).fit(data)
    assert_array_equal(basis.centers_, np.column_stack([X[:, 1], SECONDS]))


@pytest.mark.parametrize("day", [dt.timedelta(days=1), np.timedelta64(1, "D")])
def test_lengths_may_mix_durations_and_numbers(day):
    frame, numbers = pd.DataFrame({"t": DATES, "x": X[:, 1]}), np.column_stack([SECONDS, X[:, 1]])
    for make in (PeriodicBasis, lambda lengths: RadialBasis(scale=lengths)):
        expected = make([86400, 7]).fit_transform(numbers)
        assert_allclose(make([day, 7]).fit_transform(frame), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("basis", "data", "message"),
    [
        (PeriodicBasis(365), DATES[:, None], "period is a number.*give a duration"),
        (RadialBasis(scale=2), SPANS[:, None], "scale is a number.*give a duration"),
        (RadialBasis(scale=SPANS[0]), X, "scale is a duration.*give a number"),
        (RadialBasis(scale=DATES[0]), DATES[:, None], "scale is a date.*give a duration"),
        (RadialBasis(centers=DATES), X[:, :1], "centers holds dates.*numbers"),
        (RadialBasis(centers=SPANS), DATES[:, None], "centers holds durations.*dates"),
        (SigmoidBasis(centers=DATES), X, "centers holds dates.*numbers"),
    ],
)
def test_a_parameter_of_the_wrong_kind_is_refused(basis, data, message):
    with pytest.raises(TypeError, match=message):
        basis.fit(data)


def test_a_column_that_changes_kind_is_refused():
    with pytest.raises(TypeError, match=r"column 'b' of X holds .*'number', but held 'date'"):
        RadialBasis().fit(pandas(DATES)).transform(pandas(SECONDS))


@each(
    {
        "nan": np.array([[1], [np.nan]]),
        "infinity": [[1], [-np.inf]],
        "none": [[1], [None]],
        "decimal": [[1], [Decimal("NaN")]],
        "masked": np.ma.masked_equal([[1], [2]], 2),
        "masked rows": list(np.ma.masked_equal([[1], [2]], 2)),
        "masked dates": np.ma.masked_array(DATES.astype("M8[ns]")[:, None], [0, 1, 0]),
        "nat": np.array([["2020"], ["NaT"]], dtype="M8[D]"),
        "pandas nat": [[dt.datetime(2020, 1, 1)], [pd.NaT]],
        **{
            dtype: pandas([True if "bool" in dtype else 1, pd.NA], dtype)
            for dtype in ("Int64", "Float32", "boolean", "object", "int8[pyarrow]", "bool[pyarrow]")
        },
        "aware": pandas([UTC_DATES[0], pd.NaT]),
        "polars integers": polars([1, None]),
        "polars flags": polars([True, None]),
        "polars dates": polars([dt.date(2020, 1, 1), None]),
        "polars decimals": polars([Decimal(1), None]),
    }
)
def test_gaps_are_refused_with_their_column_and_row(data):
    with pytest.raises(ValueError, match=r"column (0|'b') of X contains .*in row 1.*imputer"):
        read(data)


@each(
    {
        "list": [[1], ["1,5"]],
        "strings": np.array([["1.5"]]),
        "bytes": np.array([[b"1"]]),
        "pandas": pandas(["1,5", None]),
        "category": pandas([1, 2], "category"),
        "polars": polars(["a"]),
        "enum": polars(["a"], pl.Enum(["a"])),
    }
)
def test_text_is_refused_with_its_column(data):
    with pytest.raises(ValueError, match=r"column (0|'b') of X holds .*encoder"):
        read(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X[:, 0], r"has shape \(3,\)"),
        (pd.Series([1, 2]), r"has shape \(2,\)"),
        (pl.Series([1, 2]), r"has shape \(2,\)"),
        (X[None], r"has shape \(1, 3, 2\)"),
        (X[:0], r"shape=\(0, 2\)"),
        (pd.DataFrame(), r"shape=\(0, 0\)"),
        (pl.DataFrame(), r"shape=\(0, 0\)"),
        (pl.LazyFrame(COLUMNS), r"collect\(\)"),
        ([[1], [1, 2]], "must have one length"),
        (scipy.sparse.csr_array(X), r"sparse matrix of shape \(3, 2\)"),
        ([[np.timedelta64(1, "D")], [2]], "column 0 of X holds a timedelta64"),
        (X * 1j, "Complex data"),
        (np.array([[np.complex128(1j)]], dtype=object), "Complex data"),
        (pd.DataFrame(X, columns=["a", "a"]), "unique column names"),
        (pd.DataFrame(X, columns=["a", 1]), "string names"),
        (polars([[1, 2], [3, 4]]), "column 'b' of X holds a"),
    ],
)
def test_malformed_input_is_refused(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(data)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, -2, 1], "negative; got -2"), ([0, 0, 0], "all zero"), ([1, 1], r"got shape \(2,\)")],
)
def test_a_refused_fit_leaves_the_basis_as_it_was(weights, message):
    basis = RadialBasis()
    before = basis.fit_transform(X)
    with pytest.raises(ValueError, match=message):
        basis.fit(pandas([1, 2, 3]), sample_weight=weights)
    assert_array_equal(basis.transform(X), before)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_in_another_order_are_refused(frame):
    with pytest.raises(ValueError, match="same order"):
        RadialBasis().fit(frame(COLUMNS)).transform(frame(dict(reversed(COLUMNS.items()))))


def test_a_missing_extra_names_its_install_command():
    with pytest.raises(ImportError, match=r"pip install 'basisfit\[plot\]'"):
        import_extra("basisfit.no_such_module", "plot")
