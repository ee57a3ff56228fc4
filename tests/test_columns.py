import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from neurodiverse.tables import Encoding, as_frame
from neurodiverse.tables.dates import calendar_fields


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
        single([dt.timedelta(hours=x) for x in NUMBERS], dtype=object),
        pl.DataFrame({"a": pl.Series((2 * NUMBERS).astype(int)).cast(pl.Int128)}),
        single(["1.5", "-2", "1,200", " 400", "0", "8E2"]),
        single(["$1.50", "-$2", "$1,200", "400", "0", "800 $"]),
        single(["EUR 1.50", "(2)", "EUR 1,200", "400 EUR", "0", "800"]),
        single(["1.5%", "-2 %", "1,200%", "400%", "0", "800%"]),
        single(["1.5 kg", "-2kg", "1,200 KG", "400 kgs", "0", "800 kg"]),
        single(["1,5 m²", "-2 m²", "1 200 m²", "400 m²", "0 m²", "800 m²"]),
        single(["1.5 km/h", "-2 km/h", "1200 km/h", "400 km/h", "0 km/h", "8e2 km/h"]),
        pa.table({"a": NUMBERS}),
        single(NUMBERS, dtype="double[pyarrow]"),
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


DICTIONARY = pa.array(["20", "10", "10", "20", None, "30"]).dictionary_encode()


@pytest.mark.parametrize(
    "table",
    [
        single(["b", "a", "a", "b", None, "rare"]),
        single(["B", "a", " A ", "b", "", "rare"]),
        single([2, 1, 1, 2, None, 3], dtype="category"),
        single(["2", "1", "1", "2", "NA", "3+"]),
        pl.DataFrame({"a": ["b", "a", "a", "b", None, "rare"]}),
        pl.DataFrame({"a": pl.Series(["2", "1", "1", "2", None, "3"], dtype=pl.Categorical)}),
        pa.table({"a": DICTIONARY}),
        single(DICTIONARY, dtype=pd.ArrowDtype(DICTIONARY.type)),
        pa.table({"a": pa.array([20, 10, 10, 20, None, 30]).dictionary_encode()}),
        single(["10001", "02134", "02134", "10001", None, "94110"]),
        single(["4WD", "2WD", "2WD", "4WD", None, "6WD"]),
        single(["12B", "12A", "12A", "12B", None, "1C"]),
        single(["NA", "EU", "EU", "NA", None, "SA"]),
        single(["NA", "Europe", "Europe", "NA", "", "Asia"]),
        single(["Na", "K", "K", "Na", "n/a", "Cl"]),
        single(["-", "+", "+", "-", "?", "0"]),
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
def test_far_values_neither_flatten_the_bulk_nor_get_lost(rng, far):
    bulk = rng.normal(size=200)
    with_gaps = encoded(np.append(bulk, [np.nan] * len(far))[:, None])
    inputs = encoded((values := np.append(bulk, far))[:, None])
    np.testing.assert_array_equal(inputs[:, :2], with_gaps)
    np.testing.assert_allclose(inputs[:, 2:], standardised(values), atol=1e-5)


def test_a_sentinel_does_not_flatten_a_short_scale():
    inputs = encoded(single([1, 2, 3, 4, 5, -999, -999, -999] * 10))
    np.testing.assert_allclose(inputs[:5, :1], standardised(np.arange(5)), atol=1e-5)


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
        (["$100", "€100", "$5"], None, r"column 'a', '\$100' and '€100' differ in unit"),
        (["5%", "0.05"], None, "column 'a', '0.05' and '5%' differ in unit"),
        (["5%", 0.05], None, "column 'a', '0.05' and '5%' differ in unit"),
        (["1.5 kg", "500 g"], None, "column 'a', '500 g' and '1.5 kg' differ in unit"),
        (["2kg", "500g"], None, "column 'a', '500g' and '2kg' differ in unit"),
        (["5 mW", "2 MW"], None, "column 'a', '2 MW' and '5 mW' differ in unit"),
        (["2020-01-01T0800Z", "2020-01-02T0800Z"], DAYS, "'a' holds times without a time zone"),
        (["1.2k", "900"], None, "column 'a', '900' and '1.2k' differ in unit"),
        (["$1", "$2"], ["€1"], r"'a' holds numbers in '€', but held numbers in '\$'"),
        (["$1", "$2"], ["$1", "€1"], "'a' holds .* differ in unit"),
        (["1 kg", "2 kg"], ["1 lb"], "'a' holds numbers in 'lb', but held numbers in 'kg'"),
        (["5%", "7%"], [0.05], "'a' holds plain numbers, but held numbers in '%'"),
        ([0.05, 0.07], ["5%"], "'a' holds numbers in '%', but held plain numbers"),
        ([60, 120], [pd.Timedelta(minutes=1)], "'a' holds durations, but held plain numbers"),
        (pd.to_timedelta([1, 2], "min"), [60], "'a' holds plain numbers, but held durations"),
        ([1, 2], list(pd.to_datetime(DAYS)), "'a' holds numbers, but also '2020-01-02"),
        (["8:00", "9:00"], [8.5], "'a' holds times, but also '8.5'"),
        (["45:10", "1:02:03"], None, "column 'a', '45:10' could be hours or minutes"),
        (["2020-01-01 08:00Z", "2020-01-02 08:00"], None, "column 'a', .* has a time zone, but"),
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


def read(training, other=None):
    encoding = Encoding.learn(as_frame(training))
    return encoding.to_numbers(as_frame(training if other is None else other))[:, 0]


def test_money_needs_no_sign_and_a_postcode_no_leading_zero():
    assert read(single(["$1", "$2"]), single([3.5])).tolist() == [3.5]
    assert read(single([1, 2]), single(["$3"])).tolist() == [3]
    assert read(single(["02134", "10001"] * 2), single([10001, 2134, 5])).tolist() == [1, 0, -1]


@pytest.mark.parametrize(
    "words",
    [
        ["500 g", "1 kg", "2 kg"],
        ["< 1 year", "10+ years", *(f"{i} years" for i in range(2, 10))],
        ["studio", *(f"{i} bed" for i in range(1, 9))],
        ["closed", *(f"{i}:00" for i in range(8, 20))],
        [f"{size} {kind}" for size in (1.4, 1.6, 1.8) for kind in ("CDI", "GTI")],
        [f"{i}A" for i in range(100, 120)],
    ],
)
def test_words_that_only_resemble_measures_are_categories(words):
    assert sorted(set(read(single(words * 10)))) == list(range(len(words)))


@pytest.mark.parametrize("values", [[True, False], [1.0, 2.5], pd.to_datetime(DAYS[:2]).tolist()])
def test_declared_categories_of_any_type_survive_arrow(values):
    table = single([*values, *values, None], dtype="category")
    assert set(read(table)[:4]) == {0, 1}
    np.testing.assert_array_equal(read(table, pa.Table.from_pandas(table)), read(table))


def test_the_category_na_is_known_after_a_file_made_it_a_gap():
    assert read(single(["NA", "Europe"] * 2), single([None, "NA"])).tolist() == [1, 1]


@pytest.mark.parametrize("words", [["MALE", "FEMALE"], ["YES", "NO"], ["red", "blue"]])
def test_na_beside_ordinary_words_is_a_gap(words):
    assert np.isnan(read(single([*words, "NA"] * 2))).tolist() == [False, False, True] * 2


CLOCK = [dt.time(0, 15), dt.time(9), dt.time(12, 30), dt.time(17, 45)]


@pytest.mark.parametrize(
    "table",
    [
        single(CLOCK),
        pl.DataFrame({"a": CLOCK}),
        pa.table({"a": CLOCK}),
        single(["0:15", "9:00", "12:30", "17:45"]),
        single(["00:15:00", "09:00:00", "12:30:00", "17:45:00"]),
        single(["12:15 AM", "9 am", "12:30pm", "5:45 p.m."]),
    ],
)
def test_times_of_day_however_they_come(table):
    np.testing.assert_allclose(24 * read(table), [0.25, 9, 12.5, 17.75])


SUMMER = pd.DatetimeIndex(["2021-06-01 08:00", "2021-07-01 20:00"], tz="Europe/Berlin")
LOCAL = SUMMER.tz_localize(None)


def spellings(moments):
    yield single(moments)
    yield single(list(moments.to_pydatetime()), dtype=object)
    yield single([moment.isoformat() for moment in moments])
    yield pl.from_pandas(single(moments))
    yield (table := pa.Table.from_pandas(single(moments)))
    yield table.to_pandas(types_mapper=pd.ArrowDtype)


@pytest.mark.parametrize("training", list(spellings(SUMMER)))
def test_zoned_times_are_read_on_the_clocks_of_training(training):
    for other in (*spellings(SUMMER), *spellings(SUMMER.tz_convert("Asia/Tokyo"))):
        np.testing.assert_allclose(read(training, other), [18779 + 8 / 24, 18809 + 20 / 24], 1e-12)
    for other in spellings(LOCAL):
        with pytest.raises(ValueError, match="'a' holds times without a time zone"):
            read(training, other)
        with pytest.raises(ValueError, match="'a' holds times with a time zone"):
            read(other, training)


def test_the_clocks_change_with_the_zone():
    winter = single(pd.DatetimeIndex(["2021-01-01 07:00"], tz="UTC"))
    assert read(single(SUMMER), winter) % 1 == pytest.approx(8 / 24)


@given(st.datetimes())
@example(dt.datetime(2000, 2, 29))
@example(dt.datetime(1900, 3, 1))
@example(dt.datetime(1969, 12, 31, 23, 59))
def test_calendar_fields_against_the_standard_library(moment):
    moment = moment.replace(second=0, microsecond=0)
    fields = calendar_fields(np.array((moment - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1)))
    expected = [moment.hour + moment.minute / 60, moment.weekday(), moment.day, moment.month]
    np.testing.assert_allclose(list(fields.values()), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("step", "n", "fields"),
    [
        ("min", 300, ()),
        ("h", 100, ("hour",)),
        ("D", 30, ("weekday",)),
        ("W", 70, ("day", "month")),
        ("ME", 30, ("month",)),
        ("YS", 30, ()),
        ("7h", 1600, ("hour", "weekday", "day", "month")),
    ],
)
def test_only_cycles_that_repeat_and_vary_give_inputs(step, n, fields):
    table = single(pd.date_range("2020-01-01", periods=n, freq=step))
    assert Encoding.learn(as_frame(table)).columns[0].calendar == fields
