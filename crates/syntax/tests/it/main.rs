//! The parser, from text to a tree or to errors.

mod errors;
mod format;
mod grammar;
mod limits;
mod outline;

use ferrodml_syntax::{FileId, Parsed};

fn parse(text: &str) -> Parsed {
    ferrodml_syntax::parse(FileId(0), text)
}
