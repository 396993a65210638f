//! The forms of splits, as they turn into nodes.

mod dispatch;
mod frames;
mod maps;
mod products;
mod rearranging;

pub use dispatch::Dispatch;
use ferrodml_error::Result;
use ferrodml_kernels::cumulative::Running;
use ferrodml_ops::split::{FrameSurvey, Map, Move, Parts};
use ferrodml_ops::{Builtin, Host, Maker, Results, Value};

use crate::graph::Node;
use crate::matrix::Blocks;
use crate::program::Op;

/// The matrices that it is given have cells, unless a map or a stack takes them.
impl Parts for Dispatch<'_> {
    fn host(&self) -> &dyn Host {
        self.request.host()
    }

    fn map(&self, map: &Map, args: &mut [Value]) -> Result<Option<Results>> {
        self.map_node(map, args)?.map(|node| self.results_of(map, node)).transpose()
    }

    fn filter(&self, map: &Map, args: &mut [Value]) -> Result<Option<Value>> {
        self.map_node(map, args)?.map(|node| self.kept_rows(node)).transpose()
    }

    fn scan(&self, running: Running, matrix: &Value) -> Result<Option<Value>> {
        self.scanned(matrix, running)?.map(|blocks| self.publish(blocks)).transpose()
    }

    fn rearrange(&self, how: Move, args: &[Value]) -> Result<Option<Value>> {
        let blocks = match how {
            Move::Transpose => Some(self.transpose(&self.blocks(&args[0])?)),
            Move::Slice(rows, cols) => Some(self.slice(&args[0], rows, cols)?),
            Move::Assign(rows, cols) => Some(self.assign(&args[0], [rows.start, cols.start], &args[args.len() - 1])?),
            Move::Stack => Some(self.stack(args)?),
            Move::Reshape(shape) => self.reshape(&args[0], shape)?,
            Move::FramePart(rows, cols) => return self.frame_part(&args[0], rows, cols),
            Move::StackFrames => return self.stack_frames(args).map(Some),
            Move::SortFrame(..) => None,
            Move::Reverse => Some(self.reverse(self.blocks(&args[0])?)),
            Move::Sort(buckets) => return self.sort(self.blocks(&args[0])?, buckets).map(Some),
        };
        blocks.map(|blocks| self.publish(blocks)).transpose()
    }

    fn map_frame(&self, builtin: Builtin, args: &[Value], cut: &[usize]) -> Result<Option<Value>> {
        self.mapped_frame(builtin, args, cut)
    }

    fn survey_frame(&self, frame: &Value, spec: &str) -> Result<Option<FrameSurvey>> {
        self.surveyed_frame(frame, spec)
    }

    fn part_count(&self, rows: usize, bytes: usize) -> usize {
        self.session.layout(rows, bytes).count()
    }

    fn make(&self, maker: &Maker) -> Result<Value> {
        if let Maker::Random(recipe) = maker {
            recipe.check()?;
        }
        let made = maker.outline();
        self.check_size(made)?;
        let layout = self.session.layout(made.shape.rows, made.bytes());
        self.publish(Blocks::of(Node::map(&layout, Op::Make(*maker), Vec::new()), made.shape.cols, made.nonzeros))
    }
}
