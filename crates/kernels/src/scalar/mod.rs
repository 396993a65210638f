//! The cell-wise operators. Each is one declaration, from which its vector loop, its CUDA kernel, its short cuts for
//! sparse matrices, constant folding, its gradient and its entry in the manual derive.

/// Declares the operators of one arity. No field has a default, so an operator does not compile without all its forms.
macro_rules! cellwise {
    ($Op:ident($($operand:ident),+) with $Loop:ty, $Recipe:ty;
     $($variant:ident { names: $names:expr, doc: $doc:expr, cell: $cell:expr, vector: $vector:expr, cuda: $cuda:literal,
       slopes: $slopes:expr $(,)? })+) => {
        cellwise!(@ $Op ($($operand: f64),+) $Loop, $Recipe; $($variant $names, $doc, $cell, $vector, $cuda, $slopes;)+);
    };
    (@ $Op:ident ($($operands:tt)+) $Loop:ty, $Recipe:ty; $($variant:ident $names:expr, $doc:expr, $cell:expr, $vector:expr, $cuda:literal, $slopes:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[repr(u8)]
        pub enum $Op {
            $($variant),+
        }

        impl $Op {
            pub const ALL: [Self; [$(Self::$variant),+].len()] = [$(Self::$variant),+];

            #[inline(always)]
            pub fn apply(self, $($operands)+) -> f64 {
                match self {
                    $(Self::$variant => $cell),+
                }
            }

            pub const fn declaration(self) -> &'static super::Cellwise<$Loop, $Recipe> {
                match self {
                    $(Self::$variant => const {
                        &super::Cellwise {
                            id: stringify!($variant), names: &$names, doc: $doc, vector: $vector, cuda: $cuda,
                            slopes: &$slopes,
                        }
                    }),+
                }
            }

            /// If the operator is inlined, runs `loops` with it as a constant, so that they compile to vector code.
            #[inline(always)]
            pub(crate) fn inlined(self, loops: impl FnOnce(Self)) -> bool {
                match self {
                    $(Self::$variant => if const { Self::$variant.declaration().vector.is_inlined() } {
                        loops(Self::$variant);
                        return true;
                    }),+
                }
                false
            }

            pub fn name(self) -> &'static str {
                self.declaration().names[0]
            }

            /// Whether a cell costs more than reading it from memory does.
            pub fn is_costly(self) -> bool {
                !matches!(self.declaration().vector, super::Vector::Cheap(_))
            }

            /// Its form in generated loops.
            pub fn recipe(self) -> Option<$Recipe> {
                match self.declaration().vector {
                    super::Vector::Cheap(recipe) | super::Vector::Costly(Some(recipe)) => Some(recipe),
                    _ => None,
                }
            }
        }
    };
}

mod binary;
mod special;
mod unary;

pub use binary::BinaryOp;
pub use unary::UnaryOp;

pub struct Cellwise<Loop, Recipe> {
    /// Its name in generated code.
    pub id: &'static str,
    /// Its name or symbol in scripts, and then its aliases.
    pub names: &'static [&'static str],
    /// Its entry in the manual. Without one, the compiler reaches it by its symbol or in a way of its own.
    pub doc: Option<&'static str>,
    pub vector: Vector<Loop, Recipe>,
    /// An expression of the same operands in CUDA C++. It may call the helpers of the GPU's prelude.
    pub cuda: &'static str,
    /// Its derivative by each operand, as a formula of the operands and `result`. None if it is constant in pieces.
    pub slopes: &'static [&'static str],
}

impl<Loop, Recipe> Cellwise<Loop, Recipe> {
    pub fn is_symbol(&self) -> bool {
        !self.names[0].starts_with(char::is_alphabetic)
    }
}

/// How an operator runs over many cells. A recipe is its scalar form on the lanes of generated code.
pub enum Vector<Loop, Recipe> {
    /// Its scalar form is inlined into a loop, and costs no more than reading the cell.
    Cheap(Recipe),
    /// Its scalar form is inlined into a loop.
    Costly(Option<Recipe>),
    /// A loop of its own, which gives the same bits.
    Own(Loop),
    /// One call for each cell.
    Calls,
}

impl<Loop, Recipe> Vector<Loop, Recipe> {
    const fn is_inlined(&self) -> bool {
        matches!(self, Self::Cheap(_) | Self::Costly(_))
    }
}

/// Rounds toward zero after adding 2^-53 to the magnitude, so that a value one rounding short of 1 counts as 1.
/// The result saturates, and NaN gives 0.
#[inline(always)]
fn truncate(x: f64) -> i64 {
    (x + (f64::EPSILON / 2.0).copysign(x)) as i64
}

/// As `truncate`, but nothing for NaN and beyond the range of ints.
#[inline]
pub fn checked_truncate(x: f64) -> Option<i64> {
    (i64::MIN as f64..i64::MAX as f64).contains(&x).then(|| truncate(x))
}

/// `x` as a size or an index. It is truncated, but a share such as `0.7 * 90` or `(1 - 0.92) * 100` is the whole number
/// that it misses by rounding. The result saturates, and NaN gives 0.
#[inline(always)]
pub fn as_index(x: f64) -> i64 {
    (x + INDEX_SLACK.copysign(x)) as i64
}

pub const INDEX_SLACK: f64 = 1.0 / (1u64 << 28) as f64;

/// The whole number that `x` is but for the rounding of a product or two, or else `x`: 0.07 * 100 is 7.
pub fn snapped_to_whole(x: f64) -> f64 {
    if (x - x.round()).abs() <= 2.0 * f64::EPSILON * x.abs() { x.round() } else { x }
}

#[inline(always)]
fn truth(holds: bool) -> f64 {
    if holds { 1.0 } else { 0.0 }
}
