"""Long tables in, long tables out, and lags."""

import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skfda import FDataBasis, FDataGrid, FDataIrregular
from skfda.representation.basis import FourierBasis, TensorBasis

from skfda_nrrr import NestedReducedRankRegression
from skfda_nrrr.tables import from_long, lag, to_long

from .simulated import smooth_problem, thinned

COLUMNS = {"sample": "sample", "point": "point", "value": "value"}


def table(points=(0, 1, 0, 1), values=(1, 2, 3, 4), samples="aabb"):
    columns = {"sample": list(samples), "point": points, "value": values}
    return pd.DataFrame(
        {k: pd.Series(v).array for k, v in columns.items()}, [7, 8, 9, 10]
    )


@given(st.integers(0, 999), st.booleans())
def test_a_shuffled_table_gives_the_curves_back(seed, irregular):
    X = smooth_problem(12, seed, n_points=400)[0]
    X = thinned(X, np.random.default_rng(seed)) if irregular else X
    rows = to_long(X).sample(frac=1, random_state=seed)
    read = from_long(rows, **COLUMNS, variable="variable")

    assert type(read) is type(X)
    assert (read.sample_names, read.coordinate_names) == (
        tuple(range(12)),
        tuple("abc"),
    )
    pd.testing.assert_frame_equal(to_long(read), to_long(X))


@pytest.mark.parametrize(
    ("points", "options", "expected"),
    [
        (["10", " 9"], {}, [9, 10]),
        (pd.Categorical([10, 9]), {}, [9, 10]),
        (pd.to_datetime(["1970-01-11", "1970-01-10"]).as_unit("s"), {}, [9, 10]),
        (["2020-03-02", "2020-03-01T12:00"], {"origin": "2020-03-01"}, [0.5, 1]),
        ([datetime.date(1970, 1, 3), datetime.date(1970, 1, 2)], {}, [1, 2]),
        (pd.PeriodIndex(["1970-02", "1970-01"], freq="M"), {}, [0, 31]),
        (pd.to_timedelta([90, 30], "min"), {"unit": "h"}, [0.5, 1.5]),
        ([datetime.time(13, 30), datetime.time(6)], {"unit": "h"}, [6, 13.5]),
        (["13:30", "6:00"], {"unit": "h"}, [6, 13.5]),
        (  # The clocks went forward between these two.
            pd.to_datetime(["2020-03-29 03:00", "2020-03-29 01:00"]).tz_localize("CET"),
            {"unit": "h", "origin": pd.Timestamp("2020-03-29", tz="CET")},
            [1, 2],
        ),
    ],
)
def test_points_of_every_kind(points, options, expected):
    read = from_long(table(pd.Series(points).iloc[[0, 1, 0, 1]]), **COLUMNS, **options)
    assert_allclose(read.grid_points[0], expected)
    assert_array_equal(read.data_matrix[..., 0], [[2, 1], [4, 3]])


def test_each_sample_may_have_its_own_origin():
    times = pd.to_datetime(["2020-01-01 06:00", "2020-01-01 18:00"] * 2)
    rows = table(times + pd.to_timedelta([0, 0, 1, 1], "D"))
    rows["sample"] = rows["point"].dt.floor("D")
    read = from_long(rows.set_index("sample"), **COLUMNS, origin="sample", unit="h")
    assert_array_equal(read.grid_points[0], [6, 18])
    assert read.sample_names[1] == pd.Timestamp("2020-01-02")


def test_text_numbers_agreeing_repeats_and_several_columns():
    rows = table(
        [0, 0.1 * 3, 0.3, 0.3], ["1.5", " ", "3", "3.0"], ["10", "10", "9", "9"]
    )
    read = from_long(rows.assign(other=1), **COLUMNS | {"value": ["value", "other"]})
    assert (read.sample_names, read.coordinate_names) == (
        ("9", "10"),
        ("other", "value"),
    )
    assert_array_equal(read.data_matrix[..., 1], [[np.nan, 3], [1.5, np.nan]])
    pairs = from_long(
        table().assign(visit=[2, 2, 1, 1]), **COLUMNS | {"sample": ["visit", "sample"]}
    )
    assert pairs.sample_names == ((1, "b"), (2, "a"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (table(points=[0, 1, 1, 1]), r"Rows 9 and 10 repeat.*\[3.0, 4.0\]"),
        (table(samples=["a", None, "b", "b"]), "Row 8.*'sample'.*no label"),
        (table(samples=["a", "a", "", "b"]), "Row 9.*no label"),
        (table(points=[0, 1, np.nan, 1]), "Row 9.*no point"),
        (table(points=["0", "1", "0", "one"]), "Row 10 has 'one'"),
        (table(values=["1", "2,5", "3", "4"]), "Row 8 has '2,5'.*no number"),
        (table().rename(columns={"point": "t"}), "'point' is not one of the columns"),
    ],
)
def test_a_faulty_row_is_named(rows, message):
    with pytest.raises(ValueError, match=message):
        from_long(rows, **COLUMNS)


def test_surfaces_and_curves_in_a_basis_become_tables():
    basis = FourierBasis(n_basis=3)
    surface = FDataBasis(TensorBasis([basis, basis]), np.arange(9.0))
    rows = to_long(surface, ([0.1, 0.2], [0.3, 0.4, 0.5]))
    expected = surface(rows[["point_0", "point_1"]].to_numpy())
    assert_allclose(rows["value"], expected.ravel())
    assert_allclose(to_long(FDataBasis(basis, [2, 0, 0]))["value"], 2)


@pytest.mark.parametrize("form", ["grid", "basis", "irregular"])
@pytest.mark.slow
def test_lags_let_a_model_find_a_cycle(form):
    days = smooth_problem(90, n_points=400)[0].coordinates[:2]
    for k in range(7, 90):
        days.data_matrix[k] = days.data_matrix[k - 7] + days.data_matrix[k] / 9
    if form == "basis":
        days = days.coordinates[0].to_basis(FourierBasis(n_basis=5))
    if form == "irregular":
        days = thinned(days, np.random.default_rng(0), 20, 30)
    X, y = lag(days, [2, 7])
    assert (type(X), type(y), len(X)) == (type(days), type(days), 83)
    assert X.dim_codomain == 2 * y.dim_codomain
    if not isinstance(X, FDataIrregular):
        assert_allclose(X(0.5), np.dstack([days[5:88](0.5), days[:83](0.5)]))
    assert NestedReducedRankRegression(cv=3).fit(X, y).score(X, y) > 0.9


def test_a_skipped_day_is_never_paired_by_position():
    dates = pd.to_datetime("2020-01-01") + pd.to_timedelta([0, 1, 3, 4, 5], "D")
    days = FDataGrid(np.c_[dates.day, dates.day], sample_names=dates)
    X, y = lag(days, 1)
    assert X.equals(lag(days, 1, step="D")[0])
    assert_array_equal(y.data_matrix[:, 0, 0], [2, 5, 6])
    assert_array_equal(X.data_matrix, y.data_matrix - 1)
    assert X.sample_names == y.sample_names == tuple(dates[[1, 3, 4]])
    with pytest.raises(ValueError, match="shorter lags"):
        lag(days[2:], 3)
