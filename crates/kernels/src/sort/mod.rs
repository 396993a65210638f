//! Sorting, and finding the values of given ranks. NaN is above every number, and the two zeros are equal.

mod bins;
mod buckets;
mod descent;
mod few;
mod order;
mod radix;
mod ranks;

pub use buckets::{Buckets, mixed, rows_sampled_by_size, sampled_rows};
pub use descent::Descent;
pub use few::FewValues;
pub(crate) use few::few_values;
pub use order::{order_rows, row_order};
pub(crate) use radix::{Pair, SortedKeys, SortedPairs};
pub use ranks::values_at_ranks;

const SIGN: u64 = 1 << 63;

/// An integer that sorts as `value` does.
#[inline]
pub(crate) fn key_of(value: f64) -> u64 {
    let bits = if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }.to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | SIGN)
}

/// The inverse of [`key_of`].
#[inline]
pub(crate) fn value_of(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | SIGN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_the_order_of_values() {
        let values = [f64::NEG_INFINITY, -2.0, -5e-324, 0.0, 5e-324, 1.0, f64::INFINITY];
        assert!(values.map(key_of).is_sorted_by(|a, b| a < b));
        assert_eq!(values.map(key_of).map(value_of), values);
        assert_eq!((key_of(-0.0), key_of(-f64::NAN)), (key_of(0.0), key_of(f64::NAN)));
        assert!(key_of(f64::NAN) > key_of(f64::INFINITY) && value_of(key_of(f64::NAN)).is_nan());
    }
}
