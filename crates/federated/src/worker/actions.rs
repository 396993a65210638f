//! What a worker does for one command. Every result passes the guard, whether it stays or leaves.

use std::fmt;

use ferrodml_error::{Error, Result, error};
use ferrodml_frames::select;
use ferrodml_frames::transform::Findings;
use ferrodml_kernels::{Piece, Pool, Shape, reshape};
use ferrodml_ops::builtins::parse_spec;
use ferrodml_ops::split::{Cut, Kernel, Map, Split};
use ferrodml_ops::{Host, Sandbox, Value};

use super::privacy::{Guard, Mark};
use super::tables::Operands;
use crate::protocol::{Action, Answer};

/// A command that suits its operands. Its errors so far have told only of shapes.
pub enum Step {
    Map { map: Map, top: usize },
    Other(Action),
}

pub enum Outcome {
    Stays(Value, Option<Mark>),
    Leaves(Answer),
}

impl Operands {
    /// Those of the first that is cut.
    pub fn rows(&self) -> usize {
        let first = self.cuts.iter().position(|&cut| cut == Cut::Rows);
        first.and_then(|position| self.values[position].shape()).map_or(0, |shape| shape.rows)
    }
}

impl Step {
    pub fn checked(pool: &Pool, action: Action, Operands { values, cuts, .. }: &Operands) -> Result<Self> {
        if let Action::Map { kernel, top } = action {
            Shape::new(top, 1).checked()?;
            return Ok(Self::Map { map: Map::checked(pool, kernel, values, cuts)?, top });
        }
        let [Cut::Rows, others @ ..] = &cuts[..] else { return Err(invalid()) };
        let fits = match (&action, &values[..]) {
            (Action::Keep | Action::Fetch, [_]) | (Action::Survey(_), [Value::Frame(_)]) => true,
            (Action::Total(_) | Action::Reverse, [Value::Matrix(_)]) => true,
            (Action::Scan(_), [Value::Matrix(rows), Value::Matrix(carry)]) => {
                carry.shape() == Shape::new(1, 2 * rows.cols())
            }
            (Action::Reshape(cols), [Value::Matrix(rows)]) => *cols > 0 && rows.shape().cells().is_multiple_of(*cols),
            (Action::FrameColumns(cols), [Value::Frame(frame)]) => cols.iter().all(|&col| col < frame.cols()),
            (Action::FrameMap(builtin), _) => {
                matches!(Split::checked(pool, *builtin, values, 1)?, Some(Split::FrameMap(_)))
            }
            _ => false,
        };
        let has_cells = values[0].shape().is_some_and(|shape| shape.cells() > 0);
        if fits && has_cells && !others.contains(&Cut::Rows) { Ok(Self::Other(action)) } else { Err(invalid()) }
    }

    pub fn run(&self, host: &Sandbox, guard: &Guard, mut operands: Operands) -> Result<Vec<Outcome>> {
        let pool = host.pool();
        let action = match self {
            Self::Other(action) => action,
            Self::Map { map, top } if operands.marks.iter().any(Option::is_some) => {
                return guard.map(pool, map, *top, &operands);
            }
            Self::Map { map, top } => {
                return Ok(map
                    .run(pool, *top, &mut operands.values)?
                    .into_iter()
                    .map(|own| Outcome::of(own, None))
                    .collect());
            }
        };
        let (first, mark) = (operands.values[0].clone(), operands.marks[0].clone());
        let public =
            |refusal: fn(&Guard, &Mark) -> Error| mark.as_ref().map_or(Ok(()), |mark| Err(refusal(guard, mark)));
        let matrix = || Kernel::matrix(&first);
        Ok(vec![match (action, &first) {
            (Action::Keep, _) => Outcome::Stays(first, mark),
            (Action::Fetch, _) => public(Guard::refuse_cells).map(|()| Outcome::Leaves(Answer::Cells(first)))?,
            (Action::Total(running), _) => {
                public(Guard::refuse_mixing)?;
                let mut carry = running.start(pool, matrix()?.cols())?;
                running.go_on(pool, matrix()?, carry.cells_mut(pool)?)?;
                Outcome::Leaves(Answer::Cells(carry.into()))
            }
            (Action::Scan(running), _) => {
                public(Guard::refuse_mixing)?;
                let mut carry = Kernel::matrix(&operands.values[1])?.to_dense(pool)?;
                Outcome::Stays(running.go_on(pool, matrix()?, carry.cells_mut(pool)?)?.into(), None)
            }
            (Action::Reshape(cols), _) => {
                public(Guard::refuse_mixing)?;
                let shape = Shape::new(matrix()?.shape().cells() / cols, *cols).checked()?;
                Outcome::Stays(reshape::reshape(pool, matrix()?.clone(), shape)?.into(), None)
            }
            (Action::Reverse, _) => {
                let order: Vec<_> = (0..matrix()?.rows()).rev().collect();
                let mark = mark.map(|mark| guard.reordered(pool, mark, &order)).transpose()?;
                Outcome::Stays(reshape::reverse_rows(pool, matrix()?)?.into(), mark)
            }
            (Action::FrameColumns(cols), Value::Frame(frame)) => {
                Outcome::Stays(select::part(frame, 0..frame.rows(), cols)?.into(), mark)
            }
            (Action::FrameMap(builtin), _) => {
                let result = builtin.invoke(host, &mut operands.values, &[], 1)?.remove(0);
                match mark {
                    Some(mark) => guard.frame_map(pool, *builtin, mark, &first, result)?,
                    None => Outcome::Stays(result, None),
                }
            }
            (Action::Survey(spec), Value::Frame(frame)) => {
                let mut findings = Findings::of(pool, frame, &parse_spec(spec, frame.names())?)?;
                mark.iter().try_for_each(|mark| guard.findings(pool, mark, frame, &mut findings))?;
                Outcome::Leaves(Answer::Findings(findings))
            }
            _ => unreachable!("the command has been checked"),
        }])
    }
}

impl Outcome {
    /// Rows stay, with this mark.
    pub fn of(piece: Piece, mark: Option<Mark>) -> Self {
        match piece {
            Piece::Rows(rows) => Self::Stays(rows.into(), mark),
            Piece::Addend(term) => Self::Leaves(Answer::Cells(term.into())),
            Piece::Few(_) | Piece::Triangle(_) => unreachable!("a site runs no kernel that shows rows"),
            Piece::Groups(summary) => Self::Leaves(Answer::Groups(summary)),
            Piece::Summary(mut summary) => {
                summary.join_lanes();
                Self::Leaves(Answer::Summary(summary))
            }
        }
    }
}

fn invalid() -> Error {
    error!(Site, "the command does not suit its operands")
}

/// What the log calls it.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Map { map, .. } => match map.kernel {
                Kernel::Block(_) => f.write_str("a fused pass"),
                Kernel::Primitive(primitive) => write!(f, "`{primitive}`"),
                Kernel::Builtin { builtin, .. } | Kernel::Images(builtin) => write!(f, "`{}`", builtin.signature.name),
                Kernel::Columns(_) | Kernel::NonemptyRows => f.write_str("a selection"),
                Kernel::Aggregate(_) => f.write_str("a statistic by groups"),
                Kernel::Diagonal(_) => f.write_str("a sum of products"),
                Kernel::Table(_) => f.write_str("a table"),
                Kernel::Scatter { .. } | Kernel::Sort(_) | Kernel::Tall(_) | Kernel::Tree(_) => {
                    f.write_str("a step that looks at single rows")
                }
                Kernel::Ranks(_) => f.write_str("counts for a quantile"),
            },
            Self::Other(Action::FrameMap(builtin)) => write!(f, "`{}`", builtin.signature.name),
            Self::Other(Action::Fetch) => f.write_str("the cells"),
            Self::Other(Action::Survey(_)) => f.write_str("the categories and statistics"),
            Self::Other(Action::Total(_) | Action::Scan(_)) => f.write_str("running totals"),
            Self::Other(_) => f.write_str("a rearrangement"),
        }
    }
}
