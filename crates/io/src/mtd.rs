//! The `.mtd` file, which describes the data beside it in JSON.

use ferrodml_error::{Result, bail};
use ferrodml_frames::Frame;
use ferrodml_frames::json::Json;
use ferrodml_kernels::Shape;

use crate::{Context, Data, DataType, Format, ReadOptions, ValueType, WriteOptions};

const REMARKS: [&str; 5] = ["author", "created", "description", "privacy", "fine_grained_privacy"];

pub fn parse(text: &str) -> Result<ReadOptions> {
    let json = Json::parse(text)?;
    let Some(members) = json.members() else { bail!(File, "expected a JSON object, found {}", json.describe()) };
    let mut options = ReadOptions::default();
    for (key, value) in members.iter().filter(|(key, _)| !REMARKS.contains(&key.as_str())) {
        options.set(key, value)?;
    }
    // A `write` counts the label among the columns, and a `read` does not.
    if options.format == Some(Format::Libsvm) && members.iter().any(|(key, _)| key == "created") {
        options.cols = options.cols.map(|cols| cols.saturating_sub(1));
    }
    Ok(options)
}

/// The text for `data` in `format`. Matrix Market files describe themselves, and get none.
pub fn describe(data: &Data, format: Format, options: &WriteOptions, context: Context) -> Result<Option<String>> {
    let content = match data {
        Data::Matrix(_) | Data::DiskMatrix(_) if format == Format::MatrixMarket => return Ok(None),
        Data::Int(_) => ("value_type", quoted(ValueType::Int)),
        Data::Double(_) | Data::Matrix(_) | Data::DiskMatrix(_) | Data::Federated(..) => {
            ("value_type", quoted(ValueType::Double))
        }
        Data::Bool(_) => ("value_type", quoted(ValueType::Boolean)),
        Data::String(_) => ("value_type", quoted(ValueType::String)),
        Data::List { .. } => ("value_type", quoted(ValueType::Unknown)),
        Data::Frame(frame) => schema_of(frame),
        Data::DiskFrame(frame) => schema_of(frame.head()),
    };
    let nonzeros = data.matrix().map(|matrix| matrix.count_nonzeros(context)).transpose()?;
    Ok(Some(text_of(data.data_type(), content, data.shape(), nonzeros, format, options)))
}

fn schema_of(frame: &Frame) -> (&'static str, String) {
    ("schema", quoted(frame.columns().iter().flat_map(|column| [column.kind().name(), ","]).collect::<String>()))
}

/// As [`describe`], for a frame of `rows` rows that is elsewhere.
pub fn describe_frame(head: &Frame, rows: usize, format: Format, options: &WriteOptions) -> String {
    text_of(DataType::Frame, schema_of(head), Some(Shape::new(rows, head.cols())), None, format, options)
}

/// As [`describe`], for a matrix that is elsewhere.
pub fn describe_matrix(shape: Shape, nonzeros: usize, format: Format, options: &WriteOptions) -> String {
    text_of(DataType::Matrix, ("value_type", quoted(ValueType::Double)), Some(shape), Some(nonzeros), format, options)
}

fn text_of(
    data_type: DataType,
    content: (&str, String),
    shape: Option<Shape>,
    nonzeros: Option<usize>,
    format: Format,
    options: &WriteOptions,
) -> String {
    let mut members = vec![("data_type", quoted(data_type)), content];
    if let Some(shape) = shape {
        members.extend([("rows", shape.rows.to_string()), ("cols", shape.cols.to_string())]);
    }
    if let Some(nonzeros) = nonzeros {
        if format == Format::Binary {
            members.extend(["rows_in_block", "cols_in_block"].map(|key| (key, options.block_size.to_string())));
        }
        members.push(("nnz", nonzeros.to_string()));
    }
    let author = ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    members.extend([("format", quoted(format)), ("author", quoted(author.as_deref().unwrap_or("unknown")))]);
    if format == Format::Csv {
        members.extend([("header", options.header.to_string()), ("sep", quoted(&options.sep))]);
    }
    if format == Format::Libsvm {
        let separators = [("sep", &options.sep, ","), ("indSep", &options.ind_sep, ":")].into_iter();
        members.extend(separators.filter(|(_, own, usual)| own != usual).map(|(key, own, _)| (key, quoted(own))));
    }
    members.push(("created", quoted(chrono::Utc::now().format("%Y-%m-%d %H:%M:%S UTC"))));
    let lines: Vec<_> = members.iter().map(|(key, value)| format!("    \"{key}\": {value}")).collect();
    format!("{{\n{}\n}}", lines.join(",\n"))
}

pub fn quoted(text: impl ToString) -> String {
    let escaped = |character| match character {
        '"' | '\\' => format!("\\{character}"),
        '\t' => "\\t".into(),
        ..' ' => format!("\\u{:04x}", u32::from(character)),
        _ => character.to_string(),
    };
    format!("\"{}\"", text.to_string().chars().map(escaped).collect::<String>())
}

#[cfg(test)]
mod tests {
    use ferrodml_kernels::{Matrix, Pool};

    use super::*;

    #[test]
    fn any_separator_survives() {
        for sep in ["\t", "\\", "\u{1}", "'·"] {
            let options = WriteOptions { sep: sep.into(), ..WriteOptions::default() };
            let (data, pool) = (Data::Matrix(Matrix::one_cell(1.0)), Pool::for_tests());
            let text = describe(&data, Format::Csv, &options, Context::new(&pool)).unwrap().unwrap();
            assert_eq!(parse(&text).unwrap().sep.as_deref(), Some(sep));
        }
    }

    #[test]
    fn the_call_and_the_file_must_agree_but_for_letter_case() {
        let stored = || parse("{format: CSV, sep: 'x', rows: 3, cols: -1}").unwrap();
        let merged = parse("{format: csv, sep: 'X', cols: 2}").unwrap().merged(stored()).unwrap();
        assert_eq!((merged.rows, merged.cols), (Some(3), Some(2)));
        let error = parse("{rows: 4}").unwrap().merged(stored()).unwrap_err();
        assert_eq!(error.message(), "`rows` is 3 here, but 4 in the call");
    }
}
