//! Reading a dataset, a few rows at a time, through the crate `hdf5-pure`.

use std::fmt::Display;

use ferrodml_kernels::{Error, Matrix, Pool, Result, Shape, bail, error};
use hdf5_pure::{Dataset, File, Layout, ReadSeekSource};

use crate::collect::{Rows, Run, shape_of_array};
use crate::fault::contained;
use crate::input::Source;
use crate::output::PIECE_CELLS;
use crate::{Context, Data, Format, ReadOptions};

/// Above what deflate can reach.
const BEST_COMPRESSION: u64 = 2000;

pub fn read(source: Source, options: &ReadOptions, context: Context) -> Result<Data> {
    let pool = context.pool;
    let (file, len) = source.single(Format::Hdf5)?.into_seekable(Format::Hdf5)?;
    contained(|| {
        let file = File::from_source(ReadSeekSource::new(file).map_err(damaged)?).map_err(damaged)?;
        let dataset = find_dataset(&file, options.dataset.as_deref())?;
        let shape = options.check_shape(shape_of_array(&dataset.shape().map_err(damaged)?)?)?;
        if shape.cells() == 0 {
            return Matrix::zeros(pool, shape).map(Data::Matrix);
        }
        let step = rows_per_step(&dataset, shape, len, pool)?;
        let mut rows = Rows::new(context, shape.cols);
        for top in (0..shape.rows).step_by(step) {
            let count = step.min(shape.rows - top);
            let cells = dataset.read_f64_rows(top as u64, count as u64).map_err(damaged)?;
            if cells.len() != count * shape.cols {
                bail!(File, "the dataset does not hold one number for each of its {shape} cells");
            }
            rows.push(Run::of_cells(cells, shape.cols), (top + count) as f64 / shape.rows as f64)?;
        }
        rows.finish()
    })
}

fn find_dataset(file: &File, name: Option<&str>) -> Result<Dataset> {
    let error = match name.map(|name| (name, file.dataset(name))) {
        Some((_, Ok(dataset))) => return Ok(dataset),
        Some((name, Err(cause))) => error!(File, "cannot open the dataset {name:?}: {cause}"),
        None => error!(File, "an HDF5 file needs `dataset=`, the name of the dataset to read"),
    };
    Err(match file.root().datasets() {
        Ok(names) if !names.is_empty() => error.with_help(format!("the file has {:?}", &names[..names.len().min(10)])),
        _ => error,
    })
}

/// Checks the sizes that the library would take on trust, and gives a number of rows that covers whole chunks.
fn rows_per_step(dataset: &Dataset, shape: Shape, file_len: u64, pool: &Pool) -> Result<usize> {
    let element = dataset.element_size().map_err(damaged)?;
    if !(1..=8).contains(&element) {
        bail!(Unsupported, "the cells of the dataset take {element} bytes each, so they are no plain numbers");
    }
    let bytes = (shape.cells() as u64).saturating_mul(element);
    let (chunk_rows, most_bytes) = match dataset.layout().map_err(damaged)? {
        Layout::Chunked { chunk_shape, .. } => {
            let chunk = shape_of_array(&chunk_shape)?;
            check_room(pool, chunk)?;
            (chunk.rows.max(1), file_len.saturating_mul(BEST_COMPRESSION).max(pool.budget() as u64))
        }
        // Storage that was never written stands for a fill value.
        Layout::Contiguous { address: None, .. } => (1, pool.budget() as u64),
        _ => (1, file_len),
    };
    if bytes > most_bytes {
        bail!(File, "the dataset claims {shape} cells, but the file has only {file_len} bytes");
    }
    let step = PIECE_CELLS.div_ceil(shape.cols).next_multiple_of(chunk_rows).min(shape.rows);
    check_room(pool, Shape::new(step, shape.cols)).map(|()| step)
}

/// The library holds a part both as it is stored and as doubles.
fn check_room(pool: &Pool, part: Shape) -> Result<()> {
    pool.reserve::<[f64; 2]>(part.cells()).map(drop).map_err(|error| {
        let error = error.within(format_args!("the dataset cannot stream in parts of less than {part}"));
        error.with_help("raise `--memory`, or store it in chunks of fewer rows; binary, npy and csv always stream")
    })
}

fn damaged(cause: impl Display) -> Error {
    error!(File, "this is no readable HDF5 file: {cause}")
}
