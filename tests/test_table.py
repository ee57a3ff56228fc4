import numpy as np
import pandas as pd
import pytest

from neurodiverse.study.table import read_table

CLEAN = "length,mass,kind\n5.1,1200,b\n-0.25,30,a\n7,4,b\n"
LONG = CLEAN + "".join(f"{i}.5,{i},a\n" for i in range(5, 10))


def read(tmp_path, content, target="kind"):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, target)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("-", "\u2212").replace("1200", "1.2E+3"),
        CLEAN.upper(),
        CLEAN.replace("4,b", "4, B "),
        "sep=,\n" + CLEAN,
        '"Weights"  in\n"two\nlines"\n' + CLEAN.replace("mass", '"mass\n(g)"'),
        CLEAN.replace("30,a", "30,a,,"),
        "Weights by kind,,\nkind,2024\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("7,", "length,mass,kind\n7,"),
        ",length,mass,kind\n0,5.1,1200,b\n1,-0.25,30,a\n2,7,4,b\n",
        "kind,length,mass\nb,5.1,1200\na,-.25,30\nb,7.,4",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    table = read(tmp_path, content)
    np.testing.assert_array_equal(table.features, [[5.1, 1200], [-0.25, 30], [7, 4]])
    np.testing.assert_array_equal(table.classes, [1, 0, 1])


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"]
)
@pytest.mark.parametrize("label", ["é", "Größe", "€5 – “œuf”", "señor", "µg ±½"])  # noqa: RUF001
def test_encodings_that_spreadsheets_save(tmp_path, encoding, label):
    table = read(tmp_path, f"x\tkind\r\n1.5\ta\r\n0.5\t{label}".encode(encoding))
    assert table.labels[table.classes[1]] == label


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(tmp_path, encoding):
    content = "x,kind\n" + f"1.5,{'a' * 1000}\n" * 300 + "0.5,café\n"
    assert read(tmp_path, content.encode(encoding)).labels[1] == "café"


@pytest.mark.parametrize("labels", [["p\nq", "p,\nq"], ["\1\2", "\x1b[1mé"]])
def test_cells_are_kept_as_written(tmp_path, labels):
    assert read(tmp_path, 'x,kind\n1.5,"{}"\n0.5,"{}",\n'.format(*labels)).labels == labels


def test_a_class_named_like_the_target_is_no_header(tmp_path):
    table = read(tmp_path, ",x,spam\n7,0.5,ham\n2,1.5,spam\n4,1,ham\n", "spam")
    assert table.features.to_numpy().tolist() == [[0.5], [1.5], [1]]


def test_text_dates_and_gaps_are_features_but_ids_are_not(tmp_path):
    rows = ["3,a1,Red,13/01/1970,?,a", "4,a2,red,02/01/1970,2,a", "9,a3,blue,,1,b"]
    table = read(tmp_path, "\n".join(["number,code,colour,day,x,kind", *rows]))
    assert table.left_out == ["number", "code"]
    assert table.features.iloc[:, 0].tolist() == ["red", "red", "blue"]
    assert table.features["day"].tolist() == list(pd.to_datetime(["1970-01-13", "1970-01-02", ""]))
    np.testing.assert_array_equal(table.features["x"], [np.nan, 2, 1])


def test_the_decimal_mark_leaves_text_and_dates_alone(tmp_path):
    rows = ["1,5;13.01.1970;a, b.;a", "0,5;02.01.1970;a, b.;a", "2;03.01.1970;c;b"]
    first = read(tmp_path, "\n".join(["x;day;note;kind", *rows])).features.iloc[0]
    assert first.tolist() == [1.5, pd.Timestamp("1970-01-13"), "a, b."]


def test_a_table_without_numbers(tmp_path):
    table = read(tmp_path, "colour;kind\nred;Y\nred;n\nblue;y\n")
    assert (table.classes.tolist(), table.labels) == ([1, 0, 1], ["n", "Y"])


def test_numeric_classes_sort_as_numbers(tmp_path):
    table = read(tmp_path, "x,kind\n5,10\n3,9\n4,10.0\n")
    assert (table.classes.tolist(), table.labels) == ([1, 0, 1], ["9", "10"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("length,kind\n", "no rows"),
        ("length,mass\n1,2\n", "no column 'kind' among length, mass"),
        (",length,mass\n0,1,2\n", "no column 'kind' among length, mass"),
        ("kind\na\nb\n", "no column of features"),
        ("kind,x,kind\na,1,b\n", "2 columns are called 'kind'"),
        (CLEAN + '1,1,"a\n2,2,b\n', "quote on line 5"),
        (LONG.replace(",30,", ",heavy,"), "line 3: .*'mass'.*'heavy'"),
        (LONG.replace(",30,", ",Mass,").replace("1200", "mass"), "csv: line 2: .*'mass'"),
        (LONG.replace("7.5", "12O"), "line 2 and line 7: .*'length'.*(?i:'12O')"),
        ("Title\n" + LONG.replace("0,b", '0,"b\n"').replace("7.5", "#DIV/0!"), "line 9: "),
        (CLEAN.replace("30", "-inf"), "line 3: .*'mass' holds inf"),
        (CLEAN.replace("30,a", "30,"), "line 3, column 'kind' has no value"),
        (CLEAN.replace("30,a", '30,"a" '), "line 3: .* quote on line 3"),
        (CLEAN.replace("0,b", '0,"b\n"') + '1,"1" ,a\n2,2,b', "line 6: .* quote on line 6"),
        (CLEAN.replace("30,a", "30,a,,") + "1,1,a,,5", "line 5 has more cells"),
        (CLEAN.replace("30", "30,5"), "3 fields in line 3, saw 4"),
        ("Title\n\nx,kind\n1\n2\n", "line 4, column 'kind' has no value"),
        (CLEAN + '1,1,"a\n2,2,"b\n', "quote on line 5"),
        (CLEAN.replace("30", '"3,5"'), "line 2 and line 3: .* differ in decimal mark"),
        ('x,kind\n"1,234",a\n5,b\n', "'1,234' could be a decimal or thousands"),
        ("x;kind\n1.234;a\n5;b\n", "could be a decimal or thousands"),
        (b"PK\3\4\x14\0\6\0\x08\0" + bytes(range(256)), "not text; save it as CSV"),
    ],
)
def test_bad_and_ambiguous_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_codes_units_and_times_are_read_as_the_estimators_read_them(tmp_path):
    rows = ["02134;NA;1,5 kg;+", "10001;EU;1.200 kg;-"] * 2
    table = read(tmp_path, "\n".join(["postcode;region;mass;kind", *rows]))
    assert table.features[:2].to_numpy().tolist() == [["02134", "na", 1.5], ["10001", "eu", 1200]]
    assert table.labels == ["+", "-"]


@pytest.mark.parametrize("cells", [("$100", "€100"), ("5%", "0.05")])
def test_mixed_units_are_refused(tmp_path, cells):
    with pytest.raises(ValueError, match=r"column 'x', .* differ in unit"):
        read(tmp_path, "x,kind\n{},a\n{},b\n".format(*cells))
