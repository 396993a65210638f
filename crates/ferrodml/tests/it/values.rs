//! Values on their way into and out of a script, and their previews.

use ferrodml::{Cell, Column, ColumnType, Engine, ErrorKind, Frame, List, Matrix, Value};

use crate::api::{assert_fails, cells, compile, row};

fn evaluate(expression: &str, x: impl Into<Value>) -> Value {
    compile(&format!("y = {expression}"), &["x"], &["y"]).run([("x", x.into())]).unwrap()["y"].clone()
}

#[track_caller]
fn assert_preview(text: &str, width: usize, lines: &[&str]) {
    let value = Engine::new().session().run(text).unwrap().unwrap();
    assert_eq!(format!("{value:width$}"), lines.join("\n"));
}

#[test]
fn matrices_must_fit_their_shapes() {
    assert_fails(Matrix::dense(2, 2, vec![1.0]), ErrorKind::Shape, "needs 4 cells, not 1");
    assert_fails(Matrix::dense(usize::MAX, 0, Vec::new()), ErrorKind::Limit, "too large");
    let sparse = |rows, offsets: &[usize], columns: &[u32]| {
        Matrix::sparse(rows, 3, offsets.into(), columns.into(), vec![1.0; 2])
    };
    assert_fails(sparse(usize::MAX, &[], &[0, 1]), ErrorKind::Limit, "too large");
    assert_fails(sparse(2, &[0, 2], &[0, 1]), ErrorKind::Shape, "3 offsets");
    assert_fails(sparse(1, &[0, 2], &[0]), ErrorKind::Shape, "2 values");
    for offsets in [[1, 1, 2], [0, 3, 2], [0, 1, 1]] {
        assert_fails(sparse(2, &offsets, &[0, 1]), ErrorKind::Value, "rise from 0");
    }
    assert_fails(sparse(1, &[0, 2], &[0, 3]), ErrorKind::Index, "column 4");
    assert_eq!(evaluate("ncol(x)", Matrix::dense(0, 5, Vec::new()).unwrap()).as_i64(), Some(5));
}

#[test]
fn sparse_entries_are_put_in_order() {
    let matrix =
        Matrix::sparse(2, 4, vec![0, 4, 6], vec![3, 0, 3, 1, 2, 2], vec![1.0, 2.0, 4.0, 0.0, 1.0, -1.0]).unwrap();
    assert_eq!(matrix.as_sparse(), Some((&[0, 2, 2][..], &[0, 3][..], &[2.0, 5.0][..])));
    assert_eq!((matrix.get(0, 3), matrix.get(2, 0), matrix.as_dense()), (Some(5.0), None, None));
    assert_eq!(cells(&evaluate("rowSums(x)", matrix)), [7.0, 0.0]);
}

#[test]
fn a_huge_sparse_result_stays_sparse() {
    let huge = evaluate("table(as.matrix(x), as.matrix(2e9), 1e5, 2e9)", 3).into_matrix().unwrap();
    assert_eq!(huge.as_sparse().unwrap().1, [1_999_999_999]);
    assert!(huge.to_string().starts_with("100000 x 2000000000 matrix, sparse with 1 non-zero\n"));
    assert_fails(huge.into_vec(), ErrorKind::Memory, "not enough memory");
}

#[test]
fn frames_keep_their_names_types_and_missing_cells() {
    let columns = [
        (ColumnType::String, Cell::Text("é")),
        (ColumnType::Fp64, Cell::Double(0.1)),
        (ColumnType::Fp32, Cell::Double(0.5)),
        (ColumnType::Int64, Cell::Int(i64::MAX)),
        (ColumnType::Int32, Cell::Int(-1)),
        (ColumnType::Boolean, Cell::Bool(true)),
        (ColumnType::Character, Cell::Char('x')),
        (ColumnType::Hash64, Cell::Int(-2)),
    ];
    let column = |(kind, cell)| Column::new(&format!("{kind:?}"), kind, [cell, Cell::Missing]).unwrap();
    let doubled = evaluate("rbind(x, x)", Frame::new(columns.map(column)).unwrap());
    for (column, (kind, cell)) in doubled.as_frame().unwrap().columns().zip(columns) {
        assert_eq!((column.name(), column.kind()), (&*format!("{kind:?}"), kind));
        assert_eq!(column.cells().collect::<Vec<_>>(), [cell, Cell::Missing, cell, Cell::Missing]);
    }
    assert_fails(Column::new("n", ColumnType::Int64, ["1", "one"]), ErrorKind::Value, "column `n`, row 2");
    let short = Column::new("short", ColumnType::Fp64, [1.0]).unwrap();
    assert_fails(Frame::new([column(columns[0]), short]), ErrorKind::Shape, "has 1 cells");
}

#[test]
fn lists_nest_and_hold_large_matrices_and_tensors() {
    let given = List::named([("k", 2.into()), ("inner", List::new([row(&[1.0]), "a".into()]).into())]);
    let made =
        evaluate("list(same=x, large=list(matrix(as.scalar(x['k']), 300, 300)), t=tensor(1, dims='2 2 2'))", given);
    let made = made.as_list().unwrap();
    assert!(made.names().unwrap().eq(["same", "large", "t"]));
    let inner = made.find("same").unwrap().as_list().unwrap().find("inner").unwrap();
    assert_eq!(inner.as_list().unwrap().get(1).unwrap().as_str(), Some("a"));
    assert_eq!(cells(&made.find("large").unwrap().as_list().unwrap().clone().into_values()[0]), [2.0; 90_000]);
    assert_eq!(evaluate("sum(x)", made.find("t").unwrap()).as_f64(), Some(8.0));
}

#[test]
fn a_preview_of_a_matrix_shows_its_corners() {
    assert_preview(
        "matrix('1 0.5 1e-9 -2 NaN 3e12', 2, 3) / matrix('1 3 1', 1, 3)",
        80,
        &[
            "2 x 3 matrix",
            "      [,1]    [,2]      [,3]",
            "[1,]     1  0.1667  1.000e-9",
            "[2,]    -2     NaN  3.000e12",
        ],
    );
    assert_preview(
        "t(seq(1, 50))",
        36,
        &["1 x 50 matrix", "      [,1]  [,2]  ...  [,49]  [,50]", "[1,]     1     2  ...     49     50"],
    );
    assert_preview("matrix(0, 3, 0)", 80, &["3 x 0 matrix"]);
    let tall = evaluate("seq(1, x)", 100).to_string();
    assert_eq!(tall.lines().skip(7).take(3).collect::<Vec<_>>(), ["  [6,]     6", "   ...   ...", " [95,]    95"]);
}

#[test]
fn a_preview_of_a_frame_has_one_line_for_a_row() {
    let frame = Frame::new([
        Column::new("text", ColumnType::String, [Some("a\n\u{1b}"), Some(&*"x".repeat(99)), None]).unwrap(),
        Column::new("ok", ColumnType::Boolean, [true, false, true]).unwrap(),
        Column::new("size", ColumnType::Fp64, [Some(1.5), Some(2.0), None]).unwrap(),
    ]);
    let lines = [
        "3 x 3 frame",
        "                          text       ok  size",
        "                        STRING  BOOLEAN  FP64",
        "[1,]                 a\\n\\u{1b}     TRUE   1.5",
        "[2,]  xxxxxxxxxxxxxxxxxxxxx...    FALSE   2.0",
        "[3,]                      null     TRUE  null",
    ];
    assert_eq!(frame.unwrap().to_string(), lines.join("\n"));
}
