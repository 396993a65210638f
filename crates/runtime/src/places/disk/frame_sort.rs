//! Sorting a frame on disk. Its rows are dealt into a few ranges of their order, again and again until each fits.

use ferrodml_error::Result;
use ferrodml_frames::sort::{self, Ranges};
use ferrodml_frames::{DiskFrame, stack};
use ferrodml_kernels::Share;
use ferrodml_kernels::sort::{Buckets, sampled_rows};
use ferrodml_ops::Value;

use super::frames::{PIECE_GROWTH, in_bands, on_disk, result};
use super::stream::Stream;

/// Each band adds a chunk to every column of every range, so more would make the chunks tiny.
const MOST_RANGES: usize = 16;
/// What sorting takes for each row.
const KEY_BYTES: usize = 64;

pub(super) fn sort(stream: &Stream, frame: &Value, by: usize, descending: bool) -> Result<Value> {
    let (scratch, whole) = (stream.request.store().scratch(), on_disk(stream, frame)?);
    scratch.check_room(whole.bytes().saturating_mul(2))?;
    let fitting = if stream.kept_bytes() == 0 { whole.bytes() / 2 } else { Share::PIECE.of(stream.pool.budget()) };
    // The first range is last.
    let (mut sorted, mut unsorted) = (DiskFrame::write(scratch, whole.head())?, vec![DiskFrame::clone(&whole)]);
    while let Some(range) = unsorted.pop() {
        stream.request.host().check_cancelled()?;
        let rows = range.shape().rows;
        let bytes = range.bytes() + KEY_BYTES * rows;
        if bytes <= fitting || rows <= 1 {
            let part = sort::by_column(&range.load(stream.pool)?, by, descending)?;
            sorted.append(scratch, rows, part.columns())?;
        } else {
            let count = (2 * bytes / fitting.max(1)).clamp(2, MOST_RANGES);
            unsorted.extend(dealt(stream, range, (by, descending), count)?.into_iter().rev());
        }
    }
    result(stream, sorted)
}

/// Into at least two ranges and at most `count`.
fn dealt(stream: &Stream, frame: DiskFrame, (by, descending): (usize, bool), count: usize) -> Result<Vec<DiskFrame>> {
    let (store, rows) = (stream.request.store(), frame.shape().rows);
    let (keys, step) = (frame.part(0..rows, &[by])?, (rows / (count * Buckets::SAMPLED_ROWS / 4)).max(1));
    let (key_head, mut sample) = (keys.head().clone(), Vec::new());
    let pick = |top: usize, pieces: Vec<Value>| {
        let band = pieces[0].head().expect("it is a frame");
        sort::gathered(&band, &sampled_rows(top..top + band.rows(), step).map(|row| row - top).collect::<Vec<_>>())
    };
    in_bands(stream, (&[&store.hold_disk_frame(keys.into())], PIECE_GROWTH), pick, |picked| {
        sample.push(picked);
        Ok(())
    })?;
    let numbers: Vec<_> = sampled_rows(0..rows, step).collect();
    let ranges = Ranges::new(stack::under(&key_head, &sample)?.column(0), &numbers, count, descending)?;
    let mut dealt = vec![DiskFrame::write(store.scratch(), frame.head())?; ranges.count()];
    let deal = |top, pieces: Vec<Value>| ranges.distribute(&pieces[0].head().expect("it is a frame"), by, top);
    in_bands(stream, (&[&store.hold_disk_frame(frame.into())], PIECE_GROWTH), deal, |shares| {
        let mut pairs = dealt.iter_mut().zip(shares);
        pairs.try_for_each(|(range, share)| range.append(store.scratch(), share.rows(), share.columns()))
    })?;
    Ok(dealt)
}
