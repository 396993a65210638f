"""pandas, Polars and Arrow tables, in and out."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import ferrodml

NOON = datetime.datetime(2020, 1, 2, 12)
TIMES = ["00:00:01", "00:00:00.010", "00:00:00.000001", "00:00:00.000000010"]


def type_and_cells(column):
    """What the engine makes of a column."""
    results = ferrodml.run("kind = as.scalar(typeof(F))", {"F": column}, ["kind", "F"], tables="arrow")
    return results["kind"], results["F"].column(0).to_pylist()


def test_a_data_frame_comes_back_as_it_went(echo):
    table = pd.DataFrame(
        {
            "text": ["é", None, ""],
            "double": [1.5, np.nan, -np.inf],
            "float": np.float32([1, 2, 0.1]),
            "long": [2**63 - 1, 0, -(2**63)],
            "int": np.int32([1, 2, 3]),
            "truth": [True, False, True],
            "some ints": pd.array([2**60 + 1, None, 3], "Int64"),
            "some truths": pd.array([None, True, False], "boolean"),
        }
    )
    before = table.copy()
    assert_frame_equal(echo(table), before)
    assert_frame_equal(echo(table[::-1]), before[::-1].reset_index(drop=True))
    assert_frame_equal(echo(table.iloc[:0, :6]), before.iloc[:0, :6])
    ferrodml.run("F[1, 2] = 9; F[1, 1] = 'x'", {"F": table}, ["F"])
    assert_frame_equal(table, before)


def test_an_arrow_table_comes_back_as_it_went(echo):
    table = pa.table(
        {
            "text": ["a", None, "é"],
            "double": [1.5, None, 2.0],
            "int": pa.array([None, 2, 3], pa.int32()),
            "truth": [True, None, False],
        }
    )
    for each in (table, table[1:], table[:0], pa.concat_tables([table, table[2:]])):
        assert echo(each).equals(each)
    assert echo(table.to_batches()[0]).equals(table)
    assert echo(table.to_reader()).equals(table)


@pytest.mark.parametrize(
    ("cells", "dtype", "kind", "expected"),
    [
        ([1, 2], "int8", "INT32", [1, 2]),
        ([1, 2**32 - 1], "uint32", "INT64", [1, 2**32 - 1]),
        ([1, 2], "uint64", "INT64", [1, 2]),
        ([1, 2], ">i8", "INT64", [1, 2]),
        (np.uint8([0, 2]).view(bool), bool, "BOOLEAN", [False, True]),
        ([0.5], "float16", "FP32", [0.5]),
        ([1, None], "UInt8", "INT32", [1, None]),
        ([0.5, None], "Float64", "FP64", [0.5, None]),
        (["a", None], "string[python]", "STRING", ["a", None]),
        (["a", None], "string[pyarrow]", "STRING", ["a", None]),
        ([1, None], "int64[pyarrow]", "INT64", [1, None]),
        (["b", None, "a", "b"], "category", "STRING", ["b", None, "a", "b"]),
        ([30, None, 10], "category", "INT64", [30, None, 10]),
        ([None], pd.CategoricalDtype(["a"]), "STRING", [None]),
        ([0, 2.5], "Sparse[float]", "FP64", [0, 2.5]),
        (["2020-01-02", None], "datetime64[ns]", "STRING", ["2020-01-02 00:00:00", None]),
        ([NOON], "datetime64[s, UTC]", "STRING", ["2020-01-02 12:00:00"]),
        (["2020-01", None], "period[M]", "STRING", ["2020-01", None]),
        (["90s"], "timedelta64[ms]", "FP64", [90]),
        (["a", np.nan, pd.NA, None], object, "STRING", ["a", None, None, None]),
        ([1, None], object, "INT64", [1, None]),
        ([True, None], object, "BOOLEAN", [True, None]),
        ([1, Decimal("2.5")], object, "FP64", [1, 2.5]),
        (["a", 1, NOON.date()], object, "STRING", ["a", "1", "2020-01-02"]),
    ],
)
def test_types_of_pandas(cells, dtype, kind, expected):
    assert type_and_cells(pd.Series(cells, dtype=dtype)) == (kind, expected)


@pytest.mark.parametrize(
    ("array", "kind", "expected"),
    [
        (pa.array([1, None], pa.uint16()), "INT32", [1, None]),
        (pa.array(np.float16([0.5])), "FP32", [0.5]),
        (pa.array([Decimal("2.5"), None]), "FP64", [2.5, None]),
        (pa.array(["a", None], pa.large_string()), "STRING", ["a", None]),
        (pa.array(["a", None], pa.string_view()), "STRING", ["a", None]),
        (pa.array(["b", None, "b"]).dictionary_encode(), "STRING", ["b", None, "b"]),
        (pa.array(["b", None], pa.string_view()).dictionary_encode(), "STRING", ["b", None]),
        (pa.array([NOON, None], pa.timestamp("ns")), "STRING", ["2020-01-02 12:00:00", None]),
        (pa.array([NOON.date()]), "STRING", ["2020-01-02"]),
        (pa.array([NOON.date(), None], pa.date64()), "STRING", ["2020-01-02", None]),
        (pa.array([10**9, 10**7, 1000, 10], pa.time64("ns")), "STRING", TIMES),
        (pa.array([146097 * 100, None], pa.date32()), "STRING", ["41970-01-01", None]),
        (pa.array([2**41, None], pa.timestamp("s")), "STRING", ["71654-04-10 01:12:32", None]),
        (pa.array(["skipped", "é", None, ""], pa.large_string())[1:], "STRING", ["é", None, ""]),
        (pa.array(["", ""]), "STRING", ["", ""]),
        (pa.array([1500, None], pa.duration("ms")), "FP64", [1.5, None]),
        (pa.nulls(2), "STRING", [None, None]),
        (pa.chunked_array([], pa.int64()), "INT64", []),
    ],
)
def test_types_of_arrow(array, kind, expected):
    assert type_and_cells(array) == (kind, expected)


def test_decimals_are_the_nearest_doubles():
    decimals = [Decimal(count).scaleb(-7) for count in np.random.default_rng(1).integers(10**18, size=500).tolist()]
    for kind in (pa.decimal128(38, 7), pa.decimal256(60, 30)):
        assert type_and_cells(pa.array(decimals, kind)) == ("FP64", list(map(float, decimals)))


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, pa.RecordBatch.from_pandas])
def test_a_pandas_index_in_an_arrow_table_is_no_column(echo, convert):
    table = pd.DataFrame({"a": [1.0, 2.0, 3.0], "key": ["x", "y", "z"]}).iloc[[2, 0, 1]]
    assert echo(convert(table)).column_names == ["a", "key"]
    assert echo(convert(table.set_index("key"))).column_names == ["a"]


def test_dates_and_times_read_alike_from_parquet_and_from_python(tmp_path):
    naive = pd.Series(["2020-01-02 12:00:00.000", "2020-06-02 00:00:01.500", None]).astype("datetime64[ns]")
    table = pd.DataFrame({"naive": naive, "zoned": naive.dt.tz_localize("Europe/Berlin"), "date": naive.dt.date})
    table = table.assign(time=naive.dt.time, fine=naive + pd.Timedelta(7, "ns"), objects=table["zoned"].astype(object))
    table.to_parquet(path := tmp_path / "times.parquet")
    from_file = ferrodml.run("F = read(path, data_type='frame')", {"path": str(path)}, ["F"], tables="arrow")["F"]
    assert from_file["zoned"].to_pylist() == ["2020-01-02 11:00:00", "2020-06-01 22:00:01.500", None]
    assert from_file["fine"][0].as_py() == "2020-01-02 12:00:00.000000007"
    for given in (table, pq.read_table(path)):
        assert ferrodml.run("", {"F": given}, ["F"], tables="arrow")["F"] == from_file


@pytest.mark.parametrize(
    ("table", "error", "words"),
    [
        (pd.DataFrame({"a": [1j]}), TypeError, "complex128"),
        (pd.DataFrame({"a": [[1], [2]]}), TypeError, "type list"),
        (pd.DataFrame({"a": np.uint64([2**63])}), ValueError, "9223372036854775808"),
        (pd.DataFrame({"a": [2**70]}), ValueError, "64 bits"),
        (pl.DataFrame({"a": pl.Series([2**70], dtype=pl.Int128)}), ValueError, "64 bits"),
        (pa.table({"a": [b"x"]}), TypeError, "type bytes"),
        (pa.table({"a": [[1]]}), TypeError, "list<"),
    ],
)
def test_a_column_without_a_counterpart_is_named(echo, table, error, words):
    with pytest.raises(error, match=f"input `x`: column `a`: .*{words}"):
        echo(table)


def test_names_are_text_and_may_repeat(echo):
    assert list(echo(pd.DataFrame([[1, 2, 3]], columns=["a", "a", 0]))) == ["a", "a", "0"]
    assert list(echo(pd.Series([1], name="age"))) == ["age"]
    assert list(echo(pd.Series([1]))) == ["C1"]


def test_a_table_may_have_no_columns(echo):
    assert echo(pd.DataFrame()).shape == echo(pa.table({})).shape == (0, 0)


def test_frames_follow_the_inputs_unless_told(echo):
    assert isinstance(ferrodml.run("F = as.frame(1)", outputs=["F"])["F"], pd.DataFrame)
    assert isinstance(echo(pa.table({"a": [1]}), tables="pandas"), pd.DataFrame)
    assert isinstance(echo([pa.table({"a": [1]}), pd.DataFrame()])[0], pd.DataFrame)
    with pytest.raises(ValueError, match="dask"):
        echo(1, tables="dask")


def test_missing_cells_are_nan_in_a_matrix_and_can_be_imputed():
    table = pd.DataFrame({"city": pd.Categorical(["x", "y", None, "y"]), "age": pd.array([1, None, 5, 3], "Int64")})
    text = """
        A = as.matrix(F[, "age"])
        [X, M] = transformencode(target=F, spec=spec)
    """
    spec = "{recode: [city], impute: [{name: city, method: global_mode}, {name: age, method: global_mean}]}"
    results = ferrodml.run(text, {"F": table, "spec": spec}, ["A", "X", "M"])
    assert_array_equal(results["A"].ravel(), [1, np.nan, 5, 3])
    assert_array_equal(results["X"], [[1, 1], [2, 3], [2, 5], [2, 3]])


def test_an_encoder_keeps_its_stand_ins_also_in_parquet(tmp_path):
    inputs = {"F": pd.DataFrame({"age": [1, None, 5]}), "spec": "{impute: [{name: age, method: global_mean}]}"}
    learn = ferrodml.compile("[X, M] = transformencode(target=F, spec=spec)", inputs, "M")
    encoders = [learn.run(inputs, tables=tables)["M"] for tables in ("pandas", "arrow")]
    encoders[0].to_parquet(tmp_path / "pandas")
    pq.write_table(encoders[1], tmp_path / "arrow")
    encoders += [pd.read_parquet(tmp_path / "pandas"), pq.read_table(tmp_path / "arrow"), encoders[1].to_reader()]
    # The first layout must stay readable.
    encoders.append(
        pa.table(
            [[""]], schema=pa.schema([pa.field("age", pa.string(), metadata={"ferrodml.encoding.1": '[null, "3"]'})])
        )
    )
    encoders.append(pd.DataFrame({"age": [""]}))
    encoders[-1].attrs["ferrodml.encoding.1"] = {"age": [None, "3"]}
    for encoder in encoders:
        results = ferrodml.run("X = transformapply(target=F, spec=spec, meta=M)", {**inputs, "M": encoder}, "X")
        assert results["X"].ravel().tolist() == [1, 3, 5]


def test_the_types_that_only_dml_has():
    text = """F = applySchema(frame(["x", "ff"], rows=1, cols=2), frame(["CHARACTER", "HASH64"], rows=1, cols=2))"""
    assert ferrodml.run(text, outputs=["F"])["F"].iloc[0].tolist() == ["x", "ff"]


def test_text_that_is_not_utf8_is_refused(echo):
    with pytest.raises(ValueError, match="column `a`: row 2 is not UTF-8"):
        echo(pa.table({"a": pa.array([b"x", b"\xff"]).view(pa.string())}))


@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame, lambda table: table.to_pandas()])
def test_no_cell_becomes_a_python_object(echo, convert):
    rows = 20_000
    words = pa.array(map(str, range(rows)))
    table = pa.table(
        {"text": words, "coded": words.dictionary_encode(), "time": pa.array(range(rows), "timestamp[ms]")}
    )
    given = convert(table)
    if isinstance(given, pd.DataFrame) and given["text"].dtype == object:
        pytest.skip("this pandas holds text as Python objects")
    echo(given)
    tracemalloc.start()
    try:
        assert echo(given).shape == (rows, 3)
        # A string takes over 50 bytes, and its place in a list 8.
        assert tracemalloc.get_traced_memory()[1] < 40 * rows
    finally:
        tracemalloc.stop()


def test_pandas_needs_no_pyarrow(run_python):
    program = """
        import sys
        sys.modules["pyarrow"] = None
        import ferrodml, pandas as pd
        table = pd.DataFrame({"a": ["x", None], "b": pd.to_datetime(["2020-01-02", None])})
        table["c"] = pd.Categorical(["y", "z"])
        print(ferrodml.run("", {"F": table}, ["F"])["F"].fillna("-").to_numpy().tolist())
    """
    assert run_python(program) == "[['x', '2020-01-02 00:00:00', 'y'], ['-', '-', 'z']]\n"


def test_a_polars_frame_comes_back_as_it_went(echo):
    table = pl.DataFrame(
        {
            "text": ["é", None, "more than the twelve bytes of a view"],
            "double": [1.5, None, -np.inf],
            "int": pl.Series([None, 2, 3], dtype=pl.Int32),
            "": [True, None, False],
        }
    )
    for each in (table, table[1:], table[:0], pl.concat([table, table[2:]], rechunk=False), pl.DataFrame()):
        polars.testing.assert_frame_equal(echo(each), each)
    assert echo(pl.Series("age", [1])).columns == ["age"]
    assert echo(pl.Series([1])).columns == ["C1"]
    assert isinstance(echo(pa.table({"a": [1]}), tables="polars"), pl.DataFrame)
    assert isinstance(echo([pa.table({"a": [1]}), table])[0], pl.DataFrame)


@pytest.mark.parametrize(
    ("column", "kind", "expected"),
    [
        (pl.Series(["b", None, "a"], dtype=pl.Categorical), "STRING", ["b", None, "a"]),
        (pl.Series(["b", None], dtype=pl.Enum(["a", "b"])), "STRING", ["b", None]),
        (pl.Series([NOON]).dt.replace_time_zone("Europe/Berlin"), "STRING", ["2020-01-02 11:00:00"]),
        (pl.Series([NOON.date(), None]), "STRING", ["2020-01-02", None]),
        (pl.Series([Decimal("2.5")]), "FP64", [2.5]),
        (pl.Series([7, None], dtype=pl.Int128), "INT64", [7, None]),
        (pl.Series([None]), "STRING", [None]),
    ],
)
def test_types_of_polars(column, kind, expected):
    assert type_and_cells(column) == (kind, expected)


@pytest.mark.parametrize("column", [pl.Series([object()]), pl.Series([[1]]), pl.Series([{"b": 1}]), pl.Series([b"x"])])
def test_a_polars_column_without_a_counterpart_is_named(echo, column):
    with pytest.raises(TypeError, match="input `x`: column `a`"):
        echo(column.alias("a"))


def test_what_polars_cannot_hold_comes_back_as_arrow(echo):
    inputs = {"F": pl.DataFrame({"age": [1, None, 5]}), "spec": "{impute: [{name: age, method: global_mean}]}"}
    results = ferrodml.run("[X, M] = transformencode(target=F, spec=spec)", inputs, ["M"])
    assert echo(pd.DataFrame([[1, 2]], columns=["a", "a"]), tables="polars").column_names == ["a", "a"]
    applied = ferrodml.run("X = transformapply(target=F, spec=spec, meta=M)", {**inputs, "M": results["M"]}, "X")
    assert applied["X"].ravel().tolist() == [1, 3, 5]
