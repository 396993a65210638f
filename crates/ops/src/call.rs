//! A builtin's view of its arguments: typed access whose errors name the parameter and what it was given.

use std::sync::Arc;

use ferrodml_error::{Error, Result, bail, error};
use ferrodml_frames::Frame;
use ferrodml_kernels::number_text::parse_double;
use ferrodml_kernels::{Dense, MAX_EXTENT, Matrix, Pool, Shape};

use crate::{Binding, Builtin, Host, List, Presence, Type, Value};

/// Arguments are found by the position of their parameter.
pub struct Call<'a> {
    pub builtin: Builtin,
    pub host: &'a dyn Host,
    pub pool: &'a Pool,
    pub args: &'a mut [Value],
    /// The names of the arguments that a rest parameter collected, or nothing if none has one.
    pub rest_names: &'a [Option<Arc<str>>],
    /// How many results the script takes.
    pub wanted: usize,
}

impl<'a> Call<'a> {
    pub fn new(
        builtin: Builtin,
        host: &'a dyn Host,
        args: &'a mut [Value],
        rest_names: &'a [Option<Arc<str>>],
        wanted: usize,
    ) -> Self {
        Self { builtin, host, pool: host.pool(), args, rest_names, wanted }
    }

    pub fn name(&self) -> &'static str {
        self.builtin.signature.name
    }

    pub fn is_given(&self, position: usize) -> bool {
        !matches!(self.args.get(position), None | Some(Value::Unset))
    }

    /// Whether a parameter that takes a number was left out, or given its default.
    pub fn is_default(&self, position: usize) -> bool {
        match self.builtin.signature.params[position].presence {
            Presence::Default(literal) => self.number(position).ok() == Value::from(literal).number(),
            _ => !self.is_given(position),
        }
    }

    /// Moves an argument out, so that it can be changed in place if the script no longer needs it.
    pub fn take(&mut self, position: usize) -> Value {
        std::mem::take(&mut self.args[position])
    }

    /// The argument as a message names it: "`by` of `order`".
    pub fn label(&self, position: usize) -> String {
        match self.builtin.signature.params.get(position).filter(|param| param.presence != Presence::Rest) {
            Some(param) => format!("`{}` of `{}`", param.name, self.name()),
            None => format!("argument {} of `{}`", position + 1, self.name()),
        }
    }

    /// The error for an argument that is not what `expected` says, such as "a matrix".
    pub fn mismatch(&self, position: usize, expected: &str) -> Error {
        let found = &self.args[position];
        let error = error!(Type, "{} must be {expected}, but is {}", self.label(position), found.describe());
        match found {
            _ if found.matrix_shape() == Some(Shape::new(1, 1)) => error.with_help("`as.scalar(X)` gives its one cell"),
            _ if found.type_of() == Type::FRAME && expected.contains("matrix") => {
                error.with_help("`as.matrix(F)` converts a frame of numbers")
            }
            Value::List(list) if list.items.len() == 1 => error
                .with_help("`L[i]` is a list of one element: unwrap it with `as.matrix`, `as.scalar` or `as.frame`"),
            _ => error,
        }
    }

    pub fn matrix(&self, position: usize) -> Result<&Matrix> {
        match &self.args[position] {
            Value::Matrix(matrix) => Ok(matrix),
            _ => Err(self.mismatch(position, "a matrix")),
        }
    }

    /// The shape of a matrix, wherever it is.
    pub fn shape(&self, position: usize) -> Result<Shape> {
        self.args[position].matrix_shape().ok_or_else(|| self.mismatch(position, "a matrix"))
    }

    /// As [`Self::take`], for a matrix.
    pub fn take_matrix(&mut self, position: usize) -> Result<Matrix> {
        let matrix = self.matrix(position)?.clone();
        self.take(position);
        Ok(matrix)
    }

    pub fn dense(&self, position: usize) -> Result<Dense> {
        self.matrix(position)?.to_dense(self.pool)
    }

    /// As [`Self::dense`], for a small matrix that may be behind a handle.
    pub fn fetched(&self, position: usize) -> Result<Dense> {
        self.shape(position).and_then(|_| crate::split::dense_of(self.host, self.args[position].clone()))
    }

    /// A matrix of one column.
    pub fn column(&self, position: usize) -> Result<Dense> {
        let shape = self.matrix(position)?.shape();
        if shape.cols != 1 {
            let error = error!(Shape, "{} must be a column, but is a {shape} matrix", self.label(position));
            return Err(if shape.rows == 1 { error.with_help("`t(x)` turns a row into a column") } else { error });
        }
        self.dense(position)
    }

    pub fn frame(&self, position: usize) -> Result<&Arc<Frame>> {
        match &self.args[position] {
            Value::Frame(frame) => Ok(frame),
            _ => Err(self.mismatch(position, "a frame")),
        }
    }

    pub fn list(&self, position: usize) -> Result<&Arc<List>> {
        match &self.args[position] {
            Value::List(list) => Ok(list),
            _ => Err(self.mismatch(position, "a list")),
        }
    }

    /// As in SystemDS, a builtin with named parameters also takes the text of a number.
    pub fn number(&self, position: usize) -> Result<f64> {
        let number = match &self.args[position] {
            Value::String(text) if self.builtin.signature.binding != Binding::Positional => parse_double(text),
            other => other.number(),
        };
        number.ok_or_else(|| self.mismatch(position, "a number"))
    }

    /// A number, truncated.
    pub fn int(&self, position: usize) -> Result<i64> {
        self.args[position].whole_number().ok_or_else(|| self.mismatch(position, "a number"))
    }

    /// A number of rows, columns or the like, truncated.
    pub fn size(&self, position: usize) -> Result<usize> {
        let count = self.int(position)?;
        match usize::try_from(count) {
            Ok(count @ ..=MAX_EXTENT) => Ok(count),
            Ok(_) => bail!(Limit, "{} is {count}, but the limit is {MAX_EXTENT}", self.label(position)),
            Err(_) => bail!(Value, "{} must not be negative, but is {count}", self.label(position)),
        }
    }

    /// A boolean, or a number, of which all but 0 are true.
    pub fn flag(&self, position: usize) -> Result<bool> {
        self.args[position].number().map(|number| number != 0.0).ok_or_else(|| self.mismatch(position, "TRUE or FALSE"))
    }

    pub fn text(&self, position: usize) -> Result<&str> {
        match &self.args[position] {
            Value::String(text) => Ok(text),
            _ => Err(self.mismatch(position, "a string")),
        }
    }

    /// The option that a string names, in any letter case.
    pub fn choice<T: Copy>(&self, position: usize, options: &[(&str, T)]) -> Result<T> {
        let given = self.text(position)?;
        let chosen = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(given));
        chosen.map(|&(_, option)| option).ok_or_else(|| {
            let names: Vec<_> = options.iter().map(|(name, _)| format!("{name:?}")).collect();
            error!(Value, "{} must be one of {}, but is {given:?}", self.label(position), names.join(", "))
        })
    }

    /// What `get` makes of an optional argument, if it is given: `call.optional(2, Call::size)`.
    pub fn optional<'s, T>(
        &'s self,
        position: usize,
        get: impl FnOnce(&'s Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        self.is_given(position).then(|| get(self, position)).transpose()
    }
}
