//! The forms of splits, as they turn into commands. They run on matrices and frames that are federated by rows.

use std::sync::Arc;

use ferrodml_error::Result;
use ferrodml_kernels::cumulative::Running;
use ferrodml_kernels::{Bytes, Dense, Piece, Share};
use ferrodml_ops::split::{Cut, FrameSurvey, Kernel, Map, Move, Parts, Yield, unless_about_arguments};
use ferrodml_ops::{Builtin, Host, Maker, Results, Value};

use super::dispatch::{Dispatch, lead, order};
use super::exchange::{Received, unexpected};
use super::sharded::{Sharded, Strip};
use crate::protocol::{Action, Command, Operand, has_equal_rows};

/// A note on a matrix of the coordinator's that has been sent, so that a loop sends it once.
struct Sent(Strip);

/// What the sites give for one result of a map.
pub enum Gathered {
    Rows(Strip),
    /// The pieces of all sites, merged.
    Piece(Piece),
}

impl Dispatch<'_> {
    /// Nothing if no operand that is cut is at its sites by rows, or none is once the others have been fetched.
    pub fn gather(&self, map: &Map, args: &[Value]) -> Result<Option<Vec<Gathered>>> {
        let cut = || args.iter().zip(&map.cuts).filter(|(_, cut)| **cut == Cut::Rows).map(|(arg, _)| arg);
        let Some((leader, sharded)) = lead(cut()) else { return Ok(None) };
        let Some(bands) = sharded.by_rows().filter(|_| !map.cuts.contains(&Cut::Columns)) else { return Ok(None) };
        let beside = |arg: &Value| Sharded::of(arg)?.by_rows().filter(|own| own.is_beside(bands)).cloned();
        let mut strips: Vec<_> =
            args.iter().zip(&map.cuts).map(|(arg, &cut)| beside(arg).filter(|_| cut == Cut::Rows)).collect();
        for (arg, _) in args.iter().zip(&strips).filter(|(_, strip)| strip.is_none()) {
            self.request.fetch_from_sites(arg)?;
        }
        if !leader.is_at_sites() {
            return Ok(None);
        }
        match map.check(self.pool, args) {
            // In one place, the error names the real shapes.
            Err(_) if self.may_fetch_for_an_error(args) => return Ok(None),
            outcome => outcome?,
        }
        let mut wholes = vec![None; args.len()];
        for (position, arg) in args.iter().enumerate() {
            match (map.cuts[position], &strips[position]) {
                (Cut::Rows, None) => strips[position] = self.sent_before(arg, bands)?,
                (Cut::Rows, Some(_)) => {}
                _ => wholes[position] = Some(Operand::whole(self.request.host().fetch(arg.clone())?)?),
            }
        }
        let mut tops: Vec<_> =
            strips.iter().flatten().flat_map(|strip| strip.placed().map(|(rows, _)| rows.start)).collect();
        tops.sort_unstable();
        tops.dedup();
        let bands = bands.cut_at(&tops);
        let mut orders = Vec::new();
        for (rows, band) in bands.placed() {
            let operand = |position: usize| match (&strips[position], &wholes[position]) {
                (Some(strip), _) => Ok(strip.slice(&rows).0[0].operand()),
                (None, Some(whole)) => Ok(Operand::clone(whole)),
                (None, None) => {
                    self.local_rows(&args[position], rows.clone(), 0..args[position].shape().map_or(0, |own| own.cols))
                }
            };
            let (mut kernel, operands) = (map.kernel.clone(), (0..args.len()).map(operand).collect::<Result<_>>()?);
            if let Kernel::Block(program) = &mut kernel {
                (program.rows, program.spent_inputs) = (rows.len(), Vec::new());
            }
            orders.push((band.link().clone(), Command { action: Action::Map { kernel, top: rows.start }, operands }));
        }
        let answers = unless_about_arguments(self.exchange(orders), || self.may_fetch_for_an_error(args))?;
        answers.map(|answers| self.merged(map, &bands, answers)).transpose()
    }

    fn may_fetch_for_an_error(&self, args: &[Value]) -> bool {
        const MOST_BYTES: usize = 1 << 20;
        let is_small = |arg: &Value| arg.bytes() <= MOST_BYTES.min(Share::PIECE.of(self.pool.budget()));
        args.iter().all(is_small) && !args.iter().any(Value::is_private)
    }

    /// The copy at the sites of a local matrix that a variable holds, or that is too large to go with a command.
    fn sent_before(&self, local: &Value, bands: &Strip) -> Result<Option<Strip>> {
        let Value::Held(held) = local else { return Ok(None) };
        if let Some(copy) = held.note::<Sent>().filter(|copy| copy.0.is_beside(bands)) {
            return Ok(Some(copy.0.clone()));
        }
        let longest =
            bands.0.iter().map(|band| Ok(band.link().terms()?.longest_request)).collect::<Result<Vec<_>>>()?;
        let is_constant = matches!(held.here(), Some(Value::Matrix(matrix)) if has_equal_rows(&matrix));
        if is_constant || Arc::strong_count(held) == 1 && longest.iter().all(|&longest| local.bytes() < longest / 8) {
            return Ok(None);
        }
        self.request.explain(|| format!("sends {} to the sites", Bytes(local.bytes())));
        let parts: Vec<_> =
            bands.placed().map(|(rows, band)| (band.link().clone(), rows, 0..held.shape().cols)).collect();
        let copy = Strip(self.send(local, &parts)?.into_iter().flat_map(|strip| strip.0).collect());
        held.attach(Arc::new(Sent(copy.clone())));
        Ok(Some(copy))
    }

    fn merged(&self, map: &Map, bands: &Strip, answers: Vec<Vec<Received>>) -> Result<Vec<Gathered>> {
        let mut results: Vec<Option<Gathered>> = map.yields.iter().map(|_| None).collect();
        for (band, answers) in bands.0.iter().zip(answers) {
            if answers.len() != results.len() {
                return Err(unexpected(band.link()));
            }
            for ((result, answer), kind) in results.iter_mut().zip(answers).zip(&map.yields) {
                let next = match (answer, kind) {
                    (Received::Stored(stored), Yield::Rows(own)) if stored.kept.shape.cols == own.shape.cols => {
                        Gathered::Rows(Strip::of([stored]))
                    }
                    (Received::Cells(Value::Matrix(term)), Yield::Sum(own)) if term.shape() == own.shape => {
                        Gathered::Piece(Piece::Addend(term))
                    }
                    (Received::Cells(Value::Matrix(term)), Yield::Matrix(shape)) if term.shape() == *shape => {
                        Gathered::Piece(Piece::Addend(term))
                    }
                    (Received::Piece(piece), Yield::Matrix(_) | Yield::Groups(_) | Yield::Scalar) => {
                        Gathered::Piece(piece)
                    }
                    _ => return Err(unexpected(band.link())),
                };
                *result = Some(match (result.take(), next) {
                    (Some(Gathered::Rows(above)), Gathered::Rows(below)) => {
                        Gathered::Rows(Strip([above.0, below.0].concat()))
                    }
                    (Some(Gathered::Piece(above)), Gathered::Piece(below)) => {
                        Gathered::Piece(above.merged(self.pool, below)?)
                    }
                    (_, first) => first,
                });
            }
        }
        Ok(results.into_iter().flatten().collect())
    }
}

/// The strip of a value that is at its sites by rows.
fn strip_of(value: &Value) -> Option<Strip> {
    lead([value])?.1.by_rows().cloned()
}

impl Parts for Dispatch<'_> {
    fn host(&self) -> &dyn Host {
        self.request.host()
    }

    fn map(&self, map: &Map, args: &mut [Value]) -> Result<Option<Results>> {
        let finish = |(gathered, kind): (Gathered, &Yield)| match (gathered, kind) {
            (Gathered::Piece(piece), _) => kind.finish(self.pool, piece),
            (Gathered::Rows(strip), Yield::Rows(own)) => self.publish_strip(strip, own.shape.cols),
            (Gathered::Rows(_), _) => unreachable!("rows were asked for"),
        };
        self.gather(map, args)?.map(|results| results.into_iter().zip(&map.yields).map(finish).collect()).transpose()
    }

    fn filter(&self, map: &Map, args: &mut [Value]) -> Result<Option<Value>> {
        Ok(self.map(map, args)?.and_then(|mut kept| kept.pop()))
    }

    /// One round trip finds what each band adds, and then the bands need not wait for each other.
    fn scan(&self, running: Running, matrix: &Value) -> Result<Option<Value>> {
        let Some(strip) = strip_of(matrix) else { return Ok(None) };
        let above_last = &strip.0[..strip.0.len() - 1];
        let totals = self.exchange(above_last.iter().map(|band| order(band, Action::Total(running), &[])).collect())?;
        let mut carries = vec![running.start(self.pool, strip.shape().cols)?];
        for (band, total) in above_last.iter().zip(totals) {
            let mut carry: Dense = carries[carries.len() - 1].clone();
            match &total[..] {
                [Received::Cells(Value::Matrix(total))] if total.shape() == carry.shape() => {
                    running.merge(carry.cells_mut(self.pool)?, total.to_dense(self.pool)?.cells())
                }
                _ => return Err(unexpected(band.link())),
            }
            carries.push(carry);
        }
        let scan = |(band, carry): (_, Dense)| order(band, Action::Scan(running), &[Operand::Whole(carry.into())]);
        let scanned = Strip::of(self.store(strip.0.iter().zip(carries).map(scan).collect())?);
        self.publish_strip(scanned, strip.shape().cols).map(Some)
    }

    fn rearrange(&self, how: Move, args: &[Value]) -> Result<Option<Value>> {
        match how {
            Move::Transpose => Ok(self.turn(&args[0])),
            Move::Slice(rows, cols) => self.slice(&args[0], rows, cols),
            Move::Assign(rows, cols) => self.assign(&args[0], rows, cols, &args[args.len() - 1]),
            Move::Stack => self.bind(Builtin::Rbind, args),
            Move::Reshape(shape) => self.reshape(&args[0], shape),
            Move::Reverse => self.reverse(&args[0]),
            Move::Sort(_) | Move::SortFrame(..) | Move::FramePart(..) | Move::StackFrames => Ok(None),
        }
    }

    fn make(&self, maker: &Maker) -> Result<Value> {
        self.host().make(*maker)
    }

    fn shows_rows(&self) -> bool {
        false
    }

    fn map_frame(&self, builtin: Builtin, args: &[Value], cut: &[usize]) -> Result<Option<Value>> {
        let Some(strip) = strip_of(&args[0]).filter(|_| cut == [0]) else { return Ok(None) };
        let whole = |arg: &Value| Operand::whole(self.host().fetch(arg.clone())?);
        let others = args[1..].iter().map(whole).collect::<Result<Vec<_>>>()?;
        let outcome = self.each_band(&strip, &Action::FrameMap(builtin), &others);
        let Some(result) = unless_about_arguments(outcome, || self.may_fetch_for_an_error(args))? else {
            return Ok(None);
        };
        // The types that `as.frame` gives depend on all rows.
        let is_whole = !result.0.is_empty() && result.is_uniform() && result.shape().cols > 0;
        Ok(is_whole.then(|| self.publish(Sharded::new(vec![result]))))
    }

    fn survey_frame(&self, frame: &Value, spec: &str) -> Result<Option<FrameSurvey>> {
        let Some((strip, head)) = strip_of(frame).and_then(|strip| Some((strip.clone(), strip.head()?.clone()))) else {
            return Ok(None);
        };
        ferrodml_ops::builtins::parse_spec(spec, head.names())?;
        let answers =
            self.exchange(strip.0.iter().map(|band| order(band, Action::Survey(spec.into()), &[])).collect())?;
        let findings = |(mut answers, band): (Vec<_>, &super::sharded::Band)| match answers.pop() {
            Some(Received::Findings(findings)) => Ok(findings),
            _ => Err(unexpected(band.link())),
        };
        let parts: Vec<_> = answers.into_iter().zip(&strip.0).map(findings).collect::<Result<_>>()?;
        let numbers: usize = parts.iter().flatten().map(|own| own.numbers.len()).filter(|&count| count > 2).sum();
        if numbers > 0 {
            let size = Bytes(numbers * size_of::<f64>());
            self.host().warn(&format!(
                "bins of equal height need all numbers of their columns, and fetch {size} from the sites"
            ));
        }
        Ok(Some(FrameSurvey { head, parts }))
    }
}
