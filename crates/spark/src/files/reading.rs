//! Reading a matrix or frame: each task takes a range of bytes of one file.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use ferrodml_error::{ErrorKind, Result, bail, error};
use ferrodml_io::parts::{self, Split};
use ferrodml_io::{Context, DataType, Format, ReadOptions};
use ferrodml_kernels::{Matrix, Pool, Shape};
use ferrodml_ops::{Outline, Results, Value, one};
use ferrodml_runtime::Request;
use serde::{Deserialize, Serialize};

use super::system::{Entry, SHARE, System, is_of_hadoop};
use crate::executor::Block;
use crate::executor::frames::warnings;
use crate::graph::Node;
use crate::layout::Layout;
use crate::matrix::Blocks;
use crate::operators::Dispatch;
use crate::parcel::Item;
use crate::program::Op;
use crate::{Spark, lock, placement};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// With its path, each as the driver has seen it.
    files: Vec<(String, Entry)>,
    /// For each task, a file and a range of it.
    splits: Vec<(usize, Range<u64>)>,
    options: ReadOptions,
    header: Vec<u8>,
    /// The blocks of a binary file come in any order, and are shuffled to this layout.
    targets: Option<Layout>,
}

/// Nothing if the driver should read it, which also reports what is wrong with a call.
pub fn read(spark: &Spark, request: &Request, args: &mut [Value]) -> Result<Option<Results>> {
    let Ok((path, given)) = ferrodml_external::read_arguments(request.host(), args) else { return Ok(None) };
    let read = if is_of_hadoop(&path) {
        let on = Dispatch::new(spark, request)?;
        let found = Reading::find(System(Some(&*on.session.cluster)), &path, &path, &given, on.pool);
        let unsupported = || {
            error!(
                Unsupported,
                "Hadoop's file systems give only matrices in csv, parquet and binary, and frames in csv"
            )
        };
        found.and_then(|found| found.ok_or_else(unsupported)?.start(&on))
    } else {
        let given_path = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(&path);
        let real = Path::new(given_path).canonicalize().ok().filter(|real| real.is_file() || real.is_dir());
        let found = real.and_then(|real| {
            Reading::find(System(None), given_path, real.to_str()?, &given, request.store().pool()).ok()?
        });
        let is_wanted = |found: &Reading| placement::time(spark, request, &[], found.expected_bytes()) < 0.0;
        let Some(found) = found.filter(is_wanted).filter(|found| !found.is_frame() || found.options.cols > Some(1))
        else {
            return Ok(None);
        };
        let is_frame = found.is_frame();
        match found.start(&Dispatch::new(spark, request)?) {
            // A line end in a quoted cell may be the cause, and the driver reads that.
            Err(error) if is_frame && matches!(error.kind(), ErrorKind::File | ErrorKind::Value | ErrorKind::Shape) => {
                return Ok(None);
            }
            read => read,
        }
    };
    read.map(|matrix| Some(one(matrix))).map_err(|error| error.within(format_args!("cannot read {path}")))
}

impl Reading {
    /// Nothing unless it is of a kind and a format that are read in splits. `real` is where the links in `path` lead.
    fn find(system: System, path: &str, real: &str, given: &ReadOptions, pool: &Pool) -> Result<Option<Self>> {
        const LONGEST_MTD: u64 = 1 << 26;
        let Some(entry) = system.status(real)? else { bail!(File, "there is no such file or folder") };
        let mut mtd = None;
        for name in [real, path].map(|data| format!("{}.mtd", data.trim_end_matches('/'))) {
            if let Some(found) = system.status(&name)? {
                mtd = Some(system.read(&name, 0..found.len.min(LONGEST_MTD))?);
            }
        }
        let Some(mut options) = parts::settle(path.as_ref(), given, mtd.as_deref())? else { return Ok(None) };
        let mut files = vec![(real.to_owned(), entry)];
        if files[0].1.is_folder {
            let mut entries = system.list(real)?;
            entries.iter().try_for_each(|entry| parts::refuse_table_log(&entry.name))?;
            entries.sort_by(|a, b| parts::order_of_parts(&a.name, &b.name));
            let entries = entries.into_iter().filter(|entry| parts::is_part(&entry.name));
            files = entries.map(|entry| (format!("{real}/{}", entry.name), entry)).collect();
        }
        if let Some((_, folder)) = files.iter().find(|(_, entry)| entry.is_folder) {
            bail!(File, "part {}: this is not a file", folder.name);
        }
        files.retain(|(_, entry)| entry.len > 0);
        let Some((first, entry)) = files.first() else { bail!(File, "it is empty") };
        let read = |range| system.read(first, range);
        let split = Split { read: &read, name: &entry.name, len: entry.len, range: 0..0, header: &[] };
        let header = split.survey(&mut options, Context::new(pool))?;
        Ok(Some(Self { files, splits: Vec::new(), options, header, targets: None }))
    }

    fn is_frame(&self) -> bool {
        self.options.data_type == Some(DataType::Frame)
    }

    fn declared(&self) -> Option<(Shape, Option<usize>)> {
        let shape = Shape::new(self.options.rows?, self.options.cols?);
        Some((shape, self.options.nnz.filter(|&count| shape.suits_sparse(count))))
    }

    fn stored_bytes(&self) -> usize {
        self.files.iter().map(|(_, entry)| entry.len as usize).sum()
    }

    fn expected_bytes(&self) -> usize {
        let declared = self.declared().map(|(shape, nonzeros)| shape.bytes(nonzeros));
        declared.filter(|&bytes| !self.is_frame() || bytes > self.stored_bytes()).unwrap_or(self.stored_bytes())
    }

    /// The data is read and cached at once, since it decides the shape, may be wrong, and may be replaced later.
    fn start(mut self, on: &Dispatch) -> Result<Value> {
        /// What a row is taken to need, for tests that ask for blocks of a few rows.
        const ROW_BYTES: usize = 64;
        let session = &on.session;
        let stored = self.stored_bytes();
        let bytes = self.declared().map_or(2 * stored, |_| stored.max(self.expected_bytes()));
        let step = stored.div_ceil(session.block_count(bytes, session.block_bytes()));
        let step = session.settings.block_rows.map_or(step, |rows| (rows * ROW_BYTES).max(stored / 64));
        for (file, (_, entry)) in self.files.iter().enumerate() {
            let ranges = Layout::even(entry.len as usize, step);
            self.splits.extend(ranges.blocks().map(|range| (file, range.start as u64..range.end as u64)));
        }
        let (tasks, options) = (Arc::new(Layout::of_tasks(self.splits.len())), self.options.clone());
        if self.is_frame() {
            let frame = on.settled(Node::map(&tasks, Op::Read(Box::new(self)), Vec::new()))?;
            let frame = frame.ok_or_else(|| error!(File, "it has no rows, or its parts differ in their columns"))?;
            return parts::stacked_shape(&options, frame.shape().into_iter()).map(|_| frame);
        }
        let (node, descriptions) = match self.declared().filter(|_| options.format == Some(Format::Binary)) {
            Some((shape, _)) if shape.cells() == 0 => return Ok(Matrix::zeros(on.pool, shape)?.into()),
            Some((shape, nonzeros)) => {
                on.check_size(Outline { shape, nonzeros: nonzeros.or(Some(stored)) })?;
                let layout = session.layout(shape.rows, shape.bytes(nonzeros));
                let pieces = Op::Read(Self { targets: Some((*layout).clone()), ..self }.into());
                let node = Node::shuffled(&layout, Op::Assemble(shape.cols), Node::map(&tasks, pieces, Vec::new()));
                let descriptions = on.describe(&node)?;
                parts::check_nonzeros(&options, descriptions.iter().map(|[_, _, count, _]| count).sum())?;
                (node, descriptions)
            }
            None => {
                let node = Node::map(&tasks, Op::Read(Box::new(self)), Vec::new());
                let descriptions = on.describe(&node)?;
                (node, descriptions)
            }
        };
        let shape =
            parts::stacked_shape(&options, descriptions.iter().map(|&[rows, cols, ..]| Shape::new(rows, cols)))?;
        let blocks: Option<Blocks> = on.described(node, &descriptions);
        blocks.map_or_else(|| Ok(Matrix::zeros(on.pool, shape)?.into()), |blocks| on.publish(blocks))
    }

    pub fn emits(&self) -> bool {
        self.targets.is_some()
    }

    /// One task's work.
    pub fn run(&self, block: &Block) -> Result<Vec<Item>> {
        let (file, range) = self.splits[block.task.partition()].clone();
        let (path, entry) = &self.files[file];
        let system = System::of(path, block.task);
        // A lost block is read again, and must not come from what has been written since.
        if !system.is_unchanged(path, entry)? {
            let error = error!(File, "an executor does not find {path} as it was when the script came to read it");
            return Err(error.with_help(format!("{SHARE}; and do not replace it while the matrix is in use")));
        }
        let read = |range| system.read(path, range);
        let split = Split { read: &read, name: &entry.name, len: entry.len, range, header: &self.header };
        let context = super::context_of(block);
        let outcome = match &self.targets {
            None if self.is_frame() => {
                let messages = Mutex::new(Vec::new());
                let warn = |message: &str| lock(&messages).push(format!("{path}: {message}"));
                let frame = split.read_frame(&self.options, Context { warn: &warn, ..context });
                frame.map(|frame| vec![Value::Frame(frame).into(), warnings(&lock(&messages))])
            }
            None => split.read_rows(&self.options, context).map(|rows| vec![rows.into()]),
            Some(targets) => {
                let emit = |corner, piece: Matrix| block.emit_rows(&piece, targets, corner);
                split.read_blocks(&self.options, context, emit).map(|()| Vec::new())
            }
        };
        outcome.map_err(
            |error| if self.files.len() > 1 { error.within(format_args!("part {}", entry.name)) } else { error },
        )
    }
}
