//! What a cell stands for, whatever the type of its column: so 1 is 1.0, and text may be a number.

use std::cmp::Ordering;

use ferrodml_error::Result;
use ferrodml_kernels::number_text::parse_double;

use crate::cell::{parse_number, parse_truth};
use crate::{Cell, Column, ColumnType, convert, java, schema};

/// From here on, a double does not hold every whole number.
pub(crate) const EXACT_LIMIT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Datum<'a> {
    Int(i64),
    /// Neither NaN nor a number that `Int` holds.
    Decimal(f64),
    Text(&'a str),
}

impl<'a> Datum<'a> {
    /// Nothing for a gap. Text stays text. The cell is one of a [`plain`] column.
    #[inline(always)]
    pub fn of(cell: Cell<'a>) -> Option<Self> {
        match cell {
            _ if cell.is_gap() => None,
            Cell::Text(text) => Some(Self::Text(text)),
            Cell::Int(int) => Some(Self::Int(int)),
            Cell::Double(number) => Some(Self::of_number(number)),
            Cell::Float(number) => Some(Self::of_float(number)),
            _ => cell.number().ok().map(Self::of_number),
        }
    }

    #[inline]
    fn of_number(number: f64) -> Self {
        convert::whole(number).map_or(Self::Decimal(number), Self::Int)
    }

    /// A float is the number that it shows, so that its 0.1 is that of a double.
    fn of_float(number: f64) -> Self {
        let is_exact = number.fract() == 0.0 && number.abs() < f64::from(1 << f32::MANTISSA_DIGITS);
        let shown = || parse_double(ryu::Buffer::new().format(number as f32));
        Self::of_number(if is_exact { number } else { shown().unwrap_or(number) })
    }

    /// The number or truth value that text spells, or else the same.
    #[inline(always)]
    pub fn parsed(self) -> Self {
        let Self::Text(text) = self else { return self };
        match parse_number(text) {
            Some(number) if number.abs() < EXACT_LIMIT => Self::of_number(number),
            Some(_) if let Some(int) = schema::integer(text) => Self::Int(int),
            // An identifier such as `550e8400` is no infinity.
            Some(number) if number.is_finite() || (number.is_infinite() && !text.contains(['e', 'E'])) => {
                Self::of_number(number)
            }
            _ => self,
        }
    }

    /// What decides the least and the greatest cell: as [`Self::parsed`], but a word such as `F` is a word.
    #[inline(always)]
    pub fn ranked(cell: Cell<'a>) -> Option<Self> {
        Self::of(cell).map(|datum| match datum {
            Self::Text(text)
                if text.starts_with(|first: char| first.is_ascii_alphabetic()) && parse_truth(text).is_some() =>
            {
                datum
            }
            _ => datum.parsed(),
        })
    }

    /// Numbers come before text.
    #[inline(always)]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(&b),
            (Self::Decimal(a), Self::Decimal(b)) => a.total_cmp(&b),
            // They tie only where the largest ints round up.
            (Self::Int(a), Self::Decimal(b)) => (a as f64).total_cmp(&b).then(Ordering::Less),
            (Self::Decimal(a), Self::Int(b)) => a.total_cmp(&(b as f64)).then(Ordering::Greater),
            (Self::Text(a), Self::Text(b)) => java::compare(a, b),
            (Self::Text(_), _) => Ordering::Greater,
            (_, Self::Text(_)) => Ordering::Less,
        }
    }
}

/// The column as numbers or as `STRING`: characters and hashes become their text.
pub(crate) fn plain(column: &Column) -> Result<Column> {
    let is_text = column.kind() == ColumnType::Character || column.kind().is_hash();
    column.clone().converted(if is_text { ColumnType::String } else { column.kind() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(text: &str) -> Datum<'_> {
        Datum::Text(text).parsed()
    }

    #[test]
    fn a_number_is_the_same_in_every_type() {
        let ones = [Cell::Int(1), Cell::Double(1.0), Cell::Float(1.0), Cell::Bool(true)];
        assert!(ones.into_iter().all(|one| Datum::of(one) == Some(spelt("1.0"))));
        assert_eq!(Datum::of(Cell::Float(0.1f32.into())), Some(spelt("0.1")));
        assert_eq!(Datum::of(Cell::Double(-0.0)), Some(Datum::Int(0)));
        assert_eq!(spelt("9007199254740993"), Datum::Int((1 << 53) + 1));
        assert_eq!(spelt("550e8400"), Datum::Text("550e8400"));
        assert!([Cell::Null, Cell::Text(""), Cell::Double(f64::NAN)].into_iter().all(|gap| Datum::of(gap).is_none()));
    }

    #[test]
    fn numbers_go_by_size_and_before_words() {
        let texts = ["-Inf", "9", "9.5", "10", "9223372036854775807", "9223372036854775808", "F", "a"];
        let ranks = texts.map(|text| Datum::ranked(Cell::Text(text)).unwrap());
        assert!(ranks.windows(2).all(|pair| pair[0].compare(pair[1]).is_lt() && pair[1].compare(pair[0]).is_gt()));
    }
}
