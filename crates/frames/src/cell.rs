//! One cell, and its conversions between types.

use std::borrow::Cow;
use std::fmt::{self, Write};

use ferrodml_error::{Error, Result, error};
use ferrodml_kernels::number_text;

use crate::ColumnType;

/// A value on its way into or out of a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Null,
    Text(&'a str),
    Double(f64),
    /// A cell of an `FP32` column. It prints as a float, but keeps the double that it was made from.
    Float(f64),
    Int(i64),
    Bool(bool),
    Char(char),
    Hash(u64),
}

impl<'a> Cell<'a> {
    /// 0 or false, or null in a `STRING` column: what files store by leaving it out.
    pub fn zero(kind: ColumnType) -> Self {
        match kind {
            ColumnType::String => Self::Null,
            ColumnType::Fp64 => Self::Double(0.0),
            ColumnType::Fp32 => Self::Float(0.0),
            ColumnType::Int32 | ColumnType::Int64 => Self::Int(0),
            ColumnType::Boolean => Self::Bool(false),
            ColumnType::Character => Self::Char('\0'),
            ColumnType::Hash32 | ColumnType::Hash64 => Self::Hash(0),
        }
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    /// Whether the cell is null or empty text.
    #[inline]
    pub fn is_missing(self) -> bool {
        matches!(self, Self::Null | Self::Text(""))
    }

    /// Whether the cell is missing, or the NaN that stands for a missing number.
    #[inline]
    pub fn is_gap(self) -> bool {
        matches!(self, Self::Null | Self::Text("" | "NaN" | "nan"))
            || matches!(self, Self::Double(number) | Self::Float(number) if number.is_nan())
    }

    /// Appends the cell as Java writes a value of its type: `true`, `4`, `0.25`. Null appends nothing.
    pub fn write(self, out: &mut String) {
        match self {
            Self::Null => {}
            Self::Text(text) => out.push_str(text),
            Self::Double(double) => number_text::write_double(out, double),
            Self::Float(float) => number_text::write_float(out, float as f32),
            Self::Int(int) => _ = write!(out, "{int}"),
            Self::Bool(truth) => out.push_str(if truth { "true" } else { "false" }),
            Self::Char(character) => out.push(character),
            Self::Hash(hash) => _ = write!(out, "{hash:x}"),
        }
    }

    /// The text of [`Self::write`], or nothing for null.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Null => None,
            Self::Text(text) => Some(text.into()),
            _ => Some(self.text_in(&mut String::new())?.to_owned().into()),
        }
    }

    /// As [`Self::text`], for loops: a cell that is not text is written into `scratch`.
    #[inline]
    pub fn text_in<'s>(self, scratch: &'s mut String) -> Option<&'s str>
    where
        'a: 's,
    {
        match self {
            Self::Null => None,
            Self::Text(text) => Some(text),
            _ => {
                scratch.clear();
                self.write(scratch);
                Some(scratch)
            }
        }
    }

    /// The cell as it enters a matrix. A missing cell is NaN, and text may be a number or a truth value.
    #[inline]
    pub fn number(self) -> Result<f64> {
        Ok(match self {
            Self::Null | Self::Text("") => f64::NAN,
            Self::Text(text) => parse_number(text).ok_or_else(|| self.misfit("a number"))?,
            Self::Double(number) | Self::Float(number) => number,
            Self::Int(int) => int as f64,
            Self::Bool(truth) => f64::from(truth),
            Self::Char(character) => f64::from(u32::from(character)),
            Self::Hash(hash) => hash as i64 as f64,
        })
    }

    /// The cell as a column of type `kind` holds it, or an error if that would lose more than the last digits of a
    /// decimal. A gap is null, and any cell suits a `STRING` column as it is.
    pub(crate) fn converted(self, kind: ColumnType) -> Result<Self> {
        // The tiniest floats are written with a digit more than their shortest text has.
        let is_float = |number: f64| {
            let written = Self::Float(f64::from(number as f32)).text().unwrap_or_default();
            f64::from(number as f32) == number
                || crate::convert::prints_alike_as_float(number)
                || parse_number(&written) == Some(number)
        };
        Ok(match (kind, self) {
            (_, Self::Null) | (ColumnType::String, _) => self,
            (_, Self::Text("")) => Self::Null,
            (ColumnType::Fp64, _) => Self::Double(self.number()?),
            (ColumnType::Fp32, Self::Float(_)) => self,
            (ColumnType::Fp32, _) => match self.number()? {
                number if number.is_normal() && !(number as f32).is_normal() && !is_float(number) => {
                    return Err(self.misfit("in the range of FP32").with_help("FP64 holds it"));
                }
                number => Self::Float(f64::from(number as f32)),
            },
            _ if self.is_gap() => Self::Null,
            (ColumnType::Int64, _) => Self::Int(self.whole_number()?),
            (ColumnType::Int32, _) => match self.whole_number()? {
                int if i32::try_from(int).is_ok() => Self::Int(int),
                _ => return Err(self.misfit("in the range of INT32").with_help("INT64 and FP64 hold larger numbers")),
            },
            (ColumnType::Boolean, _) => match self.number() {
                Ok(truth @ (0.0 | 1.0)) => Self::Bool(truth == 1.0),
                _ => return Err(self.misfit("true or false")),
            },
            (ColumnType::Character, _) => Self::Char(self.character()?),
            (ColumnType::Hash64, _) => Self::Hash(self.hash()?),
            (ColumnType::Hash32, _) => {
                Self::Hash(u32::try_from(self.hash()?).map_err(|_| self.misfit("in the range of HASH32"))?.into())
            }
        })
    }

    fn whole_number(self) -> Result<i64> {
        match self {
            Self::Int(int) => Ok(int),
            Self::Hash(hash) => Ok(hash as i64),
            Self::Text(text) if let Some(int) = crate::schema::integer(text.trim_start_matches('+')) => Ok(int),
            _ => crate::convert::whole(self.number()?)
                .ok_or_else(|| self.misfit("a whole number in the range of INT64").with_help("FP64 holds it")),
        }
    }

    fn character(self) -> Result<char> {
        let text = self.text().unwrap_or_default();
        text.parse().map_err(|_| self.misfit("one character"))
    }

    fn hash(self) -> Result<u64> {
        match self {
            Self::Text(text) => u64::from_str_radix(text, 16).map_err(|_| self.misfit("a hexadecimal hash")),
            _ => Ok(self.whole_number()? as u64),
        }
    }

    /// The error for a cell that is not what `expected` says.
    #[cold]
    pub(crate) fn misfit(self, expected: &str) -> Error {
        const LONGEST: usize = 60;
        match self {
            Self::Text(text) if text.len() > LONGEST => {
                error!(Value, "{:?}... is not {expected}", &text[..text.floor_char_boundary(LONGEST)])
            }
            Self::Text(text) => error!(Value, "{text:?} is not {expected}"),
            _ => error!(Value, "{self} is not {expected}"),
        }
    }
}

/// A Java literal, another spelling of an infinity or NaN such as `Inf`, or a truth value.
#[inline]
pub(crate) fn parse_number(text: &str) -> Option<f64> {
    number_text::parse_double(text).or_else(|| text.parse().ok()).or_else(|| parse_truth(text).map(f64::from))
}

/// The truth value that text spells, as a word or as 1 or 0.
pub fn parse_boolean(text: &str) -> Option<bool> {
    parse_number(text.trim()).filter(|&number| number == 0.0 || number == 1.0).map(|number| number == 1.0)
}

/// `true`, `false`, `t` or `f`, in any letter case.
pub(crate) fn parse_truth(text: &str) -> Option<bool> {
    let words = [("true", true), ("t", true), ("false", false), ("f", false)];
    words.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, truth)| truth)
}

impl<'a> From<Option<&'a str>> for Cell<'a> {
    #[inline]
    fn from(text: Option<&'a str>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text().as_deref().unwrap_or("null"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_converted_to_each_type() {
        let converted = |text, kind| Cell::Text(text).converted(kind).map(|cell| cell.to_string());
        assert_eq!(converted("2.0", ColumnType::Int32).unwrap(), "2");
        assert_eq!(converted("9007199254740993", ColumnType::Int64).unwrap(), "9007199254740993");
        assert_eq!(converted("0.1", ColumnType::Fp32).unwrap(), "0.1");
        assert_eq!(converted("1.0", ColumnType::Boolean).unwrap(), "true");
        let misfits = [
            ("2.7", ColumnType::Int32),
            ("yes", ColumnType::Boolean),
            ("1e30", ColumnType::Int64),
            ("1e60", ColumnType::Fp32),
        ];
        assert!(misfits.into_iter().all(|(text, kind)| converted(text, kind).is_err()));
        assert_eq!(converted("00ff", ColumnType::Hash32).unwrap(), "ff");
        assert_eq!(converted("", ColumnType::Fp64).unwrap(), "null");
        assert_eq!(converted("abc", ColumnType::Fp64).unwrap_err().message(), "\"abc\" is not a number");
        assert!(converted("3000000000", ColumnType::Int32).is_err());
    }
}
