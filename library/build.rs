//! Embeds the DML files of this folder and indexes their functions, so that a call parses only the file that it needs.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR").map_err(io::Error::other)?);
    println!("cargo::rerun-if-changed={}", root.display());
    let mut paths = Vec::new();
    find_scripts(&root, &mut paths)?;
    paths.sort();

    let (mut files, mut functions) = (String::new(), Vec::new());
    for (file, path) in paths.iter().enumerate() {
        let name = path.strip_prefix(&root).map_err(io::Error::other)?.to_string_lossy().replace('\\', "/");
        files += &format!("({name:?}, include_str!({path:?})),\n");
        // The files of `nn/` are modules, which a script sources.
        if !name.starts_with("nn/") {
            functions
                .extend(definitions(&fs::read_to_string(path)?).map(|(name, public)| (name.to_owned(), file, public)));
        }
    }
    functions.sort();
    if let Some(pair) = functions.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(io::Error::other(format!("the library defines `{}` twice", pair[0].0)));
    }
    let index = format!(
        "static FILES: &[(&str, &str)] = &[{files}];\nstatic FUNCTIONS: &[(&str, usize, bool)] = &{functions:?};\n"
    );
    fs::write(Path::new(&env::var("OUT_DIR").map_err(io::Error::other)?).join("library.rs"), index)
}

fn find_scripts(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            find_scripts(&path, found)?;
        } else if path.extension().is_some_and(|ending| ending == "dml") {
            found.push(path);
        }
    }
    Ok(())
}

/// The name of each function, and whether a `##` manual entry above it makes it public.
fn definitions(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let lines_above = std::iter::once("").chain(text.lines());
    text.lines().zip(lines_above).filter_map(|(line, above)| {
        let name = line.split_once(" = function(")?.0;
        (!name.starts_with('#')).then_some((name, above.starts_with("##")))
    })
}
