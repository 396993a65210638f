//! One piece of work on its way to the sites: what all its forms need.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::Result;
use ferrodml_kernels::parallel::lock;
use ferrodml_kernels::{Matrix, Pool, Shape, index};
use ferrodml_ops::primitive::Primitive;
use ferrodml_ops::{Builtin, Home, Value};
use ferrodml_runtime::{Request, Work};

use super::Coordinator;
use super::exchange::{Order, Received, exchange, unexpected};
use super::link::Link;
use super::sharded::{Band, Sharded, Stored, Strip};
use crate::protocol::{Action, Command, Operand, has_equal_rows};

pub struct Dispatch<'a> {
    pub coordinator: &'a Coordinator,
    pub request: &'a Request<'a>,
    pub pool: &'a Pool,
}

impl<'a> Dispatch<'a> {
    pub fn new(coordinator: &'a Coordinator, request: &'a Request<'a>) -> Self {
        Self { coordinator, request, pool: request.store().pool() }
    }

    pub fn exchange(&self, orders: Vec<Order>) -> Result<Vec<Vec<Received>>> {
        if !orders.is_empty() {
            *lock(&self.coordinator.operators).entry(self.request.work.to_string()).or_default() += 1;
            self.request.explain(|| {
                let sites: std::collections::BTreeSet<_> = orders.iter().map(|own| own.0.address.to_string()).collect();
                format!("runs at {}", sites.into_iter().collect::<Vec<_>>().join(" and "))
            });
        }
        exchange(self.pool, orders, &|message| self.request.host().warn(message))
    }

    /// The one table that each order leaves at its site.
    pub fn store(&self, orders: Vec<Order>) -> Result<Vec<Arc<Stored>>> {
        let links: Vec<_> = orders.iter().map(|(link, _)| link.clone()).collect();
        let stored = |(mut answers, link): (Vec<_>, Arc<Link>)| match answers.pop() {
            Some(Received::Stored(stored)) => Ok(stored),
            _ => Err(unexpected(&link)),
        };
        self.exchange(orders)?.into_iter().zip(links).map(stored).collect()
    }

    /// The strip of what `action` makes of each band. `others` are the operands after that.
    pub fn each_band(&self, strip: &Strip, action: &Action, others: &[Operand]) -> Result<Strip> {
        self.store(strip.0.iter().map(|band| order(band, action.clone(), others)).collect()).map(Strip::of)
    }

    /// A handle for a variable.
    pub fn publish(&self, sharded: Sharded) -> Value {
        let (outline, store, is_frame) = (sharded.outline(), self.request.store(), sharded.strips[0].head().is_some());
        let home = Home::Remote(Arc::new(sharded));
        if is_frame { store.hold_frame_at(outline.shape, home) } else { store.hold_at(outline, home) }
    }

    /// As [`Self::publish`], for a matrix of one strip that may have no rows.
    pub fn publish_strip(&self, strip: Strip, cols: usize) -> Result<Value> {
        if strip.0.is_empty() || cols == 0 {
            let rows = strip.0.iter().map(|band| band.rows.len()).sum();
            return Matrix::zeros(self.pool, Shape::new(rows, cols)).map(Value::from);
        }
        Ok(self.publish(Sharded::new(vec![strip])))
    }

    /// Some rows of a table of the coordinator's. Equal rows travel as one, so constants cost no traffic.
    pub fn local_rows(&self, table: &Value, rows: Range<usize>, cols: Range<usize>) -> Result<Operand> {
        let host = self.request.host();
        let is_whole = table.shape() == Some(Shape::new(rows.len(), cols.len()));
        Ok(match host.fetch(if is_whole { table.clone() } else { host.part(table, rows.clone(), cols.clone())? })? {
            Value::Matrix(matrix) if has_equal_rows(&matrix) => {
                Operand::Repeated(index::slice(self.pool, &matrix, 0..1, 0..cols.len())?.into(), rows.len())
            }
            part => Operand::Rows(part),
        })
    }

    /// Sends a part of a table of the coordinator's to each of these sites, which keep it.
    pub fn send(&self, table: &Value, parts: &[(Arc<Link>, Range<usize>, Range<usize>)]) -> Result<Vec<Strip>> {
        let row_bytes = table.bytes().div_ceil(table.shape().map_or(1, |shape| shape.rows)).max(1);
        let (mut strips, mut rest) = (vec![Strip(Vec::new()); parts.len()], parts.to_vec());
        while rest.iter().any(|(_, rows, _)| !rows.is_empty()) {
            let (mut orders, mut positions) = (Vec::new(), Vec::new());
            for (position, (link, rows, cols)) in rest.iter_mut().enumerate().filter(|(_, own)| !own.1.is_empty()) {
                let count = (link.terms()?.longest_request / 4 / row_bytes).clamp(1, rows.len());
                let operands = vec![self.local_rows(table, rows.start..rows.start + count, cols.clone())?];
                orders.push((link.clone(), Command { action: Action::Keep, operands }));
                positions.push(position);
                rows.start += count;
            }
            for (position, stored) in positions.into_iter().zip(self.store(orders)?) {
                strips[position].0.extend(Strip::of([stored]).0);
            }
        }
        Ok(strips)
    }

    /// A part of the work, wherever that is best done.
    pub fn primitive(&self, primitive: Primitive, args: &[&Value]) -> Result<Value> {
        let mut args: Vec<_> = args.iter().copied().cloned().collect();
        Ok(self.request.perform(Work::Primitive(primitive), &mut args)?.remove(0))
    }

    pub fn transposed(&self, value: &Value) -> Result<Value> {
        if value.matrix_shape().is_some() { self.primitive(Primitive::Transpose, &[value]) } else { Ok(value.clone()) }
    }

    /// `cbind` or `rbind` of any number of parts but none.
    pub fn bound(&self, builtin: Builtin, mut parts: Vec<Value>) -> Result<Value> {
        if parts.len() == 1 { Ok(parts.remove(0)) } else { self.request.host().perform(builtin, &mut parts) }
    }
}

/// For the site of `band`, which is the first operand.
pub fn order(band: &Band, action: Action, others: &[Operand]) -> Order {
    (band.link().clone(), Command { action, operands: [&[band.operand()], others].concat() })
}

/// The operand that the others are brought to: a private one, since that cannot move, or else the largest.
pub fn lead<'v>(values: impl IntoIterator<Item = &'v Value>) -> Option<(&'v Value, Arc<Sharded>)> {
    let federated =
        values.into_iter().filter(|value| value.is_at_sites()).filter_map(|own| Some((own, Sharded::of(own)?)));
    federated.min_by_key(|(value, sharded)| std::cmp::Reverse((sharded.privacy(), value.bytes())))
}
