//! Polynomials with whole coefficients, in which `parfor`'s check reasons about indices.

use std::collections::BTreeMap;
use std::sync::Arc;

const MOST_TERMS: usize = 64;
const HIGHEST_DEGREE: usize = 16;

/// The coefficient of each sorted product of symbols. An operation whose result would be too large gives nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Polynomial(BTreeMap<Vec<Arc<str>>, i64>);

impl Polynomial {
    pub fn constant(value: i64) -> Self {
        Self([(Vec::new(), value)].into_iter().filter(|_| value != 0).collect())
    }

    pub fn symbol(name: Arc<str>) -> Self {
        Self([(vec![name], 1)].into())
    }

    fn collect(terms: impl Iterator<Item = Option<(Vec<Arc<str>>, i64)>>) -> Option<Self> {
        let mut sum = BTreeMap::<_, i64>::new();
        for term in terms {
            let (symbols, coefficient) = term.filter(|(symbols, _)| symbols.len() <= HIGHEST_DEGREE)?;
            let total = sum.entry(symbols).or_default();
            *total = total.checked_add(coefficient)?;
        }
        sum.retain(|_, coefficient| *coefficient != 0);
        (sum.len() <= MOST_TERMS).then_some(Self(sum))
    }

    pub fn plus(&self, other: &Self) -> Option<Self> {
        Self::collect(self.0.clone().into_iter().chain(other.0.clone()).map(Some))
    }

    pub fn negated(&self) -> Option<Self> {
        self.times(&Self::constant(-1))
    }

    pub fn minus(&self, other: &Self) -> Option<Self> {
        self.plus(&other.negated()?)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let pairs = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b)));
        Self::collect(pairs.map(|((a, x), (b, y))| {
            let mut symbols = [&a[..], b].concat();
            symbols.sort();
            Some((symbols, x.checked_mul(*y)?))
        }))
    }

    /// `(slope, rest)` such that this is `slope * symbol + rest`, if it is linear in the symbol.
    pub fn linear_in(&self, symbol: &str) -> Option<(Self, Self)> {
        let (mut slope, mut rest) = (Self::default(), Self::default());
        for (symbols, &coefficient) in &self.0 {
            let others: Vec<_> = symbols.iter().filter(|own| ***own != *symbol).cloned().collect();
            match symbols.len() - others.len() {
                0 => rest.0.insert(others, coefficient),
                1 => slope.0.insert(others, coefficient),
                _ => return None,
            };
        }
        Some((slope, rest))
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it is above zero, given that the symbols are sizes and positions, which are at least 1.
    pub fn is_positive(&self) -> bool {
        let grows = self.0.iter().all(|(symbols, &coefficient)| symbols.is_empty() || coefficient > 0);
        grows && self.0.values().map(|&coefficient| i128::from(coefficient)).sum::<i128>() > 0
    }
}
