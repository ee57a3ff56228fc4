import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurodiverse.tables import Encoding, as_frame


def encoded(training, other=None):
    encoding = Encoding.learn(as_frame(training))
    return encoding.encode(as_frame(training if other is None else other))


def single(values, **keywords):
    return pd.DataFrame({"a": pd.Series(values, **keywords)})


def standardised(values):
    return ((values - np.mean(values)) / np.std(values))[:, None]


NUMBERS = np.array([1.5, -2, 1200, 400, 0, 800])


@pytest.mark.parametrize(
    "table",
    [
        NUMBERS[:, None],
        NUMBERS[:, None].tolist(),
        NUMBERS[:, None].astype(object),
        1e9 + NUMBERS[:, None] / 1024,
        1e-200 * NUMBERS[:, None],
        single(NUMBERS, dtype="Float64"),
        single(pd.to_timedelta(NUMBERS, unit="s")),
        single(["1.5", "-2", "1,200", " 400", "0", "8E2"]),
        single(["$1.50", "-$2", "$1,200", "400 €", "0%", "£800"]),
        single(["1,5", "\u22122", "1.200", "400", "0", "800"]),
        single([1.5, "-2", 1200, "400", 0, 800.0]),
        pl.DataFrame({"a": NUMBERS}),
    ],
)
def test_numbers_however_they_come(table):
    np.testing.assert_allclose(encoded(table), standardised(NUMBERS), atol=1e-5)


DAYS = [dt.date(2020, 1, 2), dt.date(2020, 3, 15), dt.date(2020, 6, 1), dt.date(2020, 12, 30)]


@pytest.mark.parametrize(
    "table",
    [
        single(DAYS),
        single(pd.to_datetime(DAYS)),
        single(pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")),
        pl.DataFrame({"a": DAYS}),
        single(pd.to_datetime(DAYS).to_period("D")),
        np.array(DAYS, "datetime64[D]")[:, None],
        *(
            single([day.strftime(form) for day in DAYS])
            for form in (
                "%F",
                "%FT%TZ",
                "%d/%m/%Y",
                "%m/%d/%Y",
                "%d.%m.%y",
                "%d %b %Y",
                "%m/%d/%Y 05:00 PM",
                "%m/%d/%y 17:00",
                "%F %T UTC",
                "%B %d, %Y",
            )
        ),
    ],
)
def test_dates_however_they_come(table):
    expected = standardised(np.array([day.toordinal() for day in DAYS]))
    np.testing.assert_allclose(encoded(table), expected, atol=1e-5)


@pytest.mark.parametrize(
    "table",
    [
        single(["b", "a", "a", "b", None, "rare"]),
        single(["B", "a", " A ", "b", "", "rare"]),
        single([2, 1, 1, 2, None, 3], dtype="category"),
        single(["2", "1", "1", "2", "NA", "3+"]),
        pl.DataFrame({"a": ["b", "a", "a", "b", None, "rare"]}),
        pl.DataFrame({"a": pl.Series(["2", "1", "1", "2", None, "3"], dtype=pl.Categorical)}),
    ],
)
def test_categories_however_they_come(table):
    expected = [[0, 2, 0], [2, 0, 0], [2, 0, 0], [0, 2, 0], [0, 0, 1], [0, 0, 0]]
    np.testing.assert_array_equal(encoded(table), expected)


def test_a_new_category_or_a_new_gap_is_none_of_the_known():
    np.testing.assert_array_equal(
        encoded(single([*"aabb"]), single(["c", None, "B"])), [[0, 0], [0, 0], [0, 2]]
    )


@pytest.mark.parametrize(
    "table",
    [
        single([1, None, 0, 0, 1, 1]),
        single(["1", "?", "0", "0", "1", "1"]),
        single([True, None, False, False, True, True], dtype="boolean"),
        single([True, None, False, False, True, True]),
        single(["TRUE", "", "False", "false", "true", "true"]),
        pl.DataFrame({"a": [1, None, 0, 0, 1, 1]}),
    ],
)
def test_a_gap_gets_the_median_and_a_flag(table):
    inputs = encoded(table)
    assert inputs[1, 0] == inputs[0, 0] > 0 > inputs[2, 0]
    assert inputs[:, 1].tolist() == [0, 1, 0, 0, 0, 0]


def test_ids_constants_and_empty_columns_give_no_input():
    table = pd.DataFrame(
        {"id": [f"row {i}" for i in range(5000)], "one": 1, "same": "x", "none": None}
    )
    assert encoded(table.assign(x=np.arange(5000))).shape == (5000, 1)
    np.testing.assert_array_equal(encoded(table), np.zeros((5000, 1)))
    assert not encoded(single([f"bird {i % 100}" for i in range(300)])).any()
    assert encoded(single([f"town {i % 500}" for i in range(5000)])).shape == (5000, 256)


@pytest.mark.parametrize("far", [[1e12], [-999] * 100, [-999, 999999, 1e9]])
def test_sentinels_and_wild_slips_are_gaps(rng, far):
    bulk = rng.normal(size=200)
    with_gaps = encoded(np.append(bulk, [np.nan] * len(far))[:, None])
    np.testing.assert_array_equal(encoded(np.append(bulk, far)[:, None]), with_gaps)


def test_a_heavy_tail_does_not_flatten_the_bulk(rng):
    values = np.exp(2.5 * np.sort(rng.normal(size=1000)))
    inputs = encoded(values[:, None])[:, 0]
    assert inputs[750] - inputs[250] > 0.5
    assert (np.diff(inputs[500:990]) > 0).all()


def test_codes_that_differ_in_case_and_declared_categories_stay_apart():
    np.testing.assert_array_equal(encoded(single(["AA", "Aa", "aa"] * 5))[:3], 2 * np.eye(3))
    assert encoded(single(["NA", "EU"] * 2, dtype="category")).shape == (4, 2)


@given(
    st.lists(st.floats(-1e150, 1e150) | st.just(np.nan), min_size=2),
    st.floats(allow_infinity=False),
)
def test_any_finite_numbers_give_bounded_inputs(training, wild):
    assert np.abs(encoded(single(training), single([*training, wild]))).max() < 2000


@pytest.mark.parametrize(
    ("training", "other", "message"),
    [
        ([1, np.inf], None, "'a' holds infinity"),
        ([1, 2], [np.inf], "'a' holds infinity"),
        ([1, 2], ["two"], "'a' holds numbers, but also 'two'"),
        ([*map(str, range(9)), "ten"], None, "'a' holds numbers, but also 'ten'"),
        (["1,234", "5"], None, "column 'a', '1,234' could be a decimal or thousands"),
        (["01/02/2020", "03/04/2020"], None, "day first or month first"),
        (DAYS, ["soon"], "holds dates, but also 'soon'"),
        ([1j, 2], None, "Complex"),
    ],
)
def test_bad_and_ambiguous_columns_name_the_cause(training, other, message):
    with pytest.raises(ValueError, match=message):
        encoded(single(training), other and single(other))


def test_gaps_that_differ_in_case_are_not_codes():
    gaps = ["NA", "na"] * 5
    expected = encoded(single([*NUMBERS, *[np.nan] * 10]))
    np.testing.assert_array_equal(encoded(single([*map(str, NUMBERS), *gaps])), expected)
    np.testing.assert_array_equal(
        encoded(single(["Yes", "yes", "no", "no", *gaps])),
        encoded(single(["yes", "yes", "no", "no", *[None] * 10])),
    )
    with pytest.raises(ValueError, match="holds numbers, but also 'x'"):
        encoded(single([*map(str, range(99)), *["X", "x"] * 5]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_numbers_of_mixed_types(frame):
    columns = {"a": NUMBERS.astype("f4"), "b": NUMBERS > 1, "c": np.arange(6, dtype="u8")}
    expected = np.hstack([standardised(values.astype(float)) for values in columns.values()])
    np.testing.assert_allclose(encoded(frame(columns)), expected, atol=1e-5)


def test_a_lazy_frame_must_be_collected():
    with pytest.raises(TypeError, match=r"LazyFrame.*X\.collect\(\)"):
        as_frame(pl.LazyFrame({"a": NUMBERS}))
