//! Values as bytes: for the cache and its keys, and between Spark's processes.
//!
//! Only the build that wrote them reads them.

use std::io::{self, Read, Take, Write};
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use ferrodml_error::{Error, Result, bail, error};
use ferrodml_frames::{Column, ColumnType, Frame, Metadata};
use ferrodml_kernels::compressed::{self, Compressed, Plan, Segment};
use ferrodml_kernels::disk::{DiskMatrix, DiskWriter};
use ferrodml_kernels::{Dense, Matrix, Pool, Shape, Share, Sparse, reshape};

use crate::{Home, List, Store, Value};

mod tag {
    pub const UNSET: u8 = 0;
    pub const INT: u8 = 1;
    pub const DOUBLE: u8 = 2;
    pub const BOOL: u8 = 3;
    pub const STRING: u8 = 4;
    pub const DENSE: u8 = 5;
    pub const SPARSE: u8 = 6;
    /// A number of matrices, one below another.
    pub const STACK: u8 = 7;
    pub const FRAME: u8 = 8;
    pub const LIST: u8 = 9;
    /// A key, then the value that has it.
    pub const KEYED: u8 = 10;
    pub const COMPRESSED: u8 = 11;
    /// A plain matrix that travels compressed.
    pub const SHRUNK: u8 = 12;
}

pub fn write(value: &Value, pool: &Pool, out: &mut dyn Write) -> Result<()> {
    Encoder { pool, out }.value(value)
}

/// As [`write`], for bytes that are sent or kept for long. A large matrix is compressed if that pays.
pub fn write_compactly(value: &Value, pool: &Pool, out: &mut dyn Write) -> Result<()> {
    const LEAST_CELLS: usize = 1 << 17;
    let (uncounted, options) = (Pool::new(usize::MAX), compressed::Options::default());
    if let Value::Matrix(matrix) = value
        && matrix.stored_count() >= LEAST_CELLS
        && let Some(plan) = Plan::if_it_pays(&uncounted, options, matrix)?
    {
        return Encoder { pool, out }
            .compressed(tag::SHRUNK, &plan.encode(&uncounted, &compressed::rows_of(&uncounted, matrix))?);
    }
    write(value, pool, out)
}

/// Any bytes give a value or an error. What was behind a handle needs a `store`.
pub fn read(input: &mut Take<impl Read>, pool: &Pool, store: Option<&Store>) -> Result<Value> {
    Decoder { pool, store, input }.value(0)
}

/// As [`read`], for a plain matrix or frame alone. It takes little more memory than its bytes.
pub fn read_table(input: &mut Take<impl Read>, pool: &Pool) -> Result<Value> {
    let mut decoder = Decoder { pool, store: None, input };
    match decoder.item::<u8>()? {
        tag::DENSE => decoder.dense().map(Value::from),
        tag::SPARSE => decoder.sparse().map(Value::from),
        tag::FRAME => decoder.frame().map(Value::from),
        _ => Err(damaged()),
    }
}

fn from_io(cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| error!(File, "{cause}"))
}

struct Encoder<'a> {
    pool: &'a Pool,
    out: &'a mut dyn Write,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Unset => self.head(tag::UNSET, &[]),
            Value::Int(int) => self.head(tag::INT, &[*int as u64]),
            Value::Double(double) => self.head(tag::DOUBLE, &[double.to_bits()]),
            Value::Bool(truth) => self.head(tag::BOOL, &[(*truth).into()]),
            Value::String(text) => self.head(tag::STRING, &[]).and_then(|()| self.array(text.as_bytes())),
            Value::Matrix(matrix) => self.matrix(matrix),
            Value::Frame(frame) => self.frame(frame),
            Value::List(list) => {
                self.head(tag::LIST, &[list.items.len() as u64, list.names.is_some().into()])?;
                list.names.iter().flatten().try_for_each(|name| self.array(name.as_bytes()))?;
                list.items.iter().try_for_each(|item| self.value(item))
            }
            Value::Held(held) => {
                held.key.get().map_or(Ok(()), |&key| self.head(tag::KEYED, &[key as u64, (key >> 64) as u64]))?;
                match (held.nearest(), held.in_blocks()) {
                    (Home::Compressed(matrix), _) => self.compressed(tag::COMPRESSED, &matrix),
                    (_, Some(matrix)) => self.stack(&matrix, value.bytes()),
                    _ => self.value(&held.fetch(self.pool)?),
                }
            }
            _ => bail!(Unsupported, "{} cannot be stored or sent", value.describe()),
        }
    }

    fn matrix(&mut self, matrix: &Matrix) -> Result<()> {
        self.head(
            if matrix.is_sparse() { tag::SPARSE } else { tag::DENSE },
            &[matrix.rows() as u64, matrix.cols() as u64],
        )?;
        if let Matrix::Sparse(sparse) = matrix {
            self.array(sparse.offsets())?;
            self.array(sparse.columns())?;
        }
        self.array(matrix.stored())
    }

    fn compressed(&mut self, tag: u8, matrix: &Compressed) -> Result<()> {
        self.head(tag, &[matrix.segments().count() as u64, matrix.shape().cols as u64])?;
        matrix.segments().try_for_each(|segment| self.array(&segment.to_bytes()))
    }

    fn stack(&mut self, matrix: &DiskMatrix, bytes: usize) -> Result<()> {
        let rows = matrix.shape().rows;
        let step = rows.div_ceil(bytes.div_ceil(Share::PIECE.of(self.pool.budget()) + 1).max(1)).max(1);
        self.head(tag::STACK, &[rows.div_ceil(step) as u64, matrix.shape().cols as u64, bytes as u64])?;
        for top in (0..rows).step_by(step) {
            self.matrix(&matrix.read(self.pool, top..rows.min(top + step))?)?;
        }
        Ok(())
    }

    fn frame(&mut self, frame: &Frame) -> Result<()> {
        self.head(tag::FRAME, &[frame.rows() as u64, frame.cols() as u64])?;
        for (name, column) in frame.names().iter().zip(frame.columns()) {
            let Metadata { distinct, replacement, is_inferred } = &column.metadata;
            let kind = ColumnType::ALL.iter().position(|&kind| kind == column.kind()).unwrap_or_default();
            let (distinct, runs) = (distinct.map_or(0, |count| count as u64 + 1), column.raw_runs().count() as u64);
            self.head(kind as u8, &[u64::from(*is_inferred), distinct, runs])?;
            self.array(name.as_bytes())?;
            self.value(&replacement.clone().map_or(Value::Unset, Value::from))?;
            column.raw_runs().flatten().try_for_each(|part| self.array(part))?;
        }
        Ok(())
    }

    fn head(&mut self, tag: u8, words: &[u64]) -> Result<()> {
        self.out.write_all(&[tag]).and_then(|()| self.out.write_all(cast_slice(words))).map_err(from_io)
    }

    fn array<T: Pod>(&mut self, items: &[T]) -> Result<()> {
        let count = (items.len() as u64).to_ne_bytes();
        self.out.write_all(&count).and_then(|()| self.out.write_all(cast_slice(items))).map_err(from_io)
    }
}

struct Decoder<'a, R> {
    pool: &'a Pool,
    store: Option<&'a Store>,
    input: &'a mut Take<R>,
}

fn damaged() -> Error {
    error!(File, "the bytes of a value are damaged")
}

impl<R: Read> Decoder<'_, R> {
    fn value(&mut self, depth: usize) -> Result<Value> {
        const DEEPEST: usize = 4096;
        Ok(match self.item::<u8>()? {
            _ if depth > DEEPEST => return Err(damaged()),
            tag::UNSET => Value::Unset,
            tag::INT => self.item::<i64>()?.into(),
            tag::DOUBLE => self.item::<f64>()?.into(),
            tag::BOOL => (self.item::<u64>()? != 0).into(),
            tag::STRING => self.text()?.into(),
            tag::DENSE => self.dense()?.into(),
            tag::SPARSE => self.sparse()?.into(),
            tag::STACK => self.stack(depth)?,
            tag::COMPRESSED if let Some(store) = self.store => store.hold_compressed(self.compressed()?),
            tag::COMPRESSED | tag::SHRUNK => self.compressed()?.decompress(self.pool)?.into(),
            tag::FRAME => self.frame()?.into(),
            tag::LIST => {
                let (count, is_named) = (self.count::<u8>()?, self.item::<u64>()? != 0);
                let names = is_named.then(|| (0..count).map(|_| self.text()).collect()).transpose()?;
                List::new((0..count).map(|_| self.value(depth + 1)).collect::<Result<_>>()?, names).into()
            }
            tag::KEYED => {
                let [low, high] = self.item::<[u64; 2]>()?.map(u128::from);
                let held = match self.value(depth + 1)? {
                    Value::Held(held) => held,
                    table @ (Value::Matrix(_) | Value::Frame(_)) => self.store.ok_or_else(damaged)?.hold(table),
                    _ => return Err(damaged()),
                };
                held.key.get_or_init(|| high << 64 | low);
                Value::Held(held)
            }
            _ => return Err(damaged()),
        })
    }

    fn dense(&mut self) -> Result<Dense> {
        let shape = self.shape()?;
        if self.count::<f64>()? != shape.cells() {
            return Err(damaged());
        }
        let mut cells = self.pool.uncleared(shape.cells())?;
        self.input.read_exact(cast_slice_mut(&mut cells)).map_err(from_io)?;
        Ok(Dense::new(shape, cells))
    }

    fn sparse(&mut self) -> Result<Sparse> {
        let (shape, offsets, columns, values) = (self.shape()?, self.array()?, self.array()?, self.array()?);
        if !Sparse::are_well_formed(shape, &offsets, &columns, &values) {
            return Err(damaged());
        }
        Sparse::from_parts(self.pool, shape, offsets, columns, values)
    }

    fn compressed(&mut self) -> Result<Compressed> {
        let (count, cols) = (self.count::<u64>()?, self.item::<u64>()? as usize);
        let segments = (0..count).map(|_| Segment::from_bytes(self.pool, cols, &self.array()?));
        Compressed::new(cols, segments.collect::<Result<Vec<_>>>()?)
    }

    fn stack(&mut self, depth: usize) -> Result<Value> {
        let (store, count, [cols, bytes]) =
            (self.store.ok_or_else(damaged)?, self.count::<u8>()?, self.item::<[u64; 2]>()?);
        let mut parts = (0..count).map(|_| match self.value(depth + 1)? {
            Value::Matrix(rows) if rows.cols() as u64 == cols => Ok(rows),
            _ => Err(damaged()),
        });
        if count > 0 && bytes <= Share::IN_FLIGHT.of(store.pool().budget()) as u64 {
            return Ok(reshape::bind_rows(store.pool(), parts.collect::<Result<_>>()?)?.into());
        }
        let mut writer = DiskWriter::new(store.scratch(), cols as usize);
        parts.try_for_each(|rows| writer.append(&rows?))?;
        Ok(store.hold_on_disk(writer.finish()?))
    }

    fn frame(&mut self) -> Result<Frame> {
        let (shape, mut names, mut columns) = (self.shape()?, Vec::new(), Vec::new());
        Frame::check_room(self.pool, Shape::new(0, shape.cols))?;
        for _ in 0..shape.cols {
            let kind = *ColumnType::ALL.get(usize::from(self.item::<u8>()?)).ok_or_else(damaged)?;
            let is_inferred = self.item::<u64>()? != 0;
            let (distinct, runs) = ((self.item::<u64>()? as usize).checked_sub(1), self.count::<u8>()?);
            names.push(self.text()?);
            let replacement = match self.item::<u8>()? {
                tag::STRING => Some(self.text()?),
                tag::UNSET => None,
                _ => return Err(damaged()),
            };
            let mut column = Column::empty(self.pool, kind);
            column.metadata = Metadata { distinct, replacement, is_inferred };
            for _ in 0..runs {
                column.push_raw_run([self.array()?, self.array()?, self.array()?, self.array()?])?;
            }
            columns.push(column);
        }
        Frame::named(shape.rows, names, columns)
    }

    fn shape(&mut self) -> Result<Shape> {
        let [rows, cols] = self.item::<[u64; 2]>()?;
        Shape::new(rows as usize, cols as usize).checked().map_err(|_| damaged())
    }

    fn text(&mut self) -> Result<Arc<str>> {
        String::from_utf8(self.array()?).map(Arc::from).map_err(|_| damaged())
    }

    fn item<T: Pod>(&mut self) -> Result<T> {
        let mut item = T::zeroed();
        self.input.read_exact(bytemuck::bytes_of_mut(&mut item)).map_err(from_io)?;
        Ok(item)
    }

    /// A number of items that the rest of the input has room for.
    fn count<T>(&mut self) -> Result<usize> {
        let count = self.item::<u64>()?;
        if count <= self.input.limit() / size_of::<T>() as u64 { Ok(count as usize) } else { Err(damaged()) }
    }

    fn array<T: Pod>(&mut self) -> Result<Vec<T>> {
        let count = self.count::<T>()?;
        let _room = self.pool.reserve::<T>(count)?;
        let mut items = vec![T::zeroed(); count];
        self.input.read_exact(cast_slice_mut(&mut items)).map_err(from_io)?;
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use crate::Opener;
    use crate::text::{Layout, to_text};

    use super::*;

    fn sample(store: &Store) -> Value {
        let (pool, dense) = (store.pool(), Matrix::from(Dense::from_rows(&[[0.0, 1.5], [f64::NAN, 0.0], [3.0, 4.0]])));
        let on_disk = store.hold_on_disk(DiskMatrix::write(store.scratch(), &dense).unwrap());
        let frame = Frame::of_texts(pool, ["naïve", ""]).unwrap();
        let inner = List::new(vec![7.into(), true.into(), "é".into()], Some(["a", "b", "c"].map(Arc::from).into()));
        List::unnamed(vec![dense.to_sparse(pool).unwrap().into(), dense.into(), on_disk, frame.into(), inner.into()])
            .into()
    }

    fn shown(store: &Store, mut value: Value) -> String {
        let _ = Opener::new(store.pool()).open(&mut value);
        to_text(store.pool(), &value, &Layout::DEFAULT).map_or_else(|error| error.to_string(), |text| text.to_string())
    }

    #[test]
    fn values_come_back_and_no_damage_makes_a_panic() {
        let (store, mut bytes) = (Store::new(1 << 24, std::env::temp_dir()), Vec::new());
        write(&sample(&store), store.pool(), &mut bytes).unwrap();
        let decoded = |bytes: &[u8]| {
            read(&mut bytes.take(bytes.len() as u64), store.pool(), Some(&store)).map(|value| shown(&store, value))
        };
        assert_eq!(decoded(&bytes).unwrap(), shown(&store, sample(&store)));
        for position in 0..bytes.len() {
            assert!(decoded(&bytes[..position]).is_err());
            for flip in [1, 0x80] {
                let mut damaged = bytes.clone();
                damaged[position] ^= flip;
                drop(decoded(&damaged));
            }
        }
    }
}
