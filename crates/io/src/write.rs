//! Writing a value: choosing the format, and handing the value to its writer.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use ferrodml_error::{Result, bail};
use ferrodml_frames::convert;

use crate::fault::from_io;
use crate::frame_view::FrameView;
use crate::output::Output;
use crate::progress::Progress;
use crate::store::{Staging, Target, with_mtd_ending};
use crate::view::View;
use crate::{Context, Data, DataType, Format, WriteOptions};
use crate::{binary, compressed, csv, federated, hdf5, ijv, libsvm, list, matrix_market, mtd, npy, parquet};
use ferrodml_formats::is_gzip;

/// Replaces the value at `path` and its `.mtd` file, both or neither. A pipe or device gets the data alone.
pub fn write(data: &Data, path: &Path, options: &WriteOptions, context: Context) -> Result<()> {
    // On a terminal, the progress would mix with the data.
    let shows_progress = context.show_progress && path.metadata().ok().is_none_or(|old| old.is_file() || old.is_dir());
    let progress = Progress::new(None, shows_progress.then(|| format!("writing {}", path.display())));
    let format = options.format.unwrap_or_else(|| Format::default_for(path));
    // `text` would drop the names of a frame's columns, and so break a list such as a model with its encoder.
    let is_unasked_text = options.format.is_none() && format == Format::Text;
    let frame_format = if is_unasked_text && data.data_type() == DataType::List { Format::Binary } else { format };
    let writer = Writer { format, frame_format, options, context, progress };
    let written = Target::of(path).and_then(|target| match target {
        Target::Stream(stream) => writer.encode(data, path, &mut stream.open_for_writing()?),
        Target::Stored(place) => {
            let staging = Staging::claim(place)?;
            writer.create(data, path, &staging.data_path())?;
            options.lineage.iter().try_for_each(|text| staging.add_lineage(text))?;
            staging.commit()
        }
    });
    written.map_err(|error| error.within(format_args!("cannot write {}", path.display())))
}

struct Writer<'a> {
    format: Format,
    frame_format: Format,
    options: &'a WriteOptions,
    context: Context<'a>,
    progress: Progress,
}

impl Writer<'_> {
    fn format_of(&self, data: &Data) -> Format {
        match data.data_type() {
            DataType::Scalar => Format::Text,
            DataType::Frame => self.frame_format,
            DataType::Matrix | DataType::List => self.format,
        }
    }

    /// Makes the new file or folder `path` and its `.mtd` file, for a value that will be called `name`.
    fn create(&self, data: &Data, name: &Path, path: &Path) -> Result<()> {
        let data = &match data {
            Data::Frame(frame) => Data::Frame(convert::for_storing(frame)?.into()),
            Data::DiskFrame(frame) => Data::DiskFrame(frame.for_storing(self.context.pool)?.into()),
            other => other.clone(),
        };
        if let Data::List { items, names } = data {
            fs::create_dir(path).map_err(from_io)?;
            for (index, item) in items.iter().enumerate() {
                let name = list::file_name(index, names.as_ref().map(|names| &*names[index]))?;
                self.create(item, name.as_ref(), &path.join(&name))
                    .map_err(|error| error.within(format_args!("element {}", index + 1)))?;
            }
        } else {
            create_file(path, |file| self.encode(data, name, file))?;
        }
        match mtd::describe(data, self.format_of(data), self.options, self.context)? {
            Some(text) => create_file(&with_mtd_ending(path), |file| file.write_all(text.as_bytes()).map_err(from_io)),
            None => Ok(()),
        }
    }

    fn encode(&self, data: &Data, name: &Path, sink: &mut (dyn Write + Send)) -> Result<()> {
        let gzip = self.format_of(data).is_text() && is_gzip(name);
        let put = |out: &mut Output| match data {
            Data::Matrix(matrix) => self.encode_matrix(View::Memory(matrix), out),
            Data::DiskMatrix(matrix) => self.encode_matrix(View::Disk(matrix), out),
            Data::Frame(frame) => self.encode_frame(FrameView::Memory(frame), out),
            Data::DiskFrame(frame) => self.encode_frame(FrameView::Disk(frame), out),
            Data::Federated(data_type, shards) => federated::write(*data_type, shards, out),
            Data::List { .. } => bail!(File, "a list is stored as a folder, which a pipe or device cannot take"),
            Data::Int(int) => out.put(int.to_string()),
            Data::Double(double) => out.put(ferrodml_kernels::number_text::double(*double)),
            Data::Bool(truth) => out.put(truth.to_string()),
            Data::String(text) => out.put(&**text),
        };
        Output::fill(sink, gzip, self.context, &self.progress, put)
    }

    fn encode_matrix(&self, matrix: View, out: &mut Output) -> Result<()> {
        match self.format {
            Format::Csv => csv::write_matrix(matrix, self.options, out),
            Format::Text => ijv::write_matrix(matrix, out),
            Format::MatrixMarket => matrix_market::write(matrix, out),
            Format::Libsvm => libsvm::write(matrix, self.options, out),
            Format::Binary => binary::write_matrix(matrix, self.options, out),
            Format::Hdf5 => hdf5::write(matrix, self.options, out),
            Format::Parquet => parquet::write_matrix(matrix, out),
            Format::Npy => npy::write(matrix, out),
            Format::Compressed => compressed::write(matrix, out),
            Format::Federated => bail!(Value, "the format federated holds no cells"),
        }
    }

    fn encode_frame(&self, frame: FrameView, out: &mut Output) -> Result<()> {
        match self.frame_format {
            Format::Csv => csv::write_frame(frame, self.options, out),
            Format::Text => ijv::write_frame(frame, out),
            Format::Binary => binary::write_frame(frame, self.options, out),
            Format::Parquet => parquet::write_frame(frame, out),
            Format::Federated => bail!(Value, "the format federated holds no cells"),
            Format::MatrixMarket | Format::Libsvm | Format::Hdf5 | Format::Npy | Format::Compressed => {
                self.frame_format.refuse_frame()
            }
        }
    }
}

/// Some file systems report a full disk only when the file is synced.
fn create_file(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let mut file = File::create_new(path).map_err(from_io)?;
    fill(&mut file)?;
    file.sync_data().map_err(from_io)
}
