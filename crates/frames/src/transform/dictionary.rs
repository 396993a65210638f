//! Codes for texts.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

/// Codes count from 1.
#[derive(Debug, Default)]
pub struct Dictionary {
    codes: FxHashMap<Box<str>, u32>,
    largest: u32,
}

impl Dictionary {
    /// Takes stored entries. One in csv quotes also answers to its bare text, unless another entry has that text.
    pub fn from_entries(entries: &[(&str, u32)]) -> Self {
        let quoted = entries.iter().filter(|(text, _)| text.starts_with('"'));
        let bare = quoted.map(|&(text, code)| (unquoted(text).into(), code));
        bare.chain(entries.iter().map(|&(text, code)| (text.into(), code))).collect()
    }

    pub fn largest_code(&self) -> usize {
        self.largest as usize
    }

    /// The code of `text`, which gets the next one if it is new.
    #[inline]
    pub fn learn(&mut self, text: &str) -> u32 {
        if let Some(&code) = self.codes.get(text) {
            return code;
        }
        self.largest = self.largest.saturating_add(1);
        self.codes.insert(text.into(), self.largest);
        self.largest
    }

    #[inline]
    pub fn code(&self, text: &str) -> Option<u32> {
        self.codes.get(text).or_else(|| self.codes.get(&*unquoted(text))).copied()
    }

    /// The texts and their codes, in code order.
    pub fn entries(&self) -> Vec<(&str, u32)> {
        let mut entries: Vec<_> = self.codes.iter().map(|(text, &code)| (&**text, code)).collect();
        entries.sort_unstable_by_key(|&(_, code)| code);
        entries
    }
}

impl FromIterator<(String, u32)> for Dictionary {
    fn from_iter<I: IntoIterator<Item = (String, u32)>>(entries: I) -> Self {
        let codes: FxHashMap<_, _> = entries.into_iter().map(|(text, code)| (text.into(), code)).collect();
        Self { largest: codes.values().copied().max().unwrap_or(0), codes }
    }
}

/// The text without the quoting of a csv cell, if it has any.
pub fn unquoted(text: &str) -> Cow<'_, str> {
    match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\"").into(),
        None => text.into(),
    }
}

/// The runs of letters in `text`, in lower case.
pub fn words(text: &str) -> impl Iterator<Item = Cow<'_, str>> {
    let runs = text.split(|character: char| !character.is_alphabetic()).filter(|word| !word.is_empty());
    runs.map(|word| if word.chars().all(char::is_lowercase) { word.into() } else { word.to_lowercase().into() })
}
