//! How a builtin is declared.

use std::fmt;
use std::ops::BitOr;
use std::sync::Arc;

use ferrodml_error::Result;
use smallvec::{SmallVec, smallvec};

use crate::derivative::Derivative;
use crate::split::Split;
use crate::{Builtin, Call, Facts, Host, Value};

/// The results of a builtin, or the facts about them.
pub type Results<T = Value> = SmallVec<[T; 1]>;

/// The single result of a builtin.
pub fn one<T>(result: impl Into<T>) -> Results<T> {
    smallvec![result.into()]
}

/// All that is known of a builtin. Its functions see one argument for each parameter, in order, with
/// defaults filled in; what a last [`Param::rest`] collects comes after.
pub struct Declaration {
    pub id: Builtin,
    pub signature: Signature,
    pub effects: fn(&[Facts]) -> Effects,
    /// What is sure of each result if the call succeeds. It must not panic, whatever the arguments are.
    pub facts: fn(&[Facts]) -> Results<Facts>,
    pub run: fn(&mut Call) -> Result<Results>,
}

impl Declaration {
    /// Runs the builtin for its first `wanted` results. `rest_names` are the names of the arguments that
    /// [`Param::rest`] collected, or nothing if none has one.
    pub fn invoke(
        &self,
        host: &dyn Host,
        args: &mut [Value],
        rest_names: &[Option<Arc<str>>],
        wanted: usize,
    ) -> Result<Results> {
        let promised =
            cfg!(debug_assertions).then(|| (self.facts)(&args.iter().map(Facts::of_value).collect::<Vec<_>>()));
        let results = (self.run)(&mut Call::new(self.id, host, args, rest_names, wanted))?;
        for (facts, result) in promised.iter().flatten().zip(&results) {
            assert!(facts.admit(result), "`{}` promised {facts:?} and gave {}", self.signature.name, result.describe());
        }
        Ok(results)
    }
}

/// How a function is called, and its entry in the manual.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub params: &'static [Param],
    pub binding: Binding,
    /// Names that SystemDS takes and ignores, each with the warning that it gets, if any.
    pub ignored: &'static [(&'static str, Option<&'static str>)],
    /// The names of the results of a function that has several or none.
    pub results: &'static [&'static str],
    /// Whether a call must take all of them.
    pub needs_all_results: bool,
    /// Whether a call gets its matrices and frames as they are, which may be [`Value::Held`]. Otherwise all of them
    /// are brought into memory, also those in lists.
    pub takes_handles: fn(&[Value]) -> bool,
    /// How a call divides, if some do. It sees handles, and an error is one that the call itself would give.
    pub split: Option<SplitRule>,
    /// Its rule for `grad`, which may depend on what is known of the arguments.
    pub derivative: fn(&[Facts]) -> Derivative,
    /// A sentence that says what it gives, then the details that a user needs.
    pub doc: &'static str,
}

impl Signature {
    /// A function of positional arguments with one result.
    pub const fn new(name: &'static str, params: &'static [Param], doc: &'static str) -> Self {
        Self {
            name,
            aliases: &[],
            params,
            binding: Binding::Positional,
            ignored: &[],
            results: &["result"],
            needs_all_results: false,
            takes_handles: |_| false,
            split: None,
            derivative: |_| Derivative::Missing,
            doc,
        }
    }

    #[must_use]
    pub const fn also(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Arguments may be named, and all but the first `unnamed` must be.
    #[must_use]
    pub const fn named_after(self, unnamed: usize) -> Self {
        Self { binding: Binding::Named { unnamed }, ..self }
    }

    #[must_use]
    pub const fn ignoring(self, ignored: &'static [(&'static str, Option<&'static str>)]) -> Self {
        Self { ignored, ..self }
    }

    #[must_use]
    pub const fn returning(self, results: &'static [&'static str]) -> Self {
        Self { results, ..self }
    }

    #[must_use]
    pub const fn returning_all(self, results: &'static [&'static str]) -> Self {
        Self { results, needs_all_results: true, ..self }
    }

    #[must_use]
    pub const fn taking_handles(self, takes_handles: fn(&[Value]) -> bool) -> Self {
        Self { takes_handles, ..self }
    }

    #[must_use]
    pub const fn splitting(self, split: SplitRule) -> Self {
        Self { split: Some(split), ..self }
    }

    #[must_use]
    pub const fn deriving(self, derivative: fn(&[Facts]) -> Derivative) -> Self {
        Self { derivative, ..self }
    }

    /// To `grad`, its results are constants.
    #[must_use]
    pub const fn constant(self) -> Self {
        self.deriving(|_| Derivative::Zero)
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.name).chain(self.aliases.iter().copied())
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.results.len() > 1 {
            write!(f, "[{}] = ", self.results.join(", "))?;
        }
        let unnamed = match self.binding {
            Binding::Positional => usize::MAX,
            Binding::Named { unnamed } => unnamed,
        };
        let params = self.params.iter().enumerate().map(|(position, param)| {
            let label = format!("{}{}", param.name, if position < unnamed { "" } else { "=" });
            match param.presence {
                Presence::Required => label,
                Presence::Optional => format!("[{label}]"),
                Presence::Default(value) => format!("{}={value}", param.name),
                Presence::Rest => "...".into(),
            }
        });
        write!(f, "{}({})", self.name, params.collect::<Vec<_>>().join(", "))
    }
}

type SplitRule = fn(&Call) -> Result<Option<Split>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// Any argument may have its parameter's name, and a name that no parameter has is passed over.
    Positional,
    /// At most `unnamed` arguments come by position, and the others by name.
    Named { unnamed: usize },
}

#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub name: &'static str,
    pub presence: Presence,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Required,
    /// [`Value::Unset`] when left out.
    Optional,
    Default(Literal),
    /// Collects any number of further arguments, which may have names under [`Binding::Named`].
    Rest,
}

impl Param {
    pub const fn required(name: &'static str) -> Self {
        Self { name, presence: Presence::Required }
    }

    pub const fn optional(name: &'static str) -> Self {
        Self { name, presence: Presence::Optional }
    }

    pub const fn int(name: &'static str, default: i64) -> Self {
        Self { name, presence: Presence::Default(Literal::Int(default)) }
    }

    pub const fn double(name: &'static str, default: f64) -> Self {
        Self { name, presence: Presence::Default(Literal::Double(default)) }
    }

    pub const fn flag(name: &'static str, default: bool) -> Self {
        Self { name, presence: Presence::Default(Literal::Bool(default)) }
    }

    pub const fn text(name: &'static str, default: &'static str) -> Self {
        Self { name, presence: Presence::Default(Literal::String(default)) }
    }

    pub const fn rest() -> Self {
        Self { name: "...", presence: Presence::Rest }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Int(i64),
    Double(f64),
    Bool(bool),
    String(&'static str),
}

impl From<Literal> for Value {
    fn from(literal: Literal) -> Self {
        match literal {
            Literal::Int(int) => int.into(),
            Literal::Double(double) => double.into(),
            Literal::Bool(truth) => truth.into(),
            Literal::String(text) => text.into(),
        }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(int) => write!(f, "{int}"),
            Self::Double(double) => write!(f, "{double:?}"),
            Self::Bool(truth) => f.write_str(if *truth { "TRUE" } else { "FALSE" }),
            Self::String(text) => write!(f, "{text:?}"),
        }
    }
}

/// What running an operator does besides giving its results. Failing on bad input is not an effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects(u8);

impl Effects {
    pub const NONE: Self = Self(0);
    pub const PRINTS: Self = Self(1);
    pub const WARNS: Self = Self(1 << 1);
    pub const WRITES_FILES: Self = Self(1 << 2);
    pub const OUTPUT: Self = Self(Self::PRINTS.0 | Self::WARNS.0 | Self::WRITES_FILES.0);
    /// Ends the script on purpose.
    pub const STOPS: Self = Self(1 << 3);
    /// Draws random numbers without a seed.
    pub const DRAWS: Self = Self(1 << 4);
    pub const READS_FILES: Self = Self(1 << 5);
    /// Reads the clock, so no work may move across it.
    pub const CLOCK: Self = Self(1 << 6);
    /// Depends on the time zone, which is the same all through a run.
    pub const TIME_ZONE: Self = Self(1 << 7);
    /// Calls DML code that is not known before the run.
    pub const ALL: Self = Self(u8::MAX);

    /// The rule of a builtin that never has effects.
    pub fn pure(_: &[Facts]) -> Self {
        Self::NONE
    }

    /// Whether the work may be moved, merged or left out within one run.
    pub fn is_pure(self) -> bool {
        self.0 & !Self::TIME_ZONE.0 == 0
    }

    /// Whether a cache may stand in for the work. Most functions of the library may warn or draw, and few calls do, so
    /// those two are left for the run to observe.
    pub fn allow_reuse(self) -> bool {
        self.0 & !(Self::STOPS | Self::WARNS | Self::DRAWS).0 == 0
    }

    pub fn includes(self, any_of: Self) -> bool {
        self.0 & any_of.0 != 0
    }
}

impl BitOr for Effects {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [
            (Self::OUTPUT, "output"),
            (Self::STOPS, "stops"),
            (Self::DRAWS, "draws"),
            (Self::READS_FILES, "reads files"),
            (Self::CLOCK, "clock"),
        ];
        let present: Vec<_> =
            names.into_iter().filter(|&(some, _)| self.includes(some)).map(|(_, name)| name).collect();
        f.write_str(&if present.is_empty() { "pure".into() } else { present.join(", ") })
    }
}
