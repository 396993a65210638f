//! The names of formats and of kinds of values.

mod shards;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use ferrodml_error::{Error, Result, bail, error};
pub use shards::{Privacy, Shard};

/// Declares an enum whose variants have spellings, of which the first is written and all are read in any letter case.
macro_rules! spelt_enum {
    ($name:ident, $what:literal, $($variant:ident: $first:literal $(| $other:literal)*),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($variant),+
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text.to_ascii_lowercase().as_str() {
                    $($first $(| $other)* => Ok(Self::$variant),)+
                    _ => Err(error!(Value, "{text:?} is not a {}", $what)
                        .with_help(format!("the {}s are {}", $what, [$($first),+].join(", ")))),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $first),+
                })
            }
        }
    };
}

spelt_enum! {
    Format, "format",
    Csv: "csv",
    Text: "text",
    MatrixMarket: "mm",
    Libsvm: "libsvm",
    Binary: "binary",
    Hdf5: "hdf5",
    Parquet: "parquet",
    Npy: "npy",
    Compressed: "compressed",
    Federated: "federated",
}

spelt_enum! { DataType, "data type", Matrix: "matrix", Frame: "frame", Scalar: "scalar", List: "list" }

spelt_enum! {
    ValueType, "value type",
    Double: "double" | "fp64" | "fp32",
    Int: "int" | "integer" | "int64" | "int32",
    Boolean: "boolean",
    String: "string",
    Unknown: "unknown",
}

impl Format {
    /// The format that the ending of `path` stands for. A last `.gz` is passed over.
    pub fn of_ending(path: &Path) -> Option<Self> {
        Some(match ending(path)?.as_str() {
            "csv" | "tsv" => Self::Csv,
            "ijv" => Self::Text,
            "mtx" | "mm" => Self::MatrixMarket,
            "libsvm" | "svm" | "svmlight" => Self::Libsvm,
            "bin" => Self::Binary,
            "h5" | "hdf5" => Self::Hdf5,
            "parquet" | "parq" | "pq" => Self::Parquet,
            "npy" => Self::Npy,
            _ => return None,
        })
    }

    /// The format of a write that names none.
    pub fn default_for(path: &Path) -> Self {
        Self::of_ending(path).unwrap_or(Self::Text)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Text | Self::MatrixMarket | Self::Libsvm)
    }

    pub fn refuse_frame<T>(self) -> Result<T> {
        bail!(Type, "the format {self} cannot hold a frame, as csv, text, binary and parquet can")
    }
}

/// In lower case, and without a last `.gz`.
fn ending(path: &Path) -> Option<String> {
    let path = if is_gzip(path) { Path::new(path.file_stem()?) } else { path };
    Some(path.extension()?.to_str()?.to_ascii_lowercase())
}

/// The separator of a read or write that names none.
pub fn default_separator(path: &Path) -> &'static str {
    if ending(path).as_deref() == Some("tsv") { "\t" } else { "," }
}

pub fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gz"))
}
