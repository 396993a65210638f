//! Reading and writing files.

use ferrodml_formats::{DataType, Format, ValueType};

use super::external;
use crate::{Builtin, Declaration, Effects, Facts, Param, Results, Signature, Size, Type, one};

/// None has a default here, because a value that the call leaves out may come from the `.mtd` file.
const READ_PARAMS: &[Param] = &[
    Param::required("path"),
    Param::optional("format"),
    Param::optional("data_type"),
    Param::optional("value_type"),
    Param::optional("rows"),
    Param::optional("cols"),
    Param::optional("nnz"),
    Param::optional("rows_in_block"),
    Param::optional("cols_in_block"),
    Param::optional("schema"),
    Param::optional("header"),
    Param::optional("sep"),
    Param::optional("fill"),
    Param::optional("default"),
    Param::optional("naStrings"),
    Param::optional("keepQuotes"),
    Param::optional("indSep"),
    Param::optional("dataset"),
    Param::optional("columns"),
    Param::optional("escape"),
];

const WRITE_PARAMS: &[Param] = &[
    Param::required("value"),
    Param::required("path"),
    Param::optional("format"),
    Param::flag("header", false),
    Param::optional("sep"),
    Param::flag("sparse", false),
    Param::text("indSep", ":"),
    Param::optional("dataset"),
    Param::optional("rows_in_block"),
    Param::optional("cols_in_block"),
    Param::optional("description"),
];

const AS_IT_IS: Option<&str> = Some("every cell is written as it is");
const READ_OPTIONS_IN_WRITE: &[(&str, Option<&str>)] = &[
    ("data_type", None),
    ("value_type", None),
    ("rows", None),
    ("cols", None),
    ("nnz", None),
    ("fill", None),
    ("keepQuotes", None),
    ("schema", Some("`applySchema` changes the types of a frame")),
    ("default", AS_IT_IS),
    ("naStrings", AS_IT_IS),
];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Read,
        signature: Signature::new(
            "read",
            READ_PARAMS,
            "The matrix, frame, scalar or list in a file or a folder of parts. What the call leaves out comes from \
             `path.mtd`, and the format otherwise from the ending. The formats are csv, text, mm, libsvm, binary, hdf5, \
             parquet, npy, compressed and federated. `data_type` is `\"matrix\"` unless given, and a scalar's `value_type` is `\"double\"`. \
             text and binary need `rows` and `cols`, and hdf5 needs `dataset` if it has several. For csv and parquet, `columns` lists the names or numbers of the columns to read. For csv, \
             `header=TRUE` takes the first line for names, `sep` is a comma or for `.tsv` a tab, and `naStrings` \
             lists the cells that mean \"missing\". An empty cell of a matrix is `default`, or 0 with `fill=TRUE` or a \
             `.mtd` file, and otherwise an error. `schema` gives the types of a frame's columns, or one for all, \
             `keepQuotes=TRUE` leaves the quotes in its cells, and `escape=\"backslash\"` reads quotes as Spark writes them.",
        )
        .named_after(1),
        effects: |_| Effects::READS_FILES,
        facts: |args| one(read_facts(args)),
        run: external,
    },
    Declaration {
        id: Builtin::Write,
        signature: Signature::new(
            "write",
            WRITE_PARAMS,
            "Stores a matrix, frame, scalar or list, and describes it in `path.mtd`. Without `format`, the ending \
             chooses it, and otherwise it is text. The other options of `read` are accepted and ignored. The old value \
             is replaced whole or not at all, and a folder only if an earlier `write` made it. For csv, `header=TRUE` \
             writes the names of the columns and `sparse=TRUE` leaves zeros empty. hdf5 needs `dataset`. Text under \
             the ending `.gz` is compressed.",
        )
        .named_after(3)
        .ignoring(READ_OPTIONS_IN_WRITE)
        .returning(&[])
        .taking_handles(|_| true),
        effects: |_| Effects::WRITES_FILES,
        facts: |_| Results::new(),
        run: external,
    },
];

/// What the arguments alone prove. The `.mtd` file may change before the read runs.
fn read_facts(args: &[Facts]) -> Facts {
    let [_, format, data_type, value_type, rows, cols, ..] = args else { return Facts::of_type(Type::ANY) };
    fn named<T: std::str::FromStr>(arg: &Facts) -> Option<T> {
        arg.text()?.parse().ok()
    }
    let scalar = match named(value_type) {
        Some(ValueType::Double | ValueType::Unknown) => Type::DOUBLE,
        Some(ValueType::Int) => Type::INT,
        Some(ValueType::Boolean) => Type::BOOL,
        Some(ValueType::String) => Type::STRING,
        None => Type::SCALAR,
    };
    let format = named(format);
    let types = match (named(data_type), format) {
        (Some(DataType::Scalar), _) => return Facts::of_type(scalar),
        (Some(DataType::Matrix), _) => Type::MATRIX,
        (Some(DataType::Frame), _) => Type::FRAME,
        (Some(DataType::List), _) => Type::LIST,
        (None, _) => return Facts::of_type(scalar | Type::MATRIX | Type::FRAME | Type::LIST),
    };
    // libsvm adds a column for the label.
    let cols = match format {
        _ if types != Type::MATRIX => cols.as_size(),
        Some(Format::Libsvm) => cols.as_size().plus(Size::ONE),
        Some(_) => cols.as_size(),
        None => Size::Unknown,
    };
    Facts { rows: rows.as_size(), cols, ..Facts::of_type(types) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Value;

    fn facts_of_read(given: &[(&str, Value)]) -> Facts {
        let argument = |param: &Param| given.iter().find(|(name, _)| *name == param.name).map(|(_, value)| value);
        let args = READ_PARAMS.iter().map(|param| Facts::of_value(argument(param).unwrap_or(&Value::Unset)));
        read_facts(&args.collect::<Vec<_>>())
    }

    #[test]
    fn facts_promise_only_what_no_mtd_file_can_change() {
        assert!(facts_of_read(&[("format", "csv".into())]).types.may_be(Type::FRAME));
        assert!(facts_of_read(&[("data_type", "scalar".into()), ("value_type", "int".into())]).is(Type::INT));
        let shape = |format: Value, rows: i64| {
            let facts = facts_of_read(&[
                ("data_type", "matrix".into()),
                ("format", format),
                ("rows", rows.into()),
                ("cols", 3.into()),
            ]);
            (facts.rows.known(), facts.cols.known())
        };
        assert_eq!(shape("csv".into(), 2), (Some(2), Some(3)));
        assert_eq!(shape("libsvm".into(), -1), (None, Some(4)));
        assert_eq!(shape(Value::Unset, 2), (Some(2), None));
    }
}
