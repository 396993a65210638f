//! The type of a script argument, which goes by its looks.

use ferrodml_kernels::number_text;
use ferrodml_ops::Value;

pub fn value_of(text: &str) -> Value {
    let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    match text {
        "TRUE" => true.into(),
        "FALSE" => false.into(),
        _ if let Ok(int) = text.parse::<i64>() => int.into(),
        _ if let Some(double) = number_text::parse_double(text) => double.into(),
        _ => ferrodml_syntax::unescape(unquoted.unwrap_or(text)).into(),
    }
}

/// Splits `name=value`. The value may hold further `=`.
pub fn named(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    word.split_once('=').filter(|(name, _)| is_name(name))
}
