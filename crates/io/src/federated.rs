//! The format `federated`: a JSON list of shards, with none of their cells.

use ferrodml_error::{Result, bail, error};
use ferrodml_formats::Shard;
use ferrodml_frames::json::Json;
use ferrodml_kernels::Shape;

use crate::input::Source;
use crate::mtd::quoted;
use crate::output::Output;
use crate::{Context, Data, DataType, ReadOptions, scalar};

pub fn read(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let json = Json::parse(&scalar::read_lines(source, context)?)?;
    let Some(entries) = json.items() else { bail!(File, "expected a JSON list of shards, found {}", json.describe()) };
    let data_type = options.data_type.unwrap_or(DataType::Matrix);
    let shard = |(entry, number)| shard(entry, data_type).map_err(|error| error.within(format_args!("shard {number}")));
    let shards = entries.iter().zip(1..).map(shard).collect::<Result<Vec<_>>>()?;
    options.check_shape(extent(&shards))?;
    Ok(Data::Federated(data_type, shards))
}

fn shard(entry: &Json, data_type: DataType) -> Result<Shard> {
    let text = |key| entry.get(key).and_then(Json::text).ok_or_else(|| error!(File, "there is no text under `{key}`"));
    let corner = |key| {
        let position = |item: &Json| usize::try_from(item.int()?).ok();
        match entry.get(key).and_then(Json::items) {
            Some([row, col]) if let Some(corner) = position(row).zip(position(col)) => Ok(corner),
            _ => Err(error!(File, "`{key}` must be a row and a column")),
        }
    };
    let own: DataType = text("dataType")?.parse()?;
    if own != data_type {
        return Err(error!(Type, "it is part of a {own}, and not of a {data_type}")
            .with_help(format!("read it with `data_type=\"{own}\"`")));
    }
    let ((top, left), (bottom, right)) = (corner("begin")?, corner("end")?);
    Ok(Shard { address: text("address")?.into(), path: text("filepath")?.into(), rows: top..bottom, cols: left..right })
}

pub fn write(data_type: DataType, shards: &[Shard], out: &mut Output) -> Result<()> {
    let entry = |Shard { address, path, rows, cols }: &Shard| {
        let (address, kind, path) = (quoted(address), quoted(data_type).to_uppercase(), quoted(path));
        let (begin, end) = (format!("[{},{}]", rows.start, cols.start), format!("[{},{}]", rows.end, cols.end));
        format!(r#"{{"address":{address},"dataType":{kind},"filepath":{path},"begin":{begin},"end":{end}}}"#)
    };
    out.put(format!("[{}]\n", shards.iter().map(entry).collect::<Vec<_>>().join(",")))
}

/// The shape of the whole.
pub fn extent(shards: &[Shard]) -> Shape {
    let end = |of: fn(&Shard) -> usize| shards.iter().map(of).max().unwrap_or(0);
    Shape::new(end(|shard| shard.rows.end), end(|shard| shard.cols.end))
}
