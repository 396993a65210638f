//! The file formats of DML: [`read`] and [`write`] move a value between memory and a path with its `.mtd` file.
//!
//! Readers stream their input and trust no size in it. Writers go through `store`, which replaces a value atomically.
//! A matrix that does not fit in memory is read into, and written from, a temporary file.
//! A format's errors say where in the file the fault is; `read` and `write` add the name of the file.

mod binary;
mod collect;
mod column_metadata;
mod compressed;
mod context;
mod csv;
mod data;
mod fault;
mod federated;
mod fingerprint;
mod folder;
mod frame_view;
mod hdf5;
mod ijv;
mod input;
mod libsvm;
mod list;
mod matrix_market;
mod mtd;
mod npy;
mod options;
mod output;
mod parquet;
pub mod parts;
mod progress;
mod read;
mod scalar;
mod served;
mod store;
mod text;
mod view;
mod write;

pub use context::{Context, Overflow};
pub use data::{DEEPEST_LIST, Data};
pub use fault::from_io;
pub use federated::extent;
pub use ferrodml_formats::{DataType, Format, Privacy, Shard, ValueType, default_separator};
pub use fingerprint::fingerprint;
pub use options::{Pick, ReadOptions, WriteOptions, block_size};
pub use progress::Progress;
pub use read::{described_size, holds_matrix, read};
pub use served::Served;
pub use store::{LINEAGE_MARK, lineage_folder, local_path};
pub use write::write;
