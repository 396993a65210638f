//! Work that reads or makes a frame. It runs at once, since only the blocks tell the shape and the types.

use std::ops::Range;
use std::sync::Arc;

use ferrodml_error::Result;
use ferrodml_frames::stack::Heading;
use ferrodml_frames::{Frame, select};
use ferrodml_kernels::{Matrix, Shape, Share};
use ferrodml_ops::builtins::parse_spec;
use ferrodml_ops::split::{FrameSurvey, unless_about_arguments};
use ferrodml_ops::{Builtin, Home, Remote, Value};

use super::Dispatch;
use super::rearranging::one_below_another;
use crate::frame::ResidentFrame;
use crate::graph::{Hold, Node, Output, Stream};
use crate::layout::{Layout, overlap};
use crate::parcel::{Item, Parcel, from_bytes};
use crate::program::{FrameOp, Op};

impl Dispatch<'_> {
    fn publish_frame(&self, node: Arc<Node>, head: Frame, bytes: usize) -> Result<Value> {
        if node.lazy_depth() > super::dispatch::LONGEST_CHAIN {
            self.session.cache(self.pool, &node, &self.watch())?;
        }
        let (count, frame) = (node.layout.count(), ResidentFrame::new(&self.session, node, head.into(), bytes));
        self.request.explain(|| format!("runs on Spark: a {} frame in {count} blocks", frame.shape()));
        Ok(self.request.store().hold_frame_at(frame.shape(), Home::Remote(Arc::new(frame))))
    }

    /// Runs a node whose results are a frame or matrix, and warnings. Nothing if its blocks differ in their columns.
    pub fn settled(&self, node: Arc<Node>) -> Result<Option<Value>> {
        let _hold = Hold::of(&node);
        let describe = Node::map(&node.layout, Op::Frame(FrameOp::Describe), vec![node.output(0), node.output(1)]);
        let parcels = self.gather(&describe, &[0, 1, 2, 3, 4, 5, 6])?;
        let sizes: Vec<[usize; 4]> =
            parcels.iter().map(|own| std::array::from_fn(|item| own.number(item + 1) as usize)).collect();
        let heading = |parcel: &Parcel| {
            Ok(Heading { head: parcel.items[5].frame().clone(), has_long_int: from_bytes(parcel.items[6].raw())? })
        };
        let value = if let Item::Value(Value::Frame(_)) = parcels[0].items[5] {
            // A split of a file may hold no line.
            let headings = parcels.iter().filter(|own| own.number(2) > 0.0).map(heading).collect::<Result<Vec<_>>>()?;
            let whole =
                headings.split_first().and_then(|(first, rest)| rest.iter().try_fold(first.clone(), Heading::above));
            let Some(Heading { head, .. }) = whole else { return Ok(None) };
            self.stacked(node, &sizes, head)?
        } else {
            match self.described(node, &sizes) {
                Some(blocks) => self.publish(blocks)?,
                None => Matrix::zeros(self.pool, Shape::new(0, sizes[0][1]))?.into(),
            }
        };
        for parcel in &parcels {
            from_bytes::<Vec<String>>(parcel.items[0].raw())?
                .iter()
                .for_each(|message| self.request.host().warn(message));
        }
        Ok(Some(value))
    }

    /// The frame of the blocks that have rows.
    fn stacked(&self, node: Arc<Node>, sizes: &[[usize; 4]], mut head: Frame) -> Result<Value> {
        head.set_pool(self.pool);
        let filled = || sizes.iter().enumerate().filter(|(_, [rows, ..])| *rows > 0);
        if filled().next().is_none() {
            return Ok(head.into());
        }
        let layout = Arc::new(Layout::of_heights(filled().map(|(_, &[rows, ..])| rows)));
        let stream = Stream::Blocks(node, filled().map(|(index, _)| index..index + 1).collect());
        let node = Node::new(&layout, Op::Frame(FrameOp::Recast), vec![self.side(&head.clone().into())?], vec![stream]);
        self.publish_frame(node, head, sizes.iter().map(|size| size[2]).sum())
    }

    /// The rows from `top` on, in `layout`.
    fn window(frame: &ResidentFrame, top: usize, cols: Vec<usize>, layout: &Arc<Layout>) -> Arc<Node> {
        let own = &frame.node.layout;
        let ranges = layout.blocks().map(|rows| own.covering(&(top + rows.start..top + rows.end))).collect();
        let op = Op::Frame(FrameOp::Part { layout: Layout::clone(own), top, cols });
        Node::new(layout, op, Vec::new(), vec![Stream::Blocks(frame.node.clone(), ranges)])
    }

    pub(super) fn frame_part(&self, value: &Value, rows: Range<usize>, cols: Vec<usize>) -> Result<Option<Value>> {
        let Some(frame) = ResidentFrame::of_remote(value).filter(|_| !rows.is_empty() && !cols.is_empty()) else {
            return Ok(None);
        };
        let (own, head) = (&frame.node.layout, select::part(&frame.head, 0..0, &cols)?);
        let layout = Layout::of_heights(own.covering(&rows).map(|index| overlap(&own.block(index), &rows).len()));
        let share = (rows.len() * cols.len()) as f64 / frame.shape().cells() as f64;
        let bytes = (frame.bytes() as f64 * share) as usize;
        self.publish_frame(Self::window(&frame, rows.start, cols, &layout.into()), head, bytes).map(Some)
    }

    /// The blocks of each frame stay as they are.
    pub(super) fn stack_frames(&self, frames: &[Value]) -> Result<Value> {
        let blocks = |frame: &Value| {
            let rows = frame.shape().map(|shape| shape.rows).filter(|&rows| rows > 0)?;
            let own = ResidentFrame::of_remote(frame).map(|own| own.node.layout.clone());
            let most_bytes = self.session.sent_block_bytes();
            let layout = own.unwrap_or_else(|| self.session.layout_within(rows, frame.bytes(), most_bytes));
            Some(self.frame_in(frame, &layout).map(|output| (output.node, layout)))
        };
        let (layout, streams) = one_below_another(frames.iter().filter_map(blocks).collect::<Result<_>>()?);
        let node = Node::new(&layout.into(), Op::Take, Vec::new(), streams);
        let head = frames[0].head().expect("it is a frame").head();
        self.publish_frame(node, head, frames.iter().map(Value::bytes).sum())
    }

    fn frame_in(&self, value: &Value, layout: &Arc<Layout>) -> Result<Output> {
        let all: Vec<_> = (0..value.shape().map_or(0, |shape| shape.cols)).collect();
        let node = match (ResidentFrame::of_remote(value), value) {
            (Some(frame), _) if frame.node.layout == *layout => frame.node.clone(),
            (Some(frame), _) => Self::window(&frame, 0, all, layout),
            (None, Value::Held(held)) if let Home::DiskFrame(frame) = held.nearest() => {
                self.sent(layout, |rows| frame.read(self.pool, rows, 0..all.len()))?
            }
            (None, _) => {
                let frame = self.request.host().fetch(value.clone())?.head().expect("it is a frame");
                self.sent(layout, |rows| select::part(&frame, rows, &all))?
            }
        };
        Ok(node.output(0))
    }

    fn sent(&self, layout: &Arc<Layout>, part: impl Fn(Range<usize>) -> Result<Frame>) -> Result<Arc<Node>> {
        self.request.explain(|| "sends a frame to Spark".into());
        let send =
            |rows| self.request.host().check_cancelled().and_then(|()| self.session.send(&Parcel::of(part(rows)?)));
        Ok(Node::new(
            layout,
            Op::Take,
            Vec::new(),
            vec![Stream::Sent(layout.blocks().map(send).collect::<Result<_>>()?)],
        ))
    }

    pub(super) fn mapped_frame(&self, builtin: Builtin, args: &[Value], cut: &[usize]) -> Result<Option<Value>> {
        let layout = match cut.iter().find_map(|&position| ResidentFrame::of_remote(&args[position])) {
            Some(frame) => frame.node.layout.clone(),
            None if self.resident(&args[0]).is_some() => {
                self.layout_for(&[&args[0]], args[0].shape().map_or(0, |own| own.bytes(None)))
            }
            None => return Ok(None),
        };
        if (0..args.len())
            .any(|position| !cut.contains(&position) && args[position].bytes() > self.session.side_bytes())
        {
            return Ok(None);
        }
        let input = |(position, arg): (usize, &Value)| match arg.matrix_shape() {
            _ if !cut.contains(&position) => self.side(arg),
            Some(_) => Ok(self.blocks_in(arg, &layout)?.output),
            None => self.frame_in(arg, &layout),
        };
        let inputs = args.iter().enumerate().map(input).collect::<Result<_>>()?;
        self.unless_about_arguments(self.settled(Node::map(&layout, Op::Frame(FrameOp::Map(builtin)), inputs)), args)
    }

    pub(super) fn surveyed_frame(&self, value: &Value, spec: &str) -> Result<Option<FrameSurvey>> {
        let Some(frame) = ResidentFrame::of_remote(value) else { return Ok(None) };
        parse_spec(spec, frame.head.names())?;
        self.request.explain(|| format!("runs on Spark: one job over {} blocks", frame.node.layout.count()));
        let node = Node::map(&frame.node.layout, Op::Frame(FrameOp::Survey(spec.into())), vec![frame.node.output(0)]);
        let parts =
            self.gather(&node, &[0]).and_then(|all| all.iter().map(|own| from_bytes(own.items[0].raw())).collect());
        let survey = parts.map(|parts| Some(FrameSurvey { head: frame.head.clone(), parts }));
        self.unless_about_arguments(survey, std::slice::from_ref(value))
    }

    fn unless_about_arguments<T>(&self, outcome: Result<Option<T>>, args: &[Value]) -> Result<Option<T>> {
        let fits = || args.iter().all(|arg| arg.bytes() <= Share::AT_EASE.of(self.session.budget));
        unless_about_arguments(outcome, fits).map(Option::flatten)
    }
}
