//! What some of the rows contribute to a result, for work whose rows are not all in one place.

use ferrodml_error::Result;

use crate::aggregate::Summary;
use crate::cellwise::{self, Operand};
use crate::group::GroupSummary;
use crate::sort::FewValues;
use crate::{BinaryOp, Matrix, Pool, reshape, triangle};

#[derive(Clone, Debug)]
pub enum Piece {
    /// Consecutive rows of the result.
    Rows(Matrix),
    /// One term of a sum.
    Addend(Matrix),
    Summary(Summary),
    Groups(GroupSummary),
    Few(FewValues),
    /// What [`triangle::triangle_of`] gives.
    Triangle(Matrix),
}

impl Piece {
    /// This piece together with that of the rows below, which is of the same kind.
    pub fn merged(self, pool: &Pool, below: Self) -> Result<Self> {
        Ok(match (self, below) {
            (Self::Rows(upper), Self::Rows(lower)) => Self::Rows(reshape::bind_rows(pool, vec![upper, lower])?),
            (Self::Addend(Matrix::Dense(mut sum)), Self::Addend(Matrix::Dense(term))) => {
                sum.cells_mut(pool)?.iter_mut().zip(term.cells()).for_each(|(sum, term)| *sum += term);
                Self::Addend(sum.into())
            }
            (Self::Addend(sum), Self::Addend(term)) => {
                Self::Addend(cellwise::binary(pool, BinaryOp::Add, Operand::Matrix(&sum), Operand::Matrix(&term))?)
            }
            (Self::Summary(mut summary), Self::Summary(later)) => {
                summary.merge(&later);
                Self::Summary(summary)
            }
            (Self::Groups(mut summary), Self::Groups(later)) => {
                summary.merge(&later);
                Self::Groups(summary)
            }
            (Self::Few(mut values), Self::Few(later)) => {
                values.merge(later);
                Self::Few(values)
            }
            (Self::Triangle(upper), Self::Triangle(lower)) => {
                Self::Triangle(triangle::with_rows(pool, upper.into_dense(pool)?, &lower)?.into())
            }
            _ => unreachable!("the pieces of one result are of one kind"),
        })
    }

    /// The result, once the piece covers all rows. An aggregate of all cells is one cell.
    pub fn finish(self, pool: &Pool) -> Result<Matrix> {
        match self {
            Self::Rows(matrix) | Self::Addend(matrix) | Self::Triangle(matrix) => Ok(matrix),
            Self::Summary(summary) => Ok(summary.finish(pool)?.into()),
            Self::Groups(summary) => Ok(summary.finish(pool)?.into()),
            Self::Few(values) => Ok(values.finish(pool)?.into()),
        }
    }
}
