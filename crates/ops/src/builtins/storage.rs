//! Builtins about how a value is kept and was made, and the names that SystemDS has and ferrodml refuses.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_frames::transform::{self, Spec};
use ferrodml_frames::{Column, Frame, convert};
use ferrodml_kernels::cellwise::{self, Operand};
use ferrodml_kernels::disk::DiskWriter;
use ferrodml_kernels::{BinaryOp, Bytes, MAX_EXTENT, Shape, Share, UnaryOp, as_index};
use smallvec::smallvec;

use crate::compression::{self, compress_rows, row_reader};
use crate::derivative::spread_rule;
use crate::{
    Builtin, Call, Declaration, Effects, Facts, Opener, Outline, Param, Results, Signature, Size, Type, Value, one,
};

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Compress,
        signature: Signature::new(
            "compress",
            &[Param::required("X"), Param::optional("bins")],
            "`compress(X)` stores a matrix or frame without loss in less memory, unless that would not pay. Every \
             operator works on the result, and products and sums are often quicker. With `bins`, a row that has a \
             count for each column, each column's range is cut into that many bins of equal width. `codes` then holds \
             each cell's bin, from 1 and with upper edges included, and `meta` is a frame of the edges as `low·high`.",
        )
        .returning(&["codes", "meta"])
        .taking_handles(|args| matches!(args[1], Value::Unset))
        .deriving(|_| spread_rule("d_X = d_codes")),
        effects: Effects::pure,
        facts: |args| {
            let first = if args[1].is_given() { args[0].matrix_of_same_shape() } else { unchanged(&args[0]) };
            smallvec![first, Facts::frame(Size::Unknown, args[0].cols)]
        },
        run: |call| match (call.is_given(1), call.wanted) {
            (true, _) => binned(call),
            (false, ..=1) if call.args[0].is_at_sites() => Ok(one(call.take(0))),
            (false, ..=1) => compress(call).map(one),
            (false, _) => bail!(Value, "`compress` has a second result only if it is given `bins`"),
        },
    },
    Declaration {
        id: Builtin::Decompress,
        signature: Signature::new(
            "decompress",
            &[Param::required("X")],
            "The same values in plain storage. A plain `X` is allowed.",
        )
        .taking_handles(|_| true)
        .deriving(|_| spread_rule("d_X = d_result")),
        effects: Effects::pure,
        facts: |args| one(unchanged(&args[0])),
        run: |call| if call.args[0].is_at_sites() { Ok(one(call.take(0))) } else { decompress(call).map(one) },
    },
    Declaration {
        id: Builtin::QuantizeCompress,
        signature: Signature::new(
            "quantize_compress",
            &[Param::required("X"), Param::required("scale")],
            "`floor(X * scale)`, for a `scale` that is a number, a column or a matrix like `X`. It is compressed \
             as it is made, and the scale is not undone.",
        )
        .taking_handles(|args| !args.iter().any(Value::is_at_sites))
        .constant(),
        effects: Effects::pure,
        facts: |args| one(args[0].matrix_of_same_shape()),
        run: |call| quantize(call).map(one),
    },
    Declaration {
        id: Builtin::Lineage,
        signature: Signature::new(
            "lineage",
            &[Param::required("X")],
            "How a value was made, as text: the operators, literals, drawn seeds and input files that it depends on. \
             `ferrodml replay` computes the value again from that text. A script that calls this traces all its \
             values, which slows loops over scalars.",
        )
        .taking_handles(|_| true),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::STRING)),
        // A run that traces answers the call itself.
        run: |_| {
            Err(error!(
                Unsupported,
                "this run keeps no lineage, since it began before this call of `lineage` was loaded"
            )
            .with_help("pass `-lineage`, or `source` the module at the top of the script"))
        },
    },
    refused(Builtin::AutoDiff, "autoDiff", "Not supported. `grad` gives the derivatives of any expression."),
    refused(
        Builtin::InterQuantile,
        "interQuantile",
        "Not supported, nor does it run in SystemDS. See `quantile` and `interQuartileMean`.",
    ),
    refused(Builtin::Range, "range", "Not supported, nor does it run in SystemDS. See `min` and `max`."),
];

/// A name that is known, so that a script which calls it learns more than that there is no such function.
const fn refused(id: Builtin, name: &'static str, doc: &'static str) -> Declaration {
    const ANYTHING: &[Param] = &[Param::rest()];
    Declaration {
        id,
        signature: Signature::new(name, ANYTHING, doc).named_after(usize::MAX),
        effects: |_| Effects::STOPS,
        facts: |_| one(Facts::of_type(Type::ANY)),
        run: |call| {
            let error = ferrodml_error::error!(Unsupported, "`{}` is not supported", call.name());
            Err(call
                .builtin
                .signature
                .doc
                .split_once(". ")
                .map_or(error.clone(), |(_, instead)| error.with_help(instead)))
        },
    }
}

fn unchanged(table: &Facts) -> Facts {
    if table.is(Type::MATRIX | Type::FRAME) { table.clone() } else { Facts::of_type(Type::MATRIX | Type::FRAME) }
}

/// The frame, in memory, if the argument is none of the matrices.
fn frame_of(call: &Call) -> Result<Option<Arc<Frame>>> {
    let mut table = call.args[0].clone();
    match table.type_of() {
        Type::MATRIX => return Ok(None),
        Type::FRAME => Opener::new(call.pool).open(&mut table)?,
        _ => {}
    }
    if let Value::Frame(frame) = table { Ok(Some(frame)) } else { Err(call.mismatch(0, "a matrix or a frame")) }
}

fn compress(call: &mut Call) -> Result<Value> {
    let Some(frame) = frame_of(call)? else { return compression::compress(call.host, call.take(0)) };
    let coded = frame.compressed()?;
    let [before, after] = [&*frame, &coded].map(|frame| Bytes(frame.columns().iter().map(Column::bytes).sum()));
    call.host.note_compression(&|| format!("compresses a {} frame from {before} to {after}", frame.shape()));
    Ok(coded.into())
}

/// What is too large for memory stays where it is.
fn decompress(call: &mut Call) -> Result<Value> {
    match (frame_of(call)?, call.take(0)) {
        (Some(frame), _) => frame.decompressed().map(Value::from),
        (_, Value::Held(held))
            if held.compressed().is_some() && held.bytes() <= Share::RESIDENT.of(call.pool.budget()) =>
        {
            call.host.note_compression(&|| format!("decompresses {}", held.shape()));
            held.fetch(call.pool)
        }
        (_, plain) => Ok(plain),
    }
}

fn quantize(call: &Call) -> Result<Value> {
    let (pool, shape) = (call.pool, call.shape(0)?);
    let is_cut = match call.args[1].matrix_shape() {
        Some(scale) if scale.rows == shape.rows && [1, shape.cols].contains(&scale.cols) => true,
        Some(scale) if scale.cells() == 1 => false,
        Some(scale) => bail!(Shape, "{} must be {} x 1 or {shape}, but is {scale}", call.label(1), shape.rows),
        None => call.number(1).map(|_| false)?,
    };
    let (cells, number) = (row_reader(pool, &call.args[0])?, call.args[1].number());
    let scales = number.is_none().then(|| row_reader(pool, &call.args[1])).transpose()?;
    let read = |rows: Range<usize>| {
        let scale = scales.as_ref().map(|scales| scales(if is_cut { rows.clone() } else { 0..1 })).transpose()?;
        let scale = scale.as_ref().map_or(Operand::Scalar(number.unwrap_or(1.0)), Operand::Matrix);
        let scaled = cellwise::binary(pool, BinaryOp::Multiply, Operand::Matrix(&cells(rows)?), scale)?;
        cellwise::unary(pool, UnaryOp::Floor, &scaled)
    };
    let outline = Outline { shape, nonzeros: call.args[0].sparse_nonzeros() };
    match (compress_rows(call.host, outline, &read)?, call.host.overflow()) {
        (Some(compressed), _) => Ok(compressed),
        (None, Some((store, kept_bytes))) if outline.bytes() > kept_bytes && shape.cells() > 0 => {
            let step = (Share::BUFFER.of(pool.budget()) / outline.bytes().div_ceil(shape.rows)).max(1);
            let mut writer = DiskWriter::new(store.scratch(), shape.cols).compressing();
            (0..shape.rows).step_by(step).try_for_each(|top| writer.append(&read(top..shape.rows.min(top + step))?))?;
            Ok(store.hold_on_disk(writer.finish()?))
        }
        (None, _) => read(0..shape.rows).map(Value::from),
    }
}

/// This is `transformencode` with `equi-width` bins on every column.
fn binned(call: &Call) -> Result<Results> {
    let (cells, counts) = (call.matrix(0)?, call.dense(1)?);
    if counts.shape() != Shape::new(1, cells.cols()) {
        bail!(
            Shape,
            "{} must be 1 x {}, with a count for each column, but is {}",
            call.label(1),
            cells.cols(),
            counts.shape()
        );
    }
    if let Some(count) = counts.cells().iter().find(|&&count| !(1.0..=MAX_EXTENT as f64).contains(&count)) {
        bail!(Value, "{} must hold counts from 1 to {MAX_EXTENT}, but one is {count:?}", call.label(1));
    }
    let frame = convert::from_matrix(call.pool, cells)?;
    let entry = |(id, &count)| format!("{{id: {id}, method: equi-width, numbins: {}}}", as_index(count));
    let entries: Vec<String> = (1..=cells.cols()).zip(counts.cells()).map(entry).collect();
    let spec =
        Spec::parse(&format!("{{ids: true, bin: [{}]}}", entries.join(", ")), frame.names(), |error, _, _| error)?;
    let (codes, meta) = transform::encode(call.pool, &frame, &spec, &|_, column| Ok(column))?;
    Ok(smallvec![codes.to_matrix(call.pool)?.into(), meta.into()])
}
