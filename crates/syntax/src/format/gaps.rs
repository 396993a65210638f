//! What stands between two tokens.

/// The comments between two tokens, and the line ends around them.
#[derive(Default)]
pub(super) struct Gap<'a> {
    /// Each with the number of line ends before it.
    pub comments: Vec<(usize, &'a str)>,
    /// How many line ends follow the last comment.
    pub line_ends: usize,
    pub first_line_end: Option<&'static str>,
}

impl<'a> Gap<'a> {
    /// Besides space and comments, `text` may hold only marks that mean nothing, such as `;`. They are dropped.
    pub fn of(mut text: &'a str) -> Self {
        let mut gap = Self::default();
        while let Some(first) = text.chars().next() {
            let length = if let Some(end) = ["\r\n", "\n", "\r"].into_iter().find(|end| text.starts_with(end)) {
                gap.line_ends += 1;
                gap.first_line_end.get_or_insert(end);
                end.len()
            } else if first == '#' || first == '/' {
                let end = if first == '#' { text.find(['\n', '\r']) } else { text[2..].find("*/").map(|at| at + 4) };
                let comment = &text[..end.unwrap_or(text.len())];
                gap.comments.push((std::mem::take(&mut gap.line_ends), comment.trim_end_matches([' ', '\t'])));
                comment.len()
            } else {
                first.len_utf8()
            };
            text = &text[length..];
        }
        gap
    }
}
