//! Making a federated value from its shards.

use std::ops::Range;

use ferrodml_error::{Result, bail, error};
use ferrodml_io::{DataType, Shard, extent};
use ferrodml_kernels::{Matrix, Shape};
use ferrodml_ops::{Cells, Value};

use super::dispatch::Dispatch;
use super::sharded::{Sharded, Strip};
use crate::Address;
use crate::protocol::{Action, Command};

const MOST_SHARDS: usize = 1024;

impl Dispatch<'_> {
    pub fn federate(&self, shards: &[Shard], cells: Cells) -> Result<Value> {
        check(shards, cells)?;
        let addresses = shards.iter().map(|shard| shard.address.parse()).collect::<Result<Vec<Address>>>()?;
        let links = self.coordinator.links(&addresses)?;
        let (tiles, files) = match cells {
            Cells::Files(data_type) => {
                let read = |(shard, link): (&Shard, _)| {
                    let action = Action::Read { path: shard.path.clone(), data_type, shape: shape_of(shard) };
                    (link, Command { action, operands: Vec::new() })
                };
                let tables = self.store(shards.iter().zip(links).map(read).collect())?;
                (tables.into_iter().map(|table| Strip::of([table])).collect(), Some(shards.to_vec()))
            }
            Cells::Local(table) => {
                let parts =
                    shards.iter().zip(links).map(|(shard, link)| (link, shard.rows.clone(), shard.cols.clone()));
                self.request.fetch_from_sites(table)?;
                (self.send(table, &parts.collect::<Vec<_>>())?, None)
            }
        };
        let mut edges: Vec<_> = shards.iter().flat_map(|shard| [shard.cols.start, shard.cols.end]).chain([0]).collect();
        edges.sort_unstable();
        edges.dedup();
        let strips = edges.windows(2).map(|pair| self.strip(shards, &tiles, pair[0]..pair[1]));
        Ok(self.publish(Sharded { files, ..Sharded::new(strips.collect::<Result<_>>()?) }))
    }

    /// The columns `cols`, within which no shard starts or ends.
    fn strip(&self, shards: &[Shard], tiles: &[Strip], cols: Range<usize>) -> Result<Strip> {
        let mut covering: Vec<_> =
            shards.iter().zip(tiles).filter(|(shard, _)| shard.cols.contains(&cols.start)).collect();
        covering.sort_by_key(|(shard, _)| shard.rows.start);
        let mut strip = Strip(Vec::new());
        let (gap, mut top) = (|rows| self.zeros(shards, tiles, rows, cols.clone()), 0);
        for (shard, tile) in covering {
            strip.0.extend(gap(top..shard.rows.start)?);
            strip.0.extend(self.columns(tile, cols.start - shard.cols.start..cols.end - shard.cols.start)?.0);
            top = shard.rows.end;
        }
        strip.0.extend(gap(top..extent(shards).rows)?);
        if !strip.is_uniform() {
            let types = |strip: &Strip| {
                strip.head().iter().flat_map(|head| head.columns()).map(|own| own.kind().name()).collect::<Vec<_>>()
            };
            let each =
                shards.iter().zip(tiles).map(|(shard, tile)| format!("{} has {}", shard.path, types(tile).join(", ")));
            bail!(
                Type,
                "the shards of a frame must agree on the types of its columns, but {}",
                each.collect::<Vec<_>>().join("; ")
            );
        }
        Ok(strip)
    }

    /// The cells that no shard covers are kept by a site that has others of their first row.
    fn zeros(
        &self,
        shards: &[Shard],
        tiles: &[Strip],
        rows: Range<usize>,
        cols: Range<usize>,
    ) -> Result<Vec<super::sharded::Band>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        if tiles[0].head().is_some() {
            bail!(
                Shape,
                "the shards of a frame must cover it, but none has the row {} of column {}",
                rows.start + 1,
                cols.start + 1
            );
        }
        let keeper = &tiles[shards.iter().position(|shard| shard.rows.contains(&rows.start)).unwrap_or(0)];
        let row = Matrix::zeros(self.pool, Shape::new(1, cols.len()))?;
        let command = Command {
            action: Action::Keep,
            operands: vec![crate::protocol::Operand::Repeated(row.into(), rows.len())],
        };
        Ok(Strip::of(self.store(vec![(keeper.0[0].link().clone(), command)])?).0)
    }
}

fn shape_of(shard: &Shard) -> Shape {
    Shape::new(shard.rows.len(), shard.cols.len())
}

fn check(shards: &[Shard], cells: Cells) -> Result<()> {
    if !(1..=MOST_SHARDS).contains(&shards.len()) {
        bail!(Limit, "a federated value has from 1 to {MOST_SHARDS} shards, not {}", shards.len());
    }
    let overlap = |a: &Range<usize>, b: &Range<usize>| a.start < b.end && b.start < a.end;
    for (shard @ Shard { address, path, rows, cols }, number) in shards.iter().zip(1..) {
        if shape_of(shard).cells() == 0 {
            let (start, end) = ((rows.start, cols.start), (rows.end, cols.end));
            return Err(error!(Shape, "shard {number} has no cells: it is from {start:?} to {end:?}")
                .with_help("a range starts at 0 and excludes its end, as in `list(0, 0), list(70, 6)`"));
        }
        if let Some(other) =
            shards[..number - 1].iter().position(|own| overlap(&own.rows, rows) && overlap(&own.cols, cols))
        {
            bail!(Shape, "the ranges of the shards {} and {number} overlap", other + 1);
        }
        match cells {
            Cells::Files(DataType::Matrix | DataType::Frame) if path.is_empty() => {
                bail!(Value, "the address {address:?} of shard {number} names no file, as `host:8001/X.csv` does")
            }
            Cells::Local(_) if !path.is_empty() => {
                bail!(Value, "with `local_matrix` an address names no file, but shard {number} has {path:?}")
            }
            _ => {}
        }
    }
    let whole = extent(shards).checked()?;
    match cells {
        Cells::Local(table) if table.shape().is_some_and(|own| own.rows < whole.rows || own.cols < whole.cols) => {
            bail!(Shape, "the ranges reach to {whole}, but `local_matrix` is {}", table.describe())
        }
        _ => Ok(()),
    }
}
