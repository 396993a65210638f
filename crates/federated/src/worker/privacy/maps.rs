//! Running a map on operands of which some are private.

use ferrodml_error::Result;
use ferrodml_io::Privacy;
use ferrodml_kernels::aggregate::{Aggregate, Over, Summary};
use ferrodml_kernels::block::{BlockProgram, Output, Source};
use ferrodml_kernels::reshape::Sequence;
use ferrodml_kernels::{Dense, Matrix, Piece, Pool, index, reshape};
use ferrodml_ops::builtins::TableStep;
use ferrodml_ops::split::{Cut, Kernel, Map, Yield, run_block};
use ferrodml_ops::{Builtin, Opener, Value};

use super::mark::made_up_row;
use super::spread::{self, Factor, Fold, largest_of_columns};
use super::terms::{self, Terms};
use super::{Guard, Mark, rare};
use crate::worker::actions::Outcome;
use crate::worker::tables::{Operands, repeated, rows_of};

/// One map, with its operands and with their stand-ins.
struct Pass<'a> {
    guard: &'a Guard,
    pool: &'a Pool,
    map: &'a Map,
    operands: &'a Operands,
    /// What its results have in common.
    mark: Mark,
}

impl Guard {
    pub fn map(&self, pool: &Pool, map: &Map, top: usize, operands: &Operands) -> Result<Vec<Outcome>> {
        let marks = || operands.marks.iter().flatten();
        let strictest = marks().max_by_key(|mark| mark.privacy).expect("an operand is private");
        if marks().any(|mark| mark.origin != strictest.origin) {
            return Err(self.refuse_mixing(strictest));
        }
        let is_stored = matches!(map.kernel, Kernel::Columns(_)) && strictest.is_stored;
        let pass = Pass { guard: self, pool, map, operands, mark: Mark { is_stored, ..strictest.derived() } };
        match map.kernel {
            Kernel::NonemptyRows => pass.filter(),
            Kernel::Builtin { builtin: Builtin::ShuffleRows, .. } => pass.shuffle(),
            Kernel::Builtin { builtin: Builtin::SuppressRare, .. } => pass.suppress_rare(),
            Kernel::Builtin { builtin: Builtin::CountRefusals, .. } => pass.count_refusals(),
            _ => pass.run(top),
        }
    }
}

impl Pass<'_> {
    fn run(&self, top: usize) -> Result<Vec<Outcome>> {
        let &Self { pool, map, operands, mark: Mark { privacy, .. }, .. } = self;
        let is_marked = match &map.kernel {
            Kernel::Block(program) => program.outputs_from(|input| operands.marks[input].is_some()),
            _ => vec![true; map.yields.len()],
        };
        let leaves = |item: usize| is_marked[item] && !matches!(map.yields[item], Yield::Rows(_));
        let has_leaving = (0..is_marked.len()).any(leaves);
        if has_leaving {
            self.guard.check_rows(privacy, map.rows)?;
        }
        let stand_ins = self.stand_ins()?;
        let (mut pieces, is_settled) = self.run_and_glance(top, &stand_ins, &leaves)?;
        if has_leaving && !is_settled {
            let real = terms::of(pool, map, &operands.values, operands, &pieces)?;
            let made_up = terms::of(pool, map, &stand_ins, operands, &pieces)?;
            for (item, pairs) in real.into_iter().zip(made_up).enumerate().filter(|&(item, _)| leaves(item)) {
                let (Some(real), Some(made_up)) = pairs else {
                    let help = "take `prod` as `exp(sum(log(x)))`, and a table of one column at a time";
                    return Err(self.guard.refusal(privacy, "and the site cannot tell how many count here", help));
                };
                real.into_iter().zip(made_up).try_for_each(|(real, made_up)| self.judge(real, made_up))?;
                self.blur(&mut pieces[item])?;
            }
        }
        let mut stand_ins = self.stand_ins_of_rows(stand_ins, &pieces)?.into_iter();
        let outcome = |(piece, is_marked): (Piece, bool)| {
            let stand_in = matches!(piece, Piece::Rows(_)).then(|| stand_ins.next()).flatten();
            Outcome::of(piece, stand_in.filter(|_| is_marked).map(|stand_in| Mark { stand_in, ..self.mark.derived() }))
        };
        Ok(pieces.into_iter().zip(is_marked).map(outcome).collect())
    }

    /// The results, and whether the first rows alone show that those which leave may do so. That spares a large pass
    /// from keeping its terms: it only finds how large they get.
    fn run_and_glance(
        &self,
        top: usize,
        stand_ins: &[Value],
        leaves: &dyn Fn(usize) -> bool,
    ) -> Result<(Vec<Piece>, bool)> {
        const FIRST_ROWS: usize = 1024;
        let (&Self { pool, map, operands, .. }, least) = (self, self.guard.policy.least_rows);
        let (is_cut, count) = (|position: usize| map.cuts[position] == Cut::Rows, map.yields.len());
        let is_pure =
            (0..stand_ins.len()).all(|own| !is_cut(own) || stand_ins[own].shape().is_some_and(|shape| shape.rows == 1));
        let program = match &map.kernel {
            Kernel::Block(program) if is_pure && map.rows > 8 * FIRST_ROWS && 2 * least <= FIRST_ROWS => program,
            _ => return Ok((map.run(pool, top, &mut operands.values.clone())?, false)),
        };
        let folds: Vec<_> = (0..count).filter(|&item| leaves(item)).map(|item| program.outputs[item]).collect();
        let steps: Vec<_> =
            folds.iter().flat_map(|fold| fold.sources()).filter(|own| matches!(own, Source::Step(_))).collect();
        let extremes =
            steps.iter().flat_map(|&step| [Aggregate::Min, Aggregate::Max].map(|own| Output::Columns(own, step)));
        let bounding =
            BlockProgram { outputs: program.outputs.iter().copied().chain(extremes).collect(), ..program.clone() };
        let mut pieces = run_block(pool, &bounding, &mut operands.values.clone())?;
        let extremes = pieces.split_off(count).into_iter().map(|own| own.finish(pool)).collect::<Result<Vec<_>>>()?;
        let largest = |source| match source {
            Source::Rows(input) | Source::Side(input) => {
                let known = operands.marks[input].as_ref().map(|mark| mark.largest.clone()).unwrap_or_default();
                Kernel::matrix(&operands.values[input])
                    .map(|cells| known.get_or_init(|| largest_of_columns(cells)).clone())
            }
            step => {
                let first = 2 * steps.iter().position(|&own| own == step).expect("it has extremes");
                reshape::bind_rows(pool, extremes[first..first + 2].into()).map(|both| largest_of_columns(&both))
            }
        };
        let first_rows = |(position, value): (usize, &Value)| match is_cut(position) {
            true => rows_of(pool, value, 0..FIRST_ROWS, &mut Opener::new(pool)),
            false => Ok(value.clone()),
        };
        let start = operands.values.iter().enumerate().map(first_rows).collect::<Result<Vec<_>>>()?;
        let terms =
            terms::of(pool, map, &start, operands, &pieces)?.into_iter().enumerate().filter(|own| leaves(own.0));
        for (fold, (_, terms)) in folds.iter().zip(terms) {
            let Some(Terms { weights, values, fold: Fold::Sums | Fold::Total }) = terms.and_then(|mut own| own.pop())
            else {
                return Ok((pieces, false));
            };
            let mut sizes = fold.sources().map(largest).collect::<Result<Vec<_>>>()?;
            if let Output::Total(..) = fold {
                sizes[0] = vec![sizes[0].iter().sum()];
            }
            let mut factor = |cells| Factor::bounded(pool, cells, sizes.pop().expect("each factor has a source"));
            let (values, weights) = (factor(values)?, weights.map_or_else(|| Factor::ones(pool, FIRST_ROWS), factor)?);
            if !spread::is_enough(pool, [&weights, &values], Fold::FirstRows, least)? {
                return Ok((pieces, false));
            }
        }
        Ok((pieces, true))
    }

    fn judge(&self, real: Terms, made_up: Terms) -> Result<()> {
        if self.is_enough(real, made_up)? { Ok(()) } else { Err(self.guard.refuse_few(self.mark.privacy)) }
    }

    fn is_enough(&self, real: Terms, made_up: Terms) -> Result<bool> {
        let (guard, privacy) = (self.guard, self.mark.privacy);
        let factor = |cells: Option<Matrix>, stand_in: Option<Matrix>| match cells.zip(stand_in) {
            Some((cells, stand_in)) => {
                let (mut operands, own) = (self.operands.values.iter().zip(&self.operands.marks), cells.clone().into());
                let mark = operands.find(|(value, _)| value.is_same(&own)).and_then(|(_, mark)| mark.as_ref());
                let factor = Factor::new(cells, collapsed(self.pool, stand_in)?, mark.is_some_and(|own| own.is_stored));
                Ok(Factor { largest: mark.map_or(factor.largest.clone(), |own| own.largest.clone()), ..factor })
            }
            None => Factor::ones(self.pool, self.map.rows),
        };
        let (weights, values) =
            (factor(real.weights, made_up.weights)?, factor(Some(real.values), Some(made_up.values))?);
        if real.fold == Fold::Extreme {
            guard.check_leave(privacy)?;
            if values.stand_in.rows() > 1 {
                let reason = "but a local matrix could pick the row whose value this extreme or quantile is";
                return Err(guard.refusal(privacy, reason, "take it of federated data alone"));
            }
        }
        spread::is_enough(self.pool, [&weights, &values], real.fold, guard.policy.least_rows)
    }

    /// Whether a table's row indices count its entries is no aggregate, so private ones never do.
    fn blur(&self, piece: &mut Piece) -> Result<()> {
        if let Kernel::Table(TableStep::Survey | TableStep::Counting) = self.map.kernel
            && self.operands.marks[0].is_some()
        {
            let found = piece.clone().finish(self.pool)?;
            let found = Dense::from_rows(&[[found.get(0, 0), found.get(0, 1), 1.0]]).into();
            *piece = Piece::Summary(Summary::of(self.pool, Aggregate::Max, Over::Columns, &found)?);
        }
        Ok(())
    }

    /// The operands with their stand-ins in place of the private ones. All that are cut have one row, if all can.
    fn stand_ins(&self) -> Result<Vec<Value>> {
        let Operands { values, cuts, marks, .. } = self.operands;
        let own = |((value, &cut), mark): ((&Value, &Cut), &Option<Mark>)| match (mark, value) {
            (Some(mark), _) => Ok(mark.stand_in.clone()),
            (None, Value::Matrix(matrix)) if cut == Cut::Rows => collapsed(self.pool, matrix.clone()).map(Value::from),
            (None, _) => Ok(value.clone()),
        };
        let mut stand_ins = values.iter().zip(cuts).zip(marks).map(own).collect::<Result<Vec<_>>>()?;
        let is_tall =
            |(stand_in, &cut): (&Value, &Cut)| cut == Cut::Rows && stand_in.shape().is_some_and(|own| own.rows > 1);
        if stand_ins.iter().zip(cuts).any(is_tall) {
            for (stand_in, _) in
                stand_ins.iter_mut().zip(cuts).filter(|(stand_in, cut)| **cut == Cut::Rows && !is_tall((stand_in, cut)))
            {
                *stand_in = repeated(self.pool, Kernel::matrix(stand_in)?, self.map.rows)?.into();
            }
        }
        Ok(stand_ins)
    }

    /// The stand-in of each result of rows.
    fn stand_ins_of_rows(&self, mut stand_ins: Vec<Value>, pieces: &[Piece]) -> Result<Vec<Value>> {
        let rows = || pieces.iter().filter_map(|piece| if let Piece::Rows(rows) = piece { Some(rows) } else { None });
        let mut map = self.map.clone();
        if let Kernel::Block(program) = &mut map.kernel {
            let outputs = program.outputs.iter().copied().filter(|output| matches!(output, Output::Rows(_))).collect();
            *program = BlockProgram { outputs, last_layout: Default::default(), ..program.clone() };
        }
        if rows().count() == 0 {
            return Ok(Vec::new());
        }
        let is_mixed = stand_ins
            .iter()
            .zip(&map.cuts)
            .any(|(stand_in, &cut)| cut == Cut::Rows && stand_in.shape().is_some_and(|own| own.rows > 1));
        match map.run(self.pool, 0, &mut stand_ins) {
            Ok(pieces) => {
                pieces.into_iter().map(|own| Ok(collapsed(self.pool, own.finish(self.pool)?)?.into())).collect()
            }
            // The made-up row may be no valid argument. The results then start afresh, as a file does.
            Err(_) if !is_mixed => rows().map(|own| made_up_row(self.pool, &own.clone().into())).collect(),
            Err(error) => Err(error),
        }
    }

    /// The number of rows that it keeps leaves the site, and so does that of the others.
    fn filter(&self) -> Result<Vec<Outcome>> {
        let (values, target) = (&self.operands.values, Kernel::matrix(&self.operands.values[0])?);
        let (marks, mut kept) = (Kernel::matrix(&values[2]).unwrap_or(target), Vec::new());
        let _room = self.pool.reserve::<usize>(target.rows())?;
        for row in 0..target.rows() {
            marks.for_nonzeros_of_row(row, |_, _| kept.extend((kept.last() != Some(&row)).then_some(row)));
        }
        if self.operands.marks[if let Value::Unset = values[2] { 0 } else { 2 }].is_some() {
            self.guard.check_share(self.mark.privacy, kept.len(), target.rows())?;
        }
        self.gather(&kept)
    }

    fn shuffle(&self) -> Result<Vec<Outcome>> {
        let numbers = Sequence::new(0.0, (self.map.rows - 1) as f64, 1.0)?.rows(self.pool, 0..self.map.rows)?;
        let order = self.map.run(self.pool, 0, &mut [numbers.into(), self.operands.values[1].clone()])?.remove(0);
        self.gather(&order.finish(self.pool)?.stored().iter().map(|&row| row as usize).collect::<Vec<_>>())
    }

    /// These rows of the first operand.
    fn gather(&self, rows: &[usize]) -> Result<Vec<Outcome>> {
        let target = Kernel::matrix(&self.operands.values[0])?;
        let mark = match &self.operands.marks[0] {
            Some(own) => Mark { privacy: self.mark.privacy, ..own.derived() },
            None => Mark { stand_in: collapsed(self.pool, target.clone())?.into(), ..self.mark.clone() },
        };
        let mark = if rows.len() == target.rows() && rows.is_sorted() {
            mark
        } else {
            self.guard.reordered(self.pool, mark, rows)?
        };
        let gathered = index::gather_rows(self.pool, target, rows.len(), |row| rows[row])?;
        Ok(vec![Outcome::Stays(gathered.into(), Some(mark))])
    }

    fn suppress_rare(&self) -> Result<Vec<Outcome>> {
        let (values, least) = (&self.operands.values, self.guard.policy.least_rows);
        let (marks, cells) = (Kernel::matrix(&values[0])?, Kernel::matrix(&values[1]).ok());
        let result = match self.mark.privacy {
            Privacy::Aggregates => rare::suppressed(self.pool, marks, cells, least)?,
            _ => marks.clone(),
        };
        let stand_in = self.stand_ins()?.swap_remove(0);
        Ok(vec![Outcome::Stays(result.into(), Some(Mark { stand_in, ..self.mark.clone() }))])
    }

    /// It tells what a refusal would tell.
    fn count_refusals(&self) -> Result<Vec<Outcome>> {
        self.guard.check_rows(self.mark.privacy, self.map.rows)?;
        let terms = |args: &[Value]| -> Result<Terms> {
            Ok(terms::weighted(Kernel::matrix(&args[0])?.clone(), Kernel::matrix(&args[1])?.clone()))
        };
        let is_refused = !self.is_enough(terms(&self.operands.values)?, terms(&self.stand_ins()?)?)?;
        Ok(vec![Outcome::of(Piece::Addend(Matrix::one_cell(is_refused.into())), None)])
    }
}

/// Its first row, if all are the same.
fn collapsed(pool: &Pool, matrix: Matrix) -> Result<Matrix> {
    if matrix.rows() > 1 && crate::protocol::has_equal_rows(&matrix) {
        index::slice(pool, &matrix, 0..1, 0..matrix.cols())
    } else {
        Ok(matrix)
    }
}
