//! Reading a file as one number, truth value or string.

use ferrodml_error::{Result, error};

use crate::collect::Claim;
use crate::fault::shown;
use crate::input::Source;
use crate::text::{self, Chunks};
use crate::{Context, Data, ReadOptions, ValueType};

pub fn read(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let content = read_lines(source, context)?;
    let word = content.trim();
    let (data, expected) = match options.value_type {
        Some(ValueType::String) => return Ok(Data::String(content.into())),
        Some(ValueType::Int) => (word.parse().ok().map(Data::Int), "an int"),
        Some(ValueType::Boolean) => (word.to_ascii_lowercase().parse().ok().map(Data::Bool), "true or false"),
        Some(ValueType::Double | ValueType::Unknown) | None => {
            (text::number(word.as_bytes()).map(Data::Double), "a number")
        }
    };
    data.ok_or_else(|| {
        error!(File, "{} is not {expected}", shown(word.as_bytes())).with_help("`value_type=\"string\"` reads any text")
    })
}

/// The lines, joined by LF.
pub fn read_lines(source: Source, context: Context) -> Result<String> {
    let mut content = String::new();
    let mut claim = Claim::new(context.pool);
    source.for_each_part(|input| {
        let mut chunks = Chunks::of_lines(input, context);
        while let Some(chunk) = chunks.next()? {
            claim.cover(content.len() + chunk.bytes().len())?;
            let utf8 = chunk.utf8()?;
            content.extend(text::lines(utf8.as_bytes()).flat_map(|(at, line)| [&utf8[at..at + line.len()], "\n"]));
        }
        Ok(())
    })?;
    content.pop();
    Ok(content)
}
