//! Checking a kernel that comes from another machine. Running one trusts that it suits its arguments.

use ferrodml_error::{Result, error};
use ferrodml_kernels::aggregate::{Aggregate, Over};
use ferrodml_kernels::block::BlockProgram;
use ferrodml_kernels::group::GroupFold;
use ferrodml_kernels::{BinaryOp, Pool, Shape, product};

use super::{Cut, Kernel, Map, Split, Yield};
use crate::builtins::{AggregateStep, TableStep, windows};
use crate::primitive::Primitive;
use crate::{Builtin, Call, Facts, Outline, Presence, Sandbox, Value};

/// It stands for a result whose kind is all that matters, since the pieces tell the rest.
const NO_CELLS: Outline = Outline { shape: Shape::new(0, 0), nonzeros: None };

impl Map {
    /// The map of `kernel` over these arguments in memory. Each row of its results of rows comes from the same row of
    /// the arguments that are cut.
    pub fn checked(pool: &Pool, kernel: Kernel, args: &[Value], cuts: &[Cut]) -> Result<Self> {
        let invalid = || error!(Site, "the plan does not suit its operands");
        let is_cut = |position: usize| cuts[position] == Cut::Rows;
        let map = Self::new(kernel, args, is_cut, Vec::new()).ok_or_else(invalid)?;
        let yields = Operands { args, cuts, rows: map.rows }.yields(pool, &map.kernel)?.ok_or_else(invalid)?;
        Ok(Self { yields, ..map })
    }
}

impl Split {
    /// That of a call with these arguments. Nothing if their number is wrong, or if the call has effects.
    pub fn checked(pool: &Pool, builtin: Builtin, args: &[Value], wanted: usize) -> Result<Option<Self>> {
        let (signature, host) = (&builtin.signature, Sandbox::new(pool.clone()));
        let has_rest = signature.params.last().is_some_and(|param| param.presence == Presence::Rest);
        let fits = (args.len() == signature.params.len() || (has_rest && args.len() > signature.params.len()))
            && (1..=signature.results.len()).contains(&wanted)
            && (builtin.effects)(&args.iter().map(Facts::of_value).collect::<Vec<_>>()).is_pure();
        match signature.split.filter(|_| fits) {
            Some(rule) => rule(&Call::new(builtin, &host, &mut args.to_vec(), &[], wanted)),
            None => Ok(None),
        }
    }
}

struct Operands<'a> {
    args: &'a [Value],
    cuts: &'a [Cut],
    rows: usize,
}

impl Operands<'_> {
    /// The columns of an argument that is cut and has cells.
    fn width(&self, position: usize) -> Option<usize> {
        let shape = self.args.get(position)?.matrix_shape()?;
        (self.cuts[position] == Cut::Rows && shape.cols > 0).then_some(shape.cols)
    }

    fn whole(&self, position: usize) -> Option<Shape> {
        self.args.get(position)?.matrix_shape().filter(|_| self.cuts[position] == Cut::Whole)
    }

    fn is_column_or_unset(&self, position: usize) -> bool {
        self.width(position) == Some(1) || matches!(self.args.get(position), Some(Value::Unset))
    }

    fn yields(&self, pool: &Pool, kernel: &Kernel) -> Result<Option<Vec<Yield>>> {
        let (rows, sum) = (Yield::Rows(NO_CELLS), Yield::Sum(NO_CELLS));
        let (fits, result) = match *kernel {
            Kernel::Block(ref program) => return Ok(self.of_block(program)),
            Kernel::Builtin { builtin, wanted } => return self.of_builtin(pool, builtin, wanted, false),
            Kernel::Images(builtin) => return self.of_builtin(pool, builtin, 1, true),
            Kernel::Primitive(primitive) => {
                let is_row_wise = !matches!(
                    primitive,
                    Primitive::Product([true, _]) | Primitive::Aggregate(_, Over::All | Over::Columns)
                );
                (self.suit(primitive)?, if is_row_wise { rows } else { sum })
            }
            Kernel::Sort(_) | Kernel::Tall(_) | Kernel::Tree(_) => return Ok(None),
            Kernel::Scatter { .. } => return Ok(None),
            Kernel::Columns(ref cols) => (!cols.is_empty() && self.width(0) >= Some(cols.end), rows),
            Kernel::NonemptyRows => (self.width(0).is_some() && self.is_column_or_unset(2), rows),
            Kernel::Diagonal(step) => {
                let fits = self.width(0).is_some() && self.width(0) == self.width(1);
                (fits, if step.of_columns || step.is_trace { sum } else { rows })
            }
            Kernel::Ranks(ref descent) => {
                (descent.is_well_formed() && self.width(0) == Some(1) && self.is_column_or_unset(1), sum)
            }
            Kernel::Aggregate(step) => (self.suit_groups(step), sum),
            Kernel::Table(step) => (self.suit_table(step), if let TableStep::OneHot(_) = step { rows } else { sum }),
        };
        Ok(fits.then(|| vec![result]))
    }

    fn of_block(&self, program: &BlockProgram) -> Option<Vec<Yield>> {
        let shape = |arg: &Value| arg.matrix_shape().map(Some).or(arg.number().map(|_| None));
        let shapes: Vec<_> = self.args.iter().map(shape).collect::<Option<_>>()?;
        let map = (program.rows == self.rows && program.fits(&shapes)).then(|| Map::of_block(program, self.args))??;
        (map.cuts == self.cuts).then_some(map.yields)
    }

    /// The builtin's own rule must give this very map.
    fn of_builtin(&self, pool: &Pool, builtin: Builtin, wanted: usize, has_images: bool) -> Result<Option<Vec<Yield>>> {
        let mut args = self.args.to_vec();
        if has_images {
            windows::set_image_count(builtin, &mut args, self.rows);
        }
        let Some(Split::Map(map)) = Split::checked(pool, builtin, &args, wanted)? else { return Ok(None) };
        Ok((map.cuts == self.cuts && matches!(map.kernel, Kernel::Images(_)) == has_images).then_some(map.yields))
    }

    fn suit(&self, primitive: Primitive) -> Result<bool> {
        if self.args.len() != primitive.arity() {
            return Ok(false);
        }
        Ok(match primitive {
            Primitive::Unary(_) | Primitive::Binary(_) | Primitive::Select => {
                let is_repeated = |position| self.whole(position).is_none_or(|shape| shape.rows == 1);
                (0..self.args.len()).all(is_repeated) && primitive.split(self.args)?.is_some()
            }
            Primitive::Aggregate(Aggregate::IndexMin | Aggregate::IndexMax, Over::All | Over::Columns) => false,
            Primitive::Aggregate(..) => self.width(0).is_some(),
            Primitive::Product([true, false]) => self.width(0).is_some() && self.width(1).is_some(),
            Primitive::Product([false, transposed]) if let Some((cols, right)) = self.width(0).zip(self.whole(1)) => {
                let right = Outline::dense(right).transposed_if(transposed).shape;
                product::result_shape(Shape::new(self.rows, cols), right).map(|_| true)?
            }
            Primitive::Product(_) | Primitive::Transpose | Primitive::Extent(_) => false,
            Primitive::ShapeCode | Primitive::Broadcast | Primitive::Unbroadcast => false,
        })
    }

    fn suit_groups(&self, step: AggregateStep) -> bool {
        let AggregateStep::Fold { fold, count } = step else { return self.width(1) == Some(1) };
        let Some(Ok(result)) = self.width(0).map(|cols| Shape::new(count, cols).checked()) else { return false };
        let fits = match fold {
            GroupFold::Deviation(order) => order <= 4 && self.whole(3) == Some(result),
            GroupFold::Extreme(op) => matches!(op, BinaryOp::Min | BinaryOp::Max),
            GroupFold::Sum | GroupFold::Size | GroupFold::Mean => true,
        };
        fits && self.args.len() == 4 && self.width(1) == Some(1) && self.is_column_or_unset(2)
    }

    fn suit_table(&self, step: TableStep) -> bool {
        let (width, shape) = match step {
            TableStep::OneHot(cols) => (Some(1), Shape::new(self.rows, cols)),
            TableStep::Term(shape) | TableStep::DenseTerm(shape) => (self.width(0), shape),
            TableStep::Survey | TableStep::Counting => (self.width(0), Shape::new(1, 1)),
        };
        let suits = |position: usize| self.width(position) == width || self.args[position].number().is_some();
        self.args.len() == 3 && width.is_some() && suits(1) && suits(2) && shape.checked().is_ok() && shape.cells() > 0
    }
}
