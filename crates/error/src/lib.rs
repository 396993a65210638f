//! The one error type of the engine.

pub mod advice;

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// What kind of thing went wrong, for callers that react to an error rather than show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not DML.
    Syntax,
    /// A variable, function, parameter or element does not exist.
    Name,
    /// A value is of the wrong type.
    Type,
    /// Shapes do not fit together.
    Shape,
    /// A position is out of range.
    Index,
    /// A value or a setting is of the right type but not allowed.
    Value,
    /// The mathematics has no answer, as for a singular matrix.
    Numerical,
    /// A limit on size or nesting would be passed.
    Limit,
    /// The memory budget would be passed.
    Memory,
    /// A file cannot be read or written, or is damaged.
    File,
    /// The feature exists in SystemDS and not here.
    Unsupported,
    /// The script ended itself, by `stop` or `assert`.
    Stopped,
    /// Nobody reads the output any more.
    OutputClosed,
    /// The run was asked to end.
    Cancelled,
    /// Spark cannot be started, or has failed.
    Cluster,
    /// A federated site cannot be reached or trusted, or has failed.
    Site,
    /// A federated site does not let the result leave.
    Privacy,
    /// The engine, or a callback that it was given, has a fault of its own. The engine remains usable.
    Internal,
}

/// A failure in the user's terms: what happened, with the actual shapes or values, and perhaps how to mend it.
///
/// Messages start in lower case and have no full stop. Positions in them count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    mark: Option<usize>,
    /// The row from 0 that the message names, and how many bytes follow its number.
    row: Option<(usize, usize)>,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), help: None, mark: None, row: None }))
    }

    /// Adds the change to the script that would most likely mend it.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Puts `context` before the message, such as the name of a file.
    #[must_use]
    pub fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Puts the row, which counts from 0, before the message.
    #[must_use]
    pub fn in_row(mut self, row: usize) -> Self {
        self.0.row = Some((row, ": ".len() + self.0.message.len()));
        self.within(format_args!("row {}", row + 1))
    }

    /// For the error of a part that lies below so many rows: it then names the row of the whole.
    #[must_use]
    pub fn below(mut self, rows: usize) -> Self {
        if let Details { message, row: Some((row, rest)), .. } = &mut *self.0 {
            let end = message.len() - *rest;
            message.replace_range(end - (*row + 1).to_string().len()..end, &(*row + rows + 1).to_string());
            *row += rows;
        }
        self
    }

    /// Sets a number by which a caller knows the error again, whatever context it gains on the way.
    #[must_use]
    pub fn marked(mut self, mark: Option<usize>) -> Self {
        self.0.mark = mark;
        self
    }

    pub fn mark(&self) -> Option<usize> {
        self.0.mark
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error`]: `error!(Shape, "expected a column, found {shape}")`.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] made as by [`error!`].
#[macro_export]
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error!($kind, $($message)+).into())
    };
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_row_of_a_part_becomes_that_of_the_whole() {
        let error = error!(Value, "`row 9` is no int").in_row(8).within("column 2 (`row 9`)");
        let message = error.below(1).below(990).message().to_owned();
        assert_eq!(message, "column 2 (`row 9`): row 1000: `row 9` is no int");
        assert_eq!(error!(Value, "row 9").below(5).message(), "row 9");
    }
}
