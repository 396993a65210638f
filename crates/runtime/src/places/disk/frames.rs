//! Streaming work that reads or makes a frame.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::{ErrorKind, Result};
use ferrodml_frames::DiskFrame;
use ferrodml_frames::stack::Heading;
use ferrodml_frames::transform::Findings;
use ferrodml_kernels::{Claim, Share};
use ferrodml_ops::builtins::parse_spec;
use ferrodml_ops::split::FrameSurvey;
use ferrodml_ops::{Builtin, Opener, Sandbox, Value};

use super::stream::{Collector, Source, Stream};

/// What a piece is expected to take with its results, in sizes of itself.
pub(super) const PIECE_GROWTH: usize = 4;

enum Table {
    Frame(Arc<DiskFrame>),
    Matrix(Source),
}

impl Table {
    fn bytes_in(&self, rows: Range<usize>) -> usize {
        match self {
            Self::Frame(frame) => frame.bytes_in(rows),
            Self::Matrix(source) => source.row_bytes() * rows.len(),
        }
    }

    fn rows(&self, stream: &Stream, rows: Range<usize>) -> Result<Value> {
        match self {
            Self::Frame(frame) => frame.read(stream.pool, rows, 0..frame.shape().cols).map(Value::from),
            Self::Matrix(source) => source.rows(stream.pool, rows).map(Value::from),
        }
    }
}

/// One that is in memory is written there, and leaves the memory to the results.
pub(super) fn on_disk(stream: &Stream, frame: &Value) -> Result<Arc<DiskFrame>> {
    let store = stream.request.store();
    if let Value::Held(held) = frame {
        store.evict(held)?;
        held.copy_from_cluster(stream.pool, store.scratch())?;
        if let Some(on_disk) = held.frame_on_disk() {
            return Ok(on_disk);
        }
    }
    let Value::Frame(frame) = stream.request.host().fetch(frame.clone())? else { unreachable!("it is a frame") };
    DiskFrame::write(store.scratch(), &frame).map(Arc::new)
}

/// A result that is on disk, or in memory if it is small.
pub(super) fn result(stream: &Stream, frame: DiskFrame) -> Result<Value> {
    if frame.bytes() <= stream.kept_bytes() {
        return frame.load(stream.pool).map(Value::from);
    }
    Ok(stream.request.store().hold_disk_frame(frame.into()))
}

/// Runs `work` on bands of the tables, which have equally many rows, each with the number of its first row.
/// It gives `take` the results from the top down.
pub(super) fn in_bands<T: Send>(
    stream: &Stream,
    (tables, growth): (&[&Value], usize),
    work: impl Fn(usize, Vec<Value>) -> Result<T> + Sync,
    take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let (rows, bytes) =
        (tables[0].shape().map_or(0, |shape| shape.rows), tables.iter().map(|own| own.bytes()).sum::<usize>());
    let table = |value: &&Value| match value.matrix_shape() {
        Some(_) => stream.source(value).map(Table::Matrix),
        None => on_disk(stream, value).map(Table::Frame),
    };
    let tables = tables.iter().map(table).collect::<Result<Vec<_>>>()?;
    let (row_bytes, most) = (bytes.div_ceil(rows), Share::PIECE.of(stream.pool.budget()) / growth);
    let step =
        stream.pieces(rows, row_bytes, 0).piece_rows.min(stream.large_pieces(rows, growth * row_bytes).piece_rows);
    let mut uncut: Vec<_> = match &tables[0] {
        Table::Frame(frame) if stream.kept_bytes() > 0 => frame.bands(frame.bytes().div_ceil(rows) * step, most),
        _ => (0..rows).step_by(step).map(|top| top..rows.min(top + step)).collect(),
    };
    // Rows of text differ in size, and so may those of the other tables.
    let mut bands = Vec::new();
    while let Some(band) = uncut.pop() {
        if band.len() > 1 && tables.iter().map(|table| table.bytes_in(band.clone())).sum::<usize>() > 2 * most {
            let middle = band.start.midpoint(band.end);
            uncut.extend([band.start..middle, middle..band.end]);
        } else {
            bands.push(band);
        }
    }
    bands.reverse();
    let run = |band: usize| {
        let rows = &bands[band];
        let pieces = tables.iter().map(|table| table.rows(stream, rows.clone())).collect::<Result<_>>()?;
        work(rows.start, pieces).map_err(|error| error.below(rows.start))
    };
    stream.run_each(bands.len(), growth * bytes.div_ceil(bands.len()), run, take)
}

/// Nothing if the pieces of a frame differ in their number of columns.
pub(super) fn map(stream: &Stream, builtin: Builtin, args: &[Value], cut: &[usize]) -> Result<Option<Value>> {
    match map_in_bands(stream, builtin, args, (cut, PIECE_GROWTH)) {
        // Codes may become long texts.
        Err(error) if error.kind() == ErrorKind::Memory => {
            map_in_bands(stream, builtin, args, (cut, 64 * PIECE_GROWTH))
        }
        outcome => outcome,
    }
}

fn map_in_bands(
    stream: &Stream,
    builtin: Builtin,
    args: &[Value],
    (cut, growth): (&[usize], usize),
) -> Result<Option<Value>> {
    let (pool, scratch) = (stream.pool, stream.request.store().scratch());
    let (mut wholes, mut opener) = (args.to_vec(), Opener::new(pool));
    cut.iter().for_each(|&position| wholes[position] = Value::Unset);
    wholes.iter_mut().try_for_each(|whole| opener.open(whole))?;
    let work = |_, pieces: Vec<Value>| {
        let (host, mut args) = (Sandbox::new(pool.clone()), wholes.clone());
        cut.iter().zip(pieces).for_each(|(&position, piece)| args[position] = piece);
        let result = builtin.invoke(&host, &mut args, &[], 1)?.remove(0);
        host.take_warnings().iter().for_each(|message| stream.request.host().warn(message));
        Ok((result.head().map(|frame| Heading::of(&frame)), result))
    };
    let (mut matrix, mut frame, mut fits) = (Collector::new(stream, 0), None::<(Heading, DiskFrame)>, true);
    in_bands(stream, (&cut.iter().map(|&position| &args[position]).collect::<Vec<_>>(), growth), work, |piece| {
        match (piece, frame.take()) {
            ((_, Value::Matrix(rows)), _) => matrix.push(rows)?,
            ((Some(heading), Value::Frame(rows)), None) if fits => {
                frame = Some((heading, DiskFrame::write(scratch, &rows)?))
            }
            ((Some(below), Value::Frame(rows)), Some((above, mut stored)))
                if let Some(heading) = above.clone().above(&below) =>
            {
                stored.append(scratch, rows.rows(), rows.columns())?;
                frame = Some((heading, stored));
            }
            _ => fits = false,
        }
        Ok(())
    })?;
    match frame {
        _ if !fits => Ok(None),
        Some((heading, stored)) => result(stream, stored.with_head(heading.head)).map(Some),
        None => matrix.finish().map(Some),
    }
}

pub(super) fn survey(stream: &Stream, frame: &Value, spec: &str) -> Result<FrameSurvey> {
    let (pool, head) = (stream.pool, Arc::new(frame.head().expect("it is a frame").head()));
    let spec = parse_spec(spec, head.names())?;
    let work = |_, pieces: Vec<Value>| Findings::of(pool, &pieces[0].head().expect("it is a frame"), &spec);
    let (mut parts, mut merged_bytes, mut bytes, mut claim) = (Vec::new(), 0, 0, Claim::new(pool));
    let bytes_of = |part: &[Findings]| part.iter().map(Findings::bytes).sum::<usize>();
    in_bands(stream, (&[frame], PIECE_GROWTH), work, |part| {
        bytes += bytes_of(&part);
        parts.push(part);
        // Merging whenever they have doubled keeps both the time and the memory in proportion.
        if bytes > 2 * merged_bytes {
            parts = vec![Findings::merged(pool, head.cols(), &parts)?];
            merged_bytes = bytes_of(&parts[0]);
            bytes = merged_bytes;
        }
        claim.cover(2 * bytes)
    })?;
    Ok(FrameSurvey { head, parts })
}

pub(super) fn part(stream: &Stream, frame: &Value, rows: Range<usize>, cols: &[usize]) -> Result<Value> {
    result(stream, on_disk(stream, frame)?.part(rows, cols)?)
}

pub(super) fn stack(stream: &Stream, frames: &[Value]) -> Result<Value> {
    let mut stacked = Arc::unwrap_or_clone(on_disk(stream, &frames[0])?);
    frames[1..].iter().try_for_each(|below| stacked.extend(&*on_disk(stream, below)?))?;
    result(stream, stacked)
}
