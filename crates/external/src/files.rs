//! `read` and `write`.

use std::path::Path;
use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::json::Json;
use ferrodml_io::{Context, DEEPEST_LIST, Data, DataType, Format, Overflow, Pick, ReadOptions, WriteOptions};
use ferrodml_kernels::{Pool, Shape, Share};
use ferrodml_ops::{Builtin, Call, Cells, Home, Host, List, Results, Value, compression, one};

/// The pool does not count a smaller value, so a handle on it would free nothing.
const LEAST_HELD_BYTES: usize = 32 << 10;

/// The path and options of a `read`, for a back end that does it itself.
pub fn read_arguments(host: &dyn Host, args: &mut [Value]) -> Result<(String, ReadOptions)> {
    let call = Call::new(Builtin::Read, host, args, &[], 1);
    Ok((call.text(0)?.into(), read_options(&call)?))
}

/// As [`read_arguments`], for a `write`.
pub fn write_arguments(host: &dyn Host, args: &mut [Value]) -> Result<(String, WriteOptions)> {
    let call = Call::new(Builtin::Write, host, args, &[], 0);
    Ok((call.text(1)?.into(), write_options(&call)?))
}

fn read_options(call: &Call) -> Result<ReadOptions> {
    let mut options = ReadOptions::default();
    for (position, param) in
        call.builtin.signature.params.iter().enumerate().skip(1).filter(|&(position, _)| call.is_given(position))
    {
        if param.name == "columns" {
            options.columns =
                Some(picks(&call.args[position]).ok_or_else(|| call.mismatch(position, "a list of names or numbers"))?);
            continue;
        }
        let setting = match &call.args[position] {
            Value::List(list) => list.items.iter().map(to_json).collect::<Option<_>>().map(Json::Array),
            scalar => to_json(scalar),
        };
        options.set(param.name, &setting.ok_or_else(|| call.mismatch(position, "a scalar"))?)?;
    }
    Ok(options)
}

/// A name may look like a number, so only the type tells them apart.
fn picks(columns: &Value) -> Option<Vec<Pick>> {
    let pick = |column: &Value| match column {
        Value::String(name) => Some(Pick::Name(name.to_string())),
        Value::Int(_) | Value::Double(_) if column.number()?.fract() == 0.0 => {
            usize::try_from(column.whole_number()?).ok().map(Pick::Number)
        }
        _ => None,
    };
    match columns {
        Value::List(list) => list.items.iter().map(pick).collect(),
        Value::Matrix(numbers) => numbers.to_rows().concat().into_iter().map(|number| pick(&number.into())).collect(),
        one => Some(vec![pick(one)?]),
    }
}

pub(crate) fn read(call: &mut Call) -> Result<Results> {
    let (options, path) = (read_options(call)?, Path::new(call.text(0)?));
    let data = with_context(call, |context| ferrodml_io::read(path, &options, context))?;
    to_value(data, call.host).map(one)
}

fn write_options(call: &Call) -> Result<WriteOptions> {
    let settings = call.host.settings();
    let block_size = ferrodml_io::block_size(call.optional(8, Call::size)?, call.optional(9, Call::size)?)?;
    Ok(WriteOptions {
        format: call.optional(2, Call::text)?.map(str::parse).transpose()?,
        header: call.flag(3)?,
        sep: call.optional(4, Call::text)?.unwrap_or(ferrodml_io::default_separator(Path::new(call.text(1)?))).into(),
        sparse: call.flag(5)?,
        ind_sep: call.text(6)?.into(),
        dataset: call.optional(7, Call::text)?.map(Into::into),
        block_size: block_size.unwrap_or(settings.block_size),
        compress: settings.compress_binary,
        lineage: call.host.lineage_to_store(),
    })
}

pub(crate) fn write(call: &mut Call) -> Result<Results> {
    let (options, path) = (write_options(call)?, Path::new(call.text(1)?));
    make_room_to_write(&call.args[0], &options, call.pool);
    let files =
        call.args[0].federation().and_then(|own| own.files).filter(|_| options.format == Some(Format::Federated));
    let data = match files {
        Some(shards) if call.args[0].matrix_shape().is_some() => Data::Federated(DataType::Matrix, shards),
        Some(shards) => Data::Federated(DataType::Frame, shards),
        None if options.format == Some(Format::Federated) && !call.args[0].is_scalar() => {
            let error = error!(Value, "the format federated stores only what `federated` has read from files");
            return Err(error.with_help("it names those files, and has no cells; another format fetches the cells"));
        }
        None => to_data(&call.args[0], call.pool, 0)?,
    };
    with_context(call, |context| ferrodml_io::write(&data, path, &options, context))?;
    Ok(Results::new())
}

/// Once the write has begun, the value cannot leave memory for the sake of the buffers.
fn make_room_to_write(value: &Value, options: &WriteOptions, pool: &Pool) {
    let side = if options.format == Some(Format::Binary) { options.block_size } else { 0 };
    let block = value.shape().map_or(Shape::new(0, 0), |shape| Shape::new(shape.rows.min(side), shape.cols.min(side)));
    let room = block.bytes(None).saturating_add(Share::SLACK.of(pool.budget()));
    if room > pool.budget().saturating_sub(pool.used()) {
        // Should there be no such room, the write may still do with less.
        _ = pool.reserve::<u8>(room);
    }
}

fn with_context<T>(call: &Call, work: impl FnOnce(Context) -> T) -> T {
    let host = call.host;
    work(Context {
        pool: call.pool,
        warn: &|message| host.warn(message),
        check_cancelled: &|| host.check_cancelled(),
        show_progress: host.settings().show_progress,
        overflow: host.overflow().map(|(store, kept_bytes)| Overflow { scratch: store.scratch(), kept_bytes }),
    })
}

/// An argument in the form that a `.mtd` file gives it.
fn to_json(value: &Value) -> Option<Json> {
    Some(Json::Scalar(match value {
        Value::Int(int) => int.to_string(),
        Value::Double(double) => ferrodml_kernels::number_text::double(*double),
        Value::Bool(truth) => truth.to_string(),
        Value::String(text) => text.to_string(),
        _ => return None,
    }))
}

fn to_value(data: Data, host: &dyn Host) -> Result<Value> {
    let store = host.overflow().map(|(store, _)| store);
    Ok(match data {
        Data::Int(int) => int.into(),
        Data::Double(double) => double.into(),
        Data::Bool(truth) => truth.into(),
        Data::String(text) => text.into(),
        Data::Matrix(matrix) => matrix.into(),
        Data::Frame(frame) => Value::Frame(frame),
        Data::DiskFrame(frame) => store.expect("only a store offers a disk").hold_disk_frame(frame),
        Data::Federated(data_type, shards) => host.federate(&shards, Cells::Files(data_type))?,
        Data::DiskMatrix(matrix) if matrix.is_resident() => {
            compression::kept(host, matrix.load_compressed(host.pool())?)?
        }
        Data::DiskMatrix(matrix) => {
            store.expect("only a store offers a disk").hold_on_disk(Arc::unwrap_or_clone(matrix))
        }
        Data::List { items, names } => {
            // Behind a handle, an element can leave memory.
            let element = |item| {
                Ok(match (to_value(item, host)?, store) {
                    (large @ (Value::Matrix(_) | Value::Frame(_)), Some(store))
                        if large.bytes() >= LEAST_HELD_BYTES =>
                    {
                        Value::Held(store.hold(large))
                    }
                    (value, _) => value,
                })
            };
            List::new(items.into_iter().map(element).collect::<Result<_>>()?, names).into()
        }
    })
}

fn to_data(value: &Value, pool: &Pool, depth: usize) -> Result<Data> {
    Ok(match value {
        _ if depth > DEEPEST_LIST => {
            bail!(Limit, "a list that is nested more than {DEEPEST_LIST} deep cannot be written")
        }
        Value::Int(int) => Data::Int(*int),
        Value::Double(double) => Data::Double(*double),
        Value::Bool(truth) => Data::Bool(*truth),
        Value::String(text) => Data::String(text.into()),
        Value::Matrix(matrix) => Data::Matrix(matrix.clone()),
        Value::Frame(frame) => Data::Frame(Arc::clone(frame)),
        Value::List(list) => Data::List {
            items: list.items.iter().map(|item| to_data(item, pool, depth + 1)).collect::<Result<_>>()?,
            names: list.names.clone(),
        },
        Value::Held(held) if let Home::DiskFrame(frame) = held.nearest() => Data::DiskFrame(frame),
        Value::Held(held) => match held.in_blocks() {
            Some(on_disk) => Data::DiskMatrix(on_disk),
            None => to_data(&held.fetch(pool)?, pool, depth)?,
        },
        Value::Tensor(_) | Value::Unset => {
            bail!(Type, "`write` stores matrices, frames, scalars and lists, but was given {}", value.describe())
        }
    })
}
