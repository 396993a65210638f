//! Messages as bytes. A frame is a length and so many bytes: a head of plain data, and then matrices and frames.
//! An empty frame is a heartbeat.

use std::io::{self, Read, Write};

use ferrodml_error::{Error, Result, error};
use ferrodml_kernels::Pool;
use ferrodml_ops::{Value, codec};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Attached;

/// The matrices and frames of one message.
#[derive(Default)]
pub struct Tables(Vec<Value>);

impl Tables {
    pub const MOST: usize = 1 << 12;

    /// One that stands twice is sent once.
    pub fn attach(&mut self, table: Value) -> Attached {
        self.0.iter().position(|own| own.is_same(&table)).unwrap_or_else(|| {
            self.0.push(table);
            self.0.len() - 1
        })
    }

    pub fn get(&self, position: Attached) -> Result<Value> {
        self.0.get(position).cloned().ok_or_else(malformed)
    }
}

pub fn encode(head: &impl Serialize, tables: &Tables) -> Result<Vec<u8>> {
    let mut bytes = postcard::to_stdvec(head).expect("plain data can be serialized");
    bytes.reserve(tables.0.iter().map(|table| table.bytes() + 64).sum());
    // No table here has a handle, so none needs memory.
    tables.0.iter().try_for_each(|table| codec::write(table, &Pool::new(0), &mut bytes))?;
    Ok(bytes)
}

/// The head, which may take `most_bytes`, and the bytes of the tables.
pub fn decode_head<T: DeserializeOwned>(bytes: &[u8], most_bytes: usize) -> Result<(T, &[u8])> {
    let start = &bytes[..bytes.len().min(most_bytes)];
    let (head, rest) = postcard::take_from_bytes(start).map_err(|_| malformed())?;
    Ok((head, &bytes[start.len() - rest.len()..]))
}

pub fn decode_tables(pool: &Pool, bytes: &[u8]) -> Result<Tables> {
    let (mut input, mut tables) = (bytes.take(bytes.len() as u64), Vec::new());
    while input.limit() > 0 {
        if tables.len() == Tables::MOST {
            return Err(malformed());
        }
        tables.push(codec::read_table(&mut input, pool)?);
    }
    Ok(Tables(tables))
}

fn malformed() -> Error {
    error!(Site, "a message is malformed")
}

pub fn write_frame(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    // A short message is one record of TLS, and one packet.
    let (start, rest) = bytes.split_at(bytes.len().min(1 << 14));
    out.write_all(&[&(bytes.len() as u64).to_le_bytes(), start].concat())?;
    out.write_all(rest)?;
    out.flush()
}

/// That of the next frame that is no heartbeat.
pub fn read_length(input: &mut impl Read) -> io::Result<usize> {
    let mut length = [0; size_of::<u64>()];
    while length == [0; _] {
        input.read_exact(&mut length)?;
    }
    Ok(u64::from_le_bytes(length).try_into().unwrap_or(usize::MAX))
}

/// A frame that is longer than `most_bytes` is an error.
pub fn read_body(input: &mut impl Read, length: usize, most_bytes: usize) -> io::Result<Vec<u8>> {
    if length > most_bytes {
        return Err(io::Error::other(format!("a message has {length} bytes, but the limit is {most_bytes}")));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length)?;
    match input.take(length as u64).read_to_end(&mut bytes)? {
        read if read == length => Ok(bytes),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
