//! Slices, assignments and joins. Most of them only rearrange bands, and no site hears of them.

use std::ops::Range;

use ferrodml_error::Result;
use ferrodml_kernels::{Matrix, Shape};
use ferrodml_ops::indexing::Selection;
use ferrodml_ops::split::{Kernel, Parts, Split};
use ferrodml_ops::{Builtin, Value, frame_access};
use ferrodml_runtime::Work;

use super::dispatch::{Dispatch, lead};
use super::sharded::{Sharded, Strip};
use crate::protocol::Action;

/// A loop that assigns to single rows would make ever more. Beyond this, the matrix is fetched.
const MOST_BANDS: usize = 1 << 12;

impl Dispatch<'_> {
    pub fn turn(&self, matrix: &Value) -> Option<Value> {
        let (_, sharded) = lead([matrix])?;
        Some(self.publish(Sharded { is_transposed: !sharded.is_transposed, ..Sharded::new(sharded.strips.clone()) }))
    }

    pub fn columns(&self, strip: &Strip, cols: Range<usize>) -> Result<Strip> {
        let action = match strip.head() {
            _ if cols.len() == strip.shape().cols => return Ok(strip.clone()),
            Some(_) => Action::FrameColumns(cols.collect()),
            None => Action::Map { kernel: Kernel::Columns(cols), top: 0 },
        };
        self.each_band(strip, &action, &[])
    }

    pub fn slice(&self, matrix: &Value, rows: Range<usize>, cols: Range<usize>) -> Result<Option<Value>> {
        let Some((_, sharded)) = lead([matrix]) else { return Ok(None) };
        if rows.is_empty() || cols.is_empty() {
            return Ok(Some(Matrix::zeros(self.pool, Shape::new(rows.len(), cols.len()))?.into()));
        }
        let (rows, cols) = if sharded.is_transposed { (cols, rows) } else { (rows, cols) };
        let part = |(own, strip): (Range<usize>, &Strip)| {
            let shared = own.start.max(cols.start)..own.end.min(cols.end);
            (!shared.is_empty())
                .then(|| self.columns(&strip.slice(&rows), shared.start - own.start..shared.end - own.start))
        };
        let strips = sharded.placed().filter_map(part).collect::<Result<_>>()?;
        Ok(Some(self.publish(Sharded { is_transposed: sharded.is_transposed, ..Sharded::new(strips) })))
    }

    pub fn slice_frame(&self, frame: &Value, rows: Selection, cols: Selection) -> Result<Option<Value>> {
        use ferrodml_ops::indexing::{Axis, resolve};
        let Some((_, sharded)) = lead([frame]) else { return Ok(None) };
        let Some((strip, head)) = sharded.by_rows().zip(sharded.head()) else { return Ok(None) };
        let (rows, cols) =
            (resolve(rows, strip.shape().rows, Axis::Rows)?, frame_access::resolve_columns(&head, cols)?);
        if rows.is_empty() || cols.is_empty() {
            return Ok(None);
        }
        let is_whole = cols.iter().copied().eq(0..head.cols());
        let strip = strip.slice(&rows);
        let strip = if is_whole { strip } else { self.each_band(&strip, &Action::FrameColumns(cols), &[])? };
        Ok(Some(self.publish(Sharded::new(vec![strip]))))
    }

    /// The target is joined anew from the content and what lies around it.
    pub fn assign(
        &self,
        target: &Value,
        rows: Range<usize>,
        cols: Range<usize>,
        content: &Value,
    ) -> Result<Option<Value>> {
        let Some(whole) = target.matrix_shape().filter(|_| target.is_at_sites() || content.is_private()) else {
            return Ok(None);
        };
        let joined = |builtin, before: [Range<usize>; 2], middle, after: [Range<usize>; 2]| {
            let part = |[rows, cols]: [Range<usize>; 2]| {
                (!rows.is_empty() && !cols.is_empty()).then(|| self.host().part(target, rows, cols))
            };
            self.bound(builtin, part(before).into_iter().chain([Ok(middle)]).chain(part(after)).collect::<Result<_>>()?)
        };
        let content = content.number().map_or(content.clone(), |cell| Matrix::one_cell(cell).into());
        let middle =
            joined(Builtin::Cbind, [rows.clone(), 0..cols.start], content, [rows.clone(), cols.end..whole.cols])?;
        joined(Builtin::Rbind, [0..rows.start, 0..whole.cols], middle, [rows.end..whole.rows, 0..whole.cols]).map(Some)
    }

    /// `cbind` or `rbind` of matrices whose shapes fit.
    pub fn bind(&self, builtin: Builtin, parts: &[Value]) -> Result<Option<Value>> {
        let Some((_, leader)) = lead(parts) else { return Ok(None) };
        let parts: Vec<_> =
            parts.iter().filter(|part| part.shape().is_some_and(|own| own.cells() > 0)).cloned().collect();
        if leader.is_transposed {
            let turned = parts.iter().map(|part| self.transposed(part)).collect::<Result<_>>()?;
            let other = if builtin == Builtin::Rbind { Builtin::Cbind } else { Builtin::Rbind };
            return self.transposed(&self.bound(other, turned)?).map(Some);
        }
        if builtin == Builtin::Rbind { self.stack(&leader, &parts) } else { self.adjoin(&leader, parts) }
    }

    /// A local part goes to the sites of the rows above it.
    fn stack(&self, leader: &Sharded, parts: &[Value]) -> Result<Option<Value>> {
        let mut strips = vec![Strip(Vec::new()); leader.strips.len()];
        let widths = |sharded: &Sharded| sharded.placed().map(|(cols, _)| cols).collect::<Vec<_>>();
        for part in parts {
            let own = match Sharded::of(part).filter(|own| !own.is_transposed && widths(own) == widths(leader)) {
                Some(own) => own.strips.clone(),
                None => {
                    self.request.fetch_from_sites(part)?;
                    let place = |((cols, first), above): ((_, &Strip), &Strip)| {
                        (
                            above.0.last().unwrap_or(&first.0[0]).link().clone(),
                            0..part.shape().map_or(0, |own| own.rows),
                            cols,
                        )
                    };
                    self.send(part, &leader.placed().zip(&strips).map(place).collect::<Vec<_>>())?
                }
            };
            strips.iter_mut().zip(own).for_each(|(strip, own)| strip.0.extend(own.0));
        }
        let sharded = Sharded::new(strips);
        Ok((sharded.bands().count() <= MOST_BANDS).then(|| self.publish(sharded)))
    }

    /// Parts whose rows are at the same sites become one strip there. Others stay strips of their own.
    fn adjoin(&self, leader: &Sharded, mut parts: Vec<Value>) -> Result<Option<Value>> {
        let is_apart = |part: &Value| {
            let Some((_, own)) = lead([part]).filter(|(_, own)| !own.is_transposed) else { return false };
            own.by_rows().is_none_or(|own| !own.is_beside(&leader.strips[0]))
        };
        if parts.len() == 1 {
            return Ok(parts.pop());
        }
        if !parts.iter().any(is_apart) {
            let work = Work::Builtin { builtin: Builtin::Cbind, rest_names: &[], wanted: 1 };
            let Some(Split::Map(map)) = work.split(self.host(), &mut parts)? else { return Ok(None) };
            return Ok(self.map(&map, &mut parts)?.and_then(|mut results| results.pop()));
        }
        let mut strips: Vec<Strip> = Vec::new();
        for part in &parts {
            if let Some(own) = Sharded::of(part).filter(|own| !own.is_transposed) {
                strips.extend(own.strips.iter().cloned());
                continue;
            }
            self.request.fetch_from_sites(part)?;
            let (beside, cols) = (strips.last().unwrap_or(&leader.strips[0]), part.shape().map_or(0, |own| own.cols));
            let places: Vec<_> = beside.placed().map(|(rows, band)| (band.link().clone(), rows, 0..cols)).collect();
            strips.push(Strip(self.send(part, &places)?.into_iter().flat_map(|strip| strip.0).collect()));
        }
        let sharded = Sharded::new(strips);
        Ok((sharded.bands().count() <= MOST_BANDS).then(|| self.publish(sharded)))
    }

    /// Only if no new row has cells of two bands.
    pub fn reshape(&self, matrix: &Value, shape: Shape) -> Result<Option<Value>> {
        let Some(strip) = lead([matrix]).and_then(|(_, own)| own.by_rows().cloned()) else { return Ok(None) };
        let cols = strip.shape().cols;
        if cols == shape.cols {
            return Ok(Some(matrix.clone()));
        }
        if !strip.0.iter().all(|band| (band.rows.len() * cols).is_multiple_of(shape.cols)) {
            return Ok(None);
        }
        self.publish_strip(self.each_band(&strip, &Action::Reshape(shape.cols), &[])?, shape.cols).map(Some)
    }

    pub fn reverse(&self, matrix: &Value) -> Result<Option<Value>> {
        let Some((_, sharded)) = lead([matrix]).filter(|(_, own)| !own.is_transposed) else { return Ok(None) };
        let reversed =
            |strip: &Strip| self.each_band(&Strip(strip.0.iter().rev().cloned().collect()), &Action::Reverse, &[]);
        Ok(Some(self.publish(Sharded::new(sharded.strips.iter().map(reversed).collect::<Result<_>>()?))))
    }
}
