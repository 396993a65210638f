//! Just enough of Thrift's compact protocol to look at the numbers in a Parquet footer or page header.

use std::io::{self, Read};

use ferrodml_kernels::{Result, bail};

use crate::fault::from_io;

/// Parquet's own structures nest half as deep.
const DEEPEST: usize = 16;

mod kind {
    pub const STOP: u8 = 0;
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const BYTE: u8 = 3;
    pub const I16: u8 = 4;
    pub const I64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const BINARY: u8 = 8;
    pub const LIST: u8 = 9;
    pub const SET: u8 = 10;
    pub const STRUCT: u8 = 12;
}

/// Reads one struct, and gives `visit` each integer with the ids of the fields that lead to it.
pub fn visit_integers(input: &mut dyn Read, visit: &mut dyn FnMut(&[i64], i64)) -> Result<()> {
    Walk { input, visit, path: Vec::new() }.value(kind::STRUCT, 0)
}

pub fn varint(input: &mut dyn Read) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = byte(input)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    bail!(File, "invalid Parquet: a number has more than 64 bits")
}

fn signed(input: &mut dyn Read) -> Result<i64> {
    varint(input).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

fn byte(input: &mut dyn Read) -> Result<u8> {
    let mut byte = [0];
    input.read_exact(&mut byte).map_err(from_io)?;
    Ok(byte[0])
}

pub fn skip(input: &mut dyn Read, len: u64) -> Result<()> {
    let skipped = io::copy(&mut input.take(len), &mut io::sink()).map_err(from_io)?;
    if skipped < len { Err(from_io(io::ErrorKind::UnexpectedEof.into())) } else { Ok(()) }
}

struct Walk<'a> {
    input: &'a mut dyn Read,
    visit: &'a mut dyn FnMut(&[i64], i64),
    path: Vec<i64>,
}

impl Walk<'_> {
    fn value(&mut self, kind: u8, depth: usize) -> Result<()> {
        match kind {
            _ if depth > DEEPEST => bail!(File, "invalid Parquet: its metadata nests more than {DEEPEST} deep"),
            kind::TRUE | kind::FALSE | kind::BYTE => byte(self.input).map(drop),
            kind::I16..=kind::I64 => signed(self.input).map(|value| (self.visit)(&self.path, value)),
            kind::DOUBLE => skip(self.input, 8),
            kind::BINARY => varint(self.input).and_then(|len| skip(self.input, len)),
            kind::LIST | kind::SET => {
                let head = byte(self.input)?;
                let len = if head >> 4 == 0xf { varint(self.input)? } else { u64::from(head >> 4) };
                (0..len).try_for_each(|_| self.value(head & 0xf, depth + 1))
            }
            kind::STRUCT => self.fields(depth),
            _ => bail!(File, "invalid Parquet: its metadata has a value of the unknown kind {kind}"),
        }
    }

    fn fields(&mut self, depth: usize) -> Result<()> {
        let mut id: i64 = 0;
        loop {
            let head = byte(self.input)?;
            if head & 0xf == kind::STOP {
                return Ok(());
            }
            id = if head >> 4 == 0 { signed(self.input)? } else { id.wrapping_add(i64::from(head >> 4)) };
            // The head of a field holds its truth value too.
            if !matches!(head & 0xf, kind::TRUE | kind::FALSE) {
                self.path.push(id);
                self.value(head & 0xf, depth + 1)?;
                self.path.pop();
            }
        }
    }
}
