//! What one partition holds, and its form as bytes. Both ends run the same library, so the form is no stored format.

use std::io::Read;

use ferrodml_error::{Error, Result, error};
use ferrodml_frames::Frame;
use ferrodml_kernels::aggregate::Summary;
use ferrodml_kernels::group::GroupSummary;
use ferrodml_kernels::sort::FewValues;
use ferrodml_kernels::{Matrix, Piece, Pool};
use ferrodml_ops::{Value, codec};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A little below the length of Java's longest array.
pub const MOST_BYTES: usize = 2_000_000_000;

#[derive(Clone, Debug)]
pub enum Item {
    Value(Value),
    /// A part of an aggregate.
    Partial(Piece),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, Default)]
pub struct Parcel {
    /// In a shuffle, the row and column where it belongs, or the partition that it comes from.
    pub place: [usize; 2],
    pub items: Vec<Item>,
}

impl Item {
    pub fn matrix(&self) -> &Matrix {
        match self {
            Self::Value(Value::Matrix(matrix)) | Self::Partial(Piece::Addend(matrix)) => matrix,
            _ => unreachable!("the driver has planned for a matrix"),
        }
    }

    pub fn frame(&self) -> &Frame {
        let Self::Value(Value::Frame(frame)) = self else { unreachable!("the driver has planned for a frame") };
        frame
    }

    pub fn raw(&self) -> &[u8] {
        let Self::Bytes(bytes) = self else { unreachable!("the driver has planned for bytes") };
        bytes
    }

    pub fn into_value(self) -> Value {
        let Self::Value(value) = self else { unreachable!("the driver has planned for a value") };
        value
    }

    pub fn into_partial(self) -> Piece {
        let Self::Partial(piece) = self else { unreachable!("the driver has planned for a part of an aggregate") };
        piece
    }
}

impl<T: Into<Value>> From<T> for Item {
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}

#[derive(Serialize, serde::Deserialize)]
enum Head {
    /// After these three comes a value.
    Value,
    Addend,
    Triangle,
    Bytes(Vec<u8>),
    Summary(Summary),
    Groups(GroupSummary),
    Few(FewValues),
}

impl Parcel {
    pub fn of(item: impl Into<Item>) -> Self {
        Self { place: [0, 0], items: vec![item.into()] }
    }

    pub fn number(&self, item: usize) -> f64 {
        self.items[item].clone().into_value().number().expect("the driver has planned for a number")
    }

    /// The memory of its matrices.
    pub fn bytes(&self) -> usize {
        let bytes = |item: &Item| match item {
            Item::Value(value) => bytes_with_items(value),
            Item::Partial(Piece::Rows(matrix) | Piece::Addend(matrix) | Piece::Triangle(matrix)) => {
                Value::from(matrix.clone()).bytes()
            }
            Item::Partial(Piece::Groups(summary)) => summary.bytes(),
            Item::Partial(Piece::Summary(_) | Piece::Few(_)) | Item::Bytes(_) => 0,
        };
        self.items.iter().map(bytes).sum()
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        if self.bytes() > MOST_BYTES {
            let error = error!(Limit, "a block of a matrix on Spark is larger than the limit of 2 GB");
            return Err(error.with_help("`--spark-conf spark.ferrodml.blockRows=N` makes the blocks smaller"));
        }
        let mut out = Vec::with_capacity(self.bytes() + 64);
        out.extend(to_bytes(&(self.place, self.items.len())));
        for item in self.items.iter().cloned() {
            let (head, value) = match item {
                Item::Value(value) => (Head::Value, Some(value)),
                Item::Partial(Piece::Rows(matrix) | Piece::Addend(matrix)) => (Head::Addend, Some(matrix.into())),
                Item::Partial(Piece::Triangle(matrix)) => (Head::Triangle, Some(matrix.into())),
                Item::Partial(Piece::Summary(summary)) => (Head::Summary(summary), None),
                Item::Partial(Piece::Groups(summary)) => (Head::Groups(summary), None),
                Item::Partial(Piece::Few(values)) => (Head::Few(values), None),
                Item::Bytes(bytes) => (Head::Bytes(bytes), None),
            };
            out.extend(to_bytes(&head));
            // No value here has a handle, so none needs memory.
            value.iter().try_for_each(|value| codec::write_compactly(value, &Pool::new(0), &mut out))?;
        }
        Ok(out)
    }

    pub fn decode(pool: &Pool, bytes: &[u8]) -> Result<Self> {
        let ((place, count), mut rest) = postcard::take_from_bytes::<(_, usize)>(bytes).map_err(|_| damaged())?;
        let item = |_| {
            let head;
            (head, rest) = postcard::take_from_bytes(rest).map_err(|_| damaged())?;
            let len = rest.len() as u64;
            let mut value = || codec::read(&mut (&mut rest).take(len), pool, None).map(Item::Value);
            Ok(match head {
                Head::Value => value()?,
                Head::Addend => Item::Partial(Piece::Addend(value()?.matrix().clone())),
                Head::Triangle => Item::Partial(Piece::Triangle(value()?.matrix().clone())),
                Head::Bytes(bytes) => Item::Bytes(bytes),
                Head::Summary(summary) => Item::Partial(Piece::Summary(summary)),
                Head::Few(values) => Item::Partial(Piece::Few(values)),
                Head::Groups(summary) => Item::Partial(Piece::Groups(summary)),
            })
        };
        Ok(Self { place, items: (0..count).map(item).collect::<Result<_>>()? })
    }
}

fn bytes_with_items(value: &Value) -> usize {
    match value {
        Value::List(list) => list.items.iter().map(bytes_with_items).sum(),
        Value::Frame(frame) => frame.bytes(),
        _ => value.bytes(),
    }
}

pub fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can be serialized")
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| damaged())
}

fn damaged() -> Error {
    error!(Cluster, "a message between the driver and an executor is damaged")
}

#[cfg(test)]
mod tests {
    use ferrodml_kernels::Dense;
    use ferrodml_ops::List;

    use super::*;

    #[test]
    fn a_parcel_comes_back_whole_and_a_cut_one_is_refused() {
        let pool = Pool::for_tests();
        let dense = Matrix::from(Dense::from_rows(&[[0.0, -1.5], [f64::INFINITY, 0.0]]));
        let list = List::new(vec![1.into(), "x".into()], Some(vec!["a".into(), "b".into()]));
        let sparse = Item::Partial(Piece::Addend(dense.to_sparse(&pool).unwrap().into()));
        let bytes = Parcel { place: [3, 4], items: vec![dense.clone().into(), list.into(), sparse] }.encode().unwrap();
        let back = Parcel::decode(&pool, &bytes).unwrap();
        assert_eq!((back.place, back.items[2].matrix().to_rows()), ([3, 4], dense.to_rows()));
        assert_eq!(back.encode().unwrap(), bytes);
        assert!((0..bytes.len()).all(|len| Parcel::decode(&pool, &bytes[..len]).is_err()));
    }

    #[test]
    fn a_block_of_codes_travels_compressed() {
        let (pool, shape) = (Pool::for_tests(), ferrodml_kernels::Shape::new(20_000, 10));
        let cells = (0..shape.cells()).map(|cell| (cell * cell % 7) as f64).collect();
        let block = Matrix::from(Dense::from_vec(&pool, shape, cells).unwrap());
        let bytes = Parcel::of(block.clone()).encode().unwrap();
        assert!(bytes.len() < shape.cells());
        assert_eq!(Parcel::decode(&pool, &bytes).unwrap().items[0].matrix().to_rows(), block.to_rows());
    }
}
