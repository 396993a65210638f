//! Writing a matrix or frame as a folder: each task makes one part, and the driver puts the folder in place.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::sync::Arc;

use ferrodml_error::{Result, error};
use ferrodml_frames::ColumnType;
use ferrodml_io::{Format, WriteOptions, parts};
use ferrodml_kernels::Share;
use ferrodml_ops::{Results, Value};
use ferrodml_runtime::Request;
use serde::{Deserialize, Serialize};

use super::system::{DRAFT, System, fault, is_of_hadoop};
use crate::Spark;
use crate::executor::Block;
use crate::frame::ResidentFrame;
use crate::graph::{Node, Output};
use crate::layout::Layout;
use crate::matrix::Resident;
use crate::operators::Dispatch;
use crate::parcel::Item;
use crate::program::{FrameOp, Op};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Writing {
    folder: String,
    options: WriteOptions,
    /// Readers take the parts in the order of their names, so all numbers have this many digits.
    digits: usize,
}

/// Nothing if the driver should write it. That gives a single file, and so is preferred for what is small.
pub fn write(spark: &Spark, request: &Request, args: &mut [Value]) -> Result<Option<Results>> {
    let frame = ResidentFrame::of_remote(&args[0]);
    if frame.is_none() && args[0].matrix_shape().is_none_or(|shape| shape.cells() == 0) {
        return Ok(None);
    }
    let (path, given) = ferrodml_external::write_arguments(request.host(), args)?;
    let blocks = frame.as_ref().map(|own| own.node.layout.count());
    let is_spread =
        |blocks| (spark.settings.is_forced && blocks > 1) || args[0].bytes() > Share::AT_EASE.of(request.budget());
    let is_wanted = is_of_hadoop(&path)
        || blocks.or(Resident::of_remote(&args[0]).map(|own| own.home().layout.count())).is_some_and(is_spread);
    // Each part of a frame would repeat what `transformencode` has noted.
    let has_parts = |options: &WriteOptions| {
        frame.as_ref().is_none_or(|own| options.format != Some(Format::Binary) && !parts::has_metadata(&own.head))
    };
    let Some(options) = parts::writable(path.as_ref(), given).filter(|own| is_wanted && has_parts(own)) else {
        return Ok(None);
    };
    let on = Dispatch::new(spark, request)?;
    let fill = |folder: &str| write_parts(&on, &args[0], folder, &options);
    let written = match System::of(&path, &*on.session.cluster) {
        System(None) => parts::replace(path.as_ref(), &options, |folder| fill(&folder.to_string_lossy())),
        system => replace(system, path.trim_end_matches('/'), fill),
    };
    written.map(|()| Some(Results::new())).map_err(|error| error.within(format_args!("cannot write {path}")))
}

/// Gives the text of the `.mtd` file.
fn write_parts(on: &Dispatch, value: &Value, folder: &str, options: &WriteOptions) -> Result<String> {
    if let Some(frame) = ResidentFrame::of_remote(value) {
        let storing = Node::map(&frame.node.layout, Op::Frame(FrameOp::ForStoring), vec![frame.node.output(0)]);
        let has_floats = frame.head.columns().iter().any(|column| column.kind() == ColumnType::Fp32);
        let stored = if has_floats { on.settled(storing)?.as_ref().and_then(ResidentFrame::of_remote) } else { None };
        let frame = stored.unwrap_or(frame);
        write_blocks(on, frame.node.output(0), &frame.node.layout, folder, options)?;
        return Ok(parts::describe_frame(&frame.head, frame.shape().rows, options));
    }
    let mut blocks = on.blocks(value)?;
    let (shape, side) = (blocks.shape(), options.block_size);
    if options.format == Some(Format::Binary) && blocks.layout.blocks().any(|rows| rows.start % side != 0) {
        let height = shape.rows.div_ceil(blocks.layout.count()).next_multiple_of(side);
        blocks = on.realign(&blocks, &Layout::even(shape.rows, height).into());
    }
    Ok(parts::describe(shape, write_blocks(on, blocks.output, &blocks.layout, folder, options)?, options))
}

/// Gives the number of non-zeros of a matrix.
fn write_blocks(
    on: &Dispatch,
    blocks: Output,
    layout: &Arc<Layout>,
    folder: &str,
    options: &WriteOptions,
) -> Result<usize> {
    on.request.explain(|| format!("runs on Spark: {} parts", layout.count()));
    let digits = layout.count().to_string().len().max(5);
    let writing = Writing { folder: folder.into(), options: options.clone(), digits };
    let counts = on.gather(&Node::map(layout, Op::Write(writing), vec![blocks]), &[0])?;
    System::of(folder, &*on.session.cluster).delete_drafts(folder)?;
    Ok(counts.iter().map(|count| count.number(0) as usize).sum())
}

/// The old value goes only when the new one is complete beside it.
fn replace(system: System, path: &str, fill: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let (mtd, parent) = (format!("{path}.mtd"), path.rsplit_once('/').map_or(path, |(parent, _)| parent));
    if system.status(path)?.is_some_and(|old| old.is_folder) {
        let has_mtd = system.status(&mtd)?.is_some();
        let is_foreign = |entry: &super::system::Entry| entry.is_folder || !has_mtd || !parts::is_output(&entry.name);
        if let Some(foreign) = system.list(path)?.into_iter().find(is_foreign) {
            let error = error!(File, "it is a folder, and {} is no part of an earlier output", foreign.name);
            return Err(error.with_help("name a file inside the folder, or remove the folder first"));
        }
    }
    let staging = format!("{parent}/{DRAFT}{:016x}", RandomState::new().hash_one(path));
    let new = format!("{staging}/new");
    let made = fill(&new)
        .and_then(|text| system.create(&staging, "new.mtd", |file| file.write_all(text.as_bytes()).map_err(fault)));
    if made.is_ok() {
        // An object store deletes and renames part by part. If that breaks off, the `.mtd` file shows that some lack.
        system.delete(path).and_then(|()| system.delete(&mtd))?;
        let moved = system.rename(&format!("{new}.mtd"), &mtd).and_then(|()| system.rename(&new, path));
        moved.map_err(|error| error.with_help(format!("the new value is in {staging}")))?;
    }
    made.and(system.delete(&staging))
}

impl Writing {
    /// One task's work.
    pub fn run(&self, block: &Block, rows: &Item) -> Result<Vec<Item>> {
        let name = format!("part-{:01$}", block.task.partition(), self.digits);
        System::of(&self.folder, block.task).create(&self.folder, &name, |file| {
            let (top, context) = (block.rows.start, super::context_of(block));
            match rows {
                Item::Value(Value::Frame(rows)) => parts::write_frame(rows, top, &self.options, context, file),
                _ => parts::write(rows.matrix(), top, &self.options, context, file),
            }
        })?;
        let nonzeros = if let Item::Value(Value::Matrix(rows)) = rows { rows.count_nonzeros() } else { 0 };
        Ok(vec![Value::Int(nonzeros as i64).into()])
    }
}
