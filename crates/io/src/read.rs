//! Reading a value: finding what the file is, and handing it to the reader of its format.

use std::path::{Path, PathBuf};

use ferrodml_error::{ErrorKind, Result, bail, error};
use ferrodml_kernels::Shape;

use crate::input::Source;
use crate::store::{Content, Snapshot};
use crate::{Context, DEEPEST_LIST, Data, DataType, Format, ReadOptions};
use crate::{binary, compressed, csv, federated, hdf5, ijv, libsvm, list, matrix_market, mtd, npy, parquet, scalar};

/// How often a folder is read again because a writer replaced it meanwhile.
const MOST_ATTEMPTS: usize = 100;

/// Reads the value at `path`, as `options` and its `.mtd` file describe it.
pub fn read(path: &Path, options: &ReadOptions, context: Context) -> Result<Data> {
    read_nested(path, options, context, 0).map_err(|error| error.within(format_args!("cannot read {}", path.display())))
}

/// Whether a read of `path` that names no `data_type` would now give a matrix, if it gives anything.
pub fn holds_matrix(path: &Path) -> bool {
    let is_matrix =
        |text: &str| mtd::parse(text).is_ok_and(|stored| stored.data_type.is_none_or(|own| own == DataType::Matrix));
    // Opening a pipe would disturb it.
    (path.is_file() || path.is_dir())
        && Snapshot::take(path, true).is_ok_and(|found| found.mtd.is_none_or(|(_, text)| is_matrix(&text)))
}

/// The shape of the matrix at `path`, and its non-zeros if it is sparse, as far as its `.mtd` file tells both.
pub fn described_size(path: &Path) -> Option<(Shape, Option<usize>)> {
    let (_, text) = (path.is_file() || path.is_dir()).then(|| Snapshot::take(path, true).ok()?.mtd)??;
    let stored = mtd::parse(&text).ok().filter(|stored| stored.data_type.is_none_or(|own| own == DataType::Matrix))?;
    let (shape, nonzeros) = (Shape::new(stored.rows?, stored.cols?), stored.nnz?);
    Some((shape, shape.suits_sparse(nonzeros).then_some(nonzeros)))
}

/// As [`read`], for an element `depth` lists deep. Errors do not name `path`.
pub(crate) fn read_nested(path: &Path, given: &ReadOptions, mut context: Context, depth: usize) -> Result<Data> {
    if depth > DEEPEST_LIST {
        bail!(Limit, "the list is nested more than {DEEPEST_LIST} deep");
    }
    let uses_mtd = given.data_type != Some(DataType::Scalar) || given.value_type.is_none();
    for _ in 0..MOST_ATTEMPTS {
        let Snapshot { content, mtd, watch } = Snapshot::take(path, uses_mtd)?;
        let options = settled(given, path, mtd)?;
        // The collectors turn to the disk by themselves, but it may be a parser that finds the memory full.
        let has_second_chance = options.data_type.is_none_or(|own| matches!(own, DataType::Matrix | DataType::Frame))
            && context.overflow.is_some_and(|overflow| overflow.kept_bytes > 0)
            && !content.is_pipe();
        let outcome = read_content(content, path, &options, context, depth);
        if has_second_chance && outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Memory) {
            context = context.keeping_less(usize::MAX);
            continue;
        }
        if watch.is_none_or(|watch| watch.is_unchanged()) {
            return outcome;
        }
    }
    bail!(File, "the folder was replaced during each of {MOST_ATTEMPTS} attempts to read it")
}

/// Reads what has been opened already, at the first attempt.
pub(crate) fn read_snapshot(snapshot: Snapshot, path: &Path, given: &ReadOptions, context: Context) -> Result<Data> {
    let data = read_content(snapshot.content, path, &settled(given, path, snapshot.mtd)?, context, 0)?;
    if snapshot.watch.is_some_and(|watch| !watch.is_unchanged()) {
        bail!(File, "the folder was replaced while it was read");
    }
    Ok(data)
}

fn settled(given: &ReadOptions, path: &Path, mtd: Option<(PathBuf, String)>) -> Result<ReadOptions> {
    match mtd {
        None => given.settled(path, None),
        Some((mtd_path, text)) => given.settled(path, Some(&text)).map_err(|error| error.within(mtd_path.display())),
    }
}

fn read_content(content: Content, path: &Path, options: &ReadOptions, context: Context, depth: usize) -> Result<Data> {
    let data_type = options.data_type.unwrap_or(DataType::Matrix);
    let label = context.show_progress.then(|| format!("reading {}", path.display()));
    let mut source = match content {
        Content::Folder(folder) if data_type == DataType::List => return list::read(&folder, options, context, depth),
        Content::Folder(folder) => Source::folder(&folder, label)?,
        Content::File(file) => Source::file(file, path, label)?,
    };
    let warn = |message: &str| (context.warn)(&format!("{}: {message}", path.display()));
    let (context, watched) = (Context { warn: &warn, ..context }, source.try_clone()?);
    let stamps = watched.stamps();
    let outcome = match data_type {
        DataType::List => bail!(File, "this is a file, but a stored list is a folder"),
        DataType::Scalar => scalar::read(source, options, context),
        _ if options.format == Some(Format::Federated) => federated::read(source, options, context),
        DataType::Matrix => {
            let format = choose_format(&mut source, path, options)?;
            read_matrix(source, format, options, context)
        }
        DataType::Frame => {
            let format = choose_format(&mut source, path, options)?;
            read_frame(source, format, options, context).map_err(|error| match (error.kind(), format) {
                (ErrorKind::Memory, Format::Text | Format::Binary) => {
                    error.with_help("raise `--memory`; only in csv and parquet can a frame be larger than the memory")
                }
                _ => error,
            })
        }
    };
    if watched.stamps() != stamps {
        return Err(error!(File, "the file changed while it was read").with_help("wait until its writer has finished"));
    }
    outcome
}

fn choose_format(source: &mut Source, path: &Path, options: &ReadOptions) -> Result<Format> {
    source.refuse_packed()?;
    let is_market = matches!(options.format, None | Some(Format::Text)) && source.starts_with(b"%%")?;
    let own = (options.format.is_none() && source.starts_with(compressed::MARK)?).then_some(Format::Compressed);
    let has_shape = options.rows.is_some() && options.cols.is_some();
    let of_parts = || {
        let first = &source.parts().first()?.path;
        // Dask calls its csv parts `0.part` and so on.
        Format::of_ending(first).or((first.extension()? == "part").then_some(Format::Csv))
    };
    let named =
        is_market.then_some(Format::MatrixMarket).or(options.format).or(own).or_else(|| Format::of_ending(path));
    let format = named.or(has_shape.then_some(Format::Text)).or_else(of_parts).ok_or_else(|| {
        error!(File, "there is no .mtd file that names the format, and the ending does not tell it")
            .with_help("pass it, as in `format=\"csv\"`")
    })?;
    if options.columns.is_some() && !matches!(format, Format::Csv | Format::Parquet) {
        let error = error!(Value, "`columns` applies to csv and parquet, but the format is {format}");
        return Err(error.with_help("select them after the read, as in `X[, 2:5]`"));
    }
    if let Some(part) = source.parts().iter().find(|part| !part.partitions.is_empty() && format != Format::Parquet) {
        let error = error!(Unsupported, "{} is in a partition, and only parquet is read from those", part.name);
        return Err(error.with_help("read the folder of each partition by itself"));
    }
    Ok(format)
}

fn read_matrix(source: Source, format: Format, options: &ReadOptions, context: Context) -> Result<Data> {
    if let (Some(rows), Some(cols)) = (options.rows, options.cols)
        && let Ok(shape) = Shape::new(rows, cols).checked()
    {
        context.check_room(shape, options.nnz.unwrap_or(0))?;
    }
    let matrix = match format {
        Format::Csv => csv::read_matrix(source, options, context)?,
        Format::Text => ijv::read_matrix(source, options, context)?,
        Format::MatrixMarket => matrix_market::read(source, options, context)?,
        // Its `cols` leaves out the label, so it checks the shape itself.
        Format::Libsvm => return libsvm::read(source, options, context),
        Format::Binary => binary::read_matrix(source, options, context)?,
        Format::Hdf5 => hdf5::read(source, options, context)?,
        Format::Parquet => parquet::read_matrix(source, options, context)?,
        Format::Npy => npy::read(source, options, context)?,
        Format::Compressed => compressed::read(source, options, context)?,
        Format::Federated => unreachable!("it has no cells to read"),
    };
    matrix.shape().map(|shape| options.check_shape(shape)).transpose()?;
    Ok(matrix)
}

fn read_frame(source: Source, format: Format, options: &ReadOptions, context: Context) -> Result<Data> {
    let frame = match format {
        Format::Csv => csv::read_frame(source, options, context)?,
        Format::Text => ijv::read_frame(source, options, context)?,
        Format::Binary => binary::read_frame(source, options, context)?,
        Format::Parquet => parquet::read_frame(source, options, context)?,
        Format::Federated => unreachable!("it has no cells to read"),
        Format::MatrixMarket | Format::Libsvm | Format::Hdf5 | Format::Npy | Format::Compressed => {
            format.refuse_frame()?
        }
    };
    frame.shape().map(|shape| options.check_shape(shape)).transpose()?;
    Ok(frame)
}
