//! The DML library that is embedded in the binary.

include!(concat!(env!("OUT_DIR"), "/library.rs"));

/// Functions of SystemDS's library that ours does not have.
const LEFT_TO_SYSTEMDS: &str = include_str!("unbundled.txt");

/// The prefixes of a library function's forms for a first argument that is a matrix, a frame or anything else.
pub const FORM_PREFIXES: [&str; 3] = ["m_", "f_", "s_"];

#[derive(Clone, Copy, Debug)]
pub struct File {
    /// Relative to the library's folder.
    pub path: &'static str,
    pub text: &'static str,
}

pub fn files() -> impl Iterator<Item = File> {
    FILES.iter().map(|&(path, text)| File { path, text })
}

/// The file that defines a function. Only the library itself may call those without a manual entry.
pub fn file_defining(name: &str, from_library: bool) -> Option<File> {
    let (_, file, public) = FUNCTIONS[FUNCTIONS.binary_search_by_key(&name, |&(name, ..)| name).ok()?];
    files().nth(file).filter(|_| public || from_library)
}

pub fn public_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().filter(|&&(.., public)| public).map(|&(name, ..)| plain_name(name))
}

/// A library function's name without the prefix of its form.
pub fn plain_name(name: &str) -> &str {
    FORM_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

pub fn is_left_to_systemds(name: &str) -> bool {
    LEFT_TO_SYSTEMDS.lines().any(|line| line == name)
}
