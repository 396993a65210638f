//! The disk as a place: it runs splits on matrices and frames that do not fit in memory, a run of rows at a time.

mod frame_sort;
mod frames;
mod layout;
mod making;
mod maps;
mod products;
mod shuffle;
mod stream;

use ferrodml_error::{ErrorKind, Result};
use ferrodml_kernels::Share;
use ferrodml_kernels::cumulative::Running;
use ferrodml_ops::split::{FrameSurvey, Map, Move, Parts, unless_about_arguments};
use ferrodml_ops::{Builtin, Host, Maker, Results, Value, disk_time};
use stream::Stream;

use super::{Place, Quote, RAISE_LIMIT, Request, distinct, distinct_bytes, fetch_time};

pub(super) struct Disk;

impl Place for Disk {
    /// It takes the results to be as large as the operands, since it finds the split only if it gets the work.
    fn quote(&self, request: &Request, args: &mut [Value]) -> Result<Option<Quote<'_>>> {
        let written =
            if let crate::Work::Make(maker) = request.work { maker.outline().bytes() } else { distinct_bytes(args) };
        let is_forced = request.force().stream;
        Ok(Some(Quote::new(
            if is_forced { Quote::FIRST } else { fetch_time(distinct(args)) + disk_time(written) },
            run,
        )))
    }
}

fn run(request: &Request, args: &mut [Value]) -> Result<Option<Results>> {
    let Some(split) = request.split(args)? else { return Ok(None) };
    split.run(&Stream::new(request), args).map_err(|error| match error.kind() {
        ErrorKind::Memory => {
            error.within(format_args!("{} lacks memory even from disk", request.work)).with_help(RAISE_LIMIT)
        }
        _ => error,
    })
}

impl Stream<'_> {
    fn unless_about_arguments<T>(&self, outcome: Result<Option<T>>, args: &[Value]) -> Result<Option<T>> {
        let fits = || distinct_bytes(args) <= Share::RESIDENT.of(self.request.budget());
        unless_about_arguments(outcome, fits).map(Option::flatten)
    }
}

impl Parts for Stream<'_> {
    fn host(&self) -> &dyn Host {
        self.request.host()
    }

    fn map(&self, map: &Map, args: &mut [Value]) -> Result<Option<Results>> {
        self.unless_about_arguments(products::run(self, map, args), args)
    }

    fn map_frame(&self, builtin: Builtin, args: &[Value], cut: &[usize]) -> Result<Option<Value>> {
        if args[cut[0]].shape().is_none_or(|shape| shape.cells() == 0) {
            return Ok(None);
        }
        self.unless_about_arguments(frames::map(self, builtin, args, cut), args)
    }

    fn survey_frame(&self, frame: &Value, spec: &str) -> Result<Option<FrameSurvey>> {
        if frame.shape().is_none_or(|shape| shape.cells() == 0) {
            return Ok(None);
        }
        self.unless_about_arguments(frames::survey(self, frame, spec).map(Some), std::slice::from_ref(frame))
    }

    fn filter(&self, map: &Map, args: &mut [Value]) -> Result<Option<Value>> {
        Ok(maps::run(self, map, 0, args)?.and_then(|mut kept| kept.pop()))
    }

    fn scan(&self, running: Running, matrix: &Value) -> Result<Option<Value>> {
        maps::scan(self, running, matrix).map(Some)
    }

    fn rearrange(&self, how: Move, args: &[Value]) -> Result<Option<Value>> {
        match how {
            Move::Slice(rows, cols) => layout::slice(self, &args[0], rows, cols).map(Some),
            Move::Assign(rows, cols) => layout::assign(self, &args[0], rows, cols, &args[args.len() - 1]).map(Some),
            Move::Stack => layout::stack(self, args).map(Some),
            Move::Reshape(shape) if args[0].sparse_nonzeros().is_none() => {
                layout::reshape(self, &args[0], shape).map(Some)
            }
            Move::FramePart(rows, cols) => frames::part(self, &args[0], rows, &cols).map(Some),
            Move::StackFrames => frames::stack(self, args).map(Some),
            Move::SortFrame(by, descending) => frame_sort::sort(self, &args[0], by, descending).map(Some),
            Move::Reverse => layout::reverse(self, &args[0]).map(Some),
            Move::Sort(buckets) => shuffle::sort(self, &args[0], &buckets).map(Some),
            Move::Transpose if args[0].shape().is_some_and(|shape| shape.cells() > 0) => {
                shuffle::transpose(self, &args[0]).map(Some)
            }
            Move::Reshape(_) | Move::Transpose => Ok(None),
        }
    }

    fn part_count(&self, rows: usize, bytes: usize) -> usize {
        rows.div_ceil(self.large_pieces(rows, 2 * bytes.div_ceil(rows)).piece_rows)
    }

    fn make(&self, maker: &Maker) -> Result<Value> {
        making::make(self, maker)
    }
}
