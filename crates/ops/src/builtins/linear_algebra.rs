//! Linear systems and decompositions.

use smallvec::smallvec;

use super::external;
use super::tall::split_tall;
use crate::derivative::{rule, rule_but_for};
use crate::{Builtin, Declaration, Effects, Facts, Param, Signature, Size, Type, one};

const A: &[Param] = &[Param::required("A")];

pub const BUILTINS: &[Declaration] = &[
    Declaration {
        id: Builtin::Solve,
        signature: Signature::new(
            "solve",
            &[Param::required("A"), Param::required("b")],
            "The `x` with `A %*% x == b`, for a square `A`. `b` may have several columns. It is an error if `A` is \
             exactly singular. If it is nearly so, the result comes with a warning; if it holds NaN or an infinity, \
             the result is NaN.",
        )
        .deriving(|_| rule("d_b = solve(t(A), d_result); d_A = -d_b %*% t(result)")),
        effects: Effects::pure,
        facts: |args| one(Facts::matrix(best(side(&args[0]), args[1].rows), args[1].cols)),
        run: external,
    },
    Declaration {
        id: Builtin::Inv,
        signature: Signature::new(
            "inv",
            A,
            "The inverse of a square matrix, with the errors and the warning of `solve`. `solve(A, b)` is quicker and \
             more accurate than `inv(A) %*% b`.",
        )
        .also(&["inverse"])
        .deriving(|_| rule("d_A = -t(result) %*% d_result %*% t(result)")),
        effects: Effects::pure,
        facts: |args| one(square_like(&args[0])),
        run: external,
    },
    Declaration {
        id: Builtin::Det,
        signature: Signature::new(
            "det",
            A,
            "The determinant of a square matrix. It is exactly 0 if `lu` finds the matrix singular.",
        )
        .deriving(|_| {
            rule("if (result != 0) d_A = d_result * result * t(inv(A)) else d_A = d_result * singular_cofactors(A)")
        }),
        effects: Effects::pure,
        facts: |_| one(Facts::of_type(Type::DOUBLE)),
        run: external,
    },
    Declaration {
        id: Builtin::Cholesky,
        signature: Signature::new(
            "cholesky",
            A,
            "The lower triangular `L` with `L %*% t(L) == A`. `A` must be symmetric to a relative 1e-6 and positive \
             definite by more than rounding error.",
        )
        .deriving(|_| {
            rule(
                "inner = t(result) %*% d_result
                 half = solve(t(result), lower.tri(inner, values=TRUE) + diag(diag(inner)) / 2)
                 both = solve(t(result), t(half)); d_A = (both + t(both)) / 2",
            )
        }),
        effects: Effects::pure,
        facts: |args| one(square_like(&args[0])),
        run: external,
    },
    Declaration {
        id: Builtin::Lu,
        signature: Signature::new(
            "lu",
            A,
            "Factors a square matrix so that `P %*% A == L %*% U`. `P` reorders the rows to put the largest magnitude \
             on each pivot, `L` is lower triangular with ones on its diagonal, and `U` is upper triangular. A matrix \
             is singular, which is an error, if a pivot is nothing but rounding error.",
        )
        .returning(&["P", "L", "U"])
        .deriving(|_| {
            rule_but_for(
                &[0],
                "inner = lower.tri(t(L) %*% d_L, values=TRUE) + upper.tri(d_U %*% t(U), diag=TRUE, values=TRUE)
                 d_A = t(P) %*% t(solve(U, t(solve(t(L), inner))))",
            )
        }),
        effects: Effects::pure,
        facts: |args| {
            let square = square_like(&args[0]);
            smallvec![square.clone().with_most_nonzeros(square.rows.known()), square.clone(), square]
        },
        run: external,
    },
    Declaration {
        id: Builtin::Qr,
        signature: Signature::new(
            "qr",
            A,
            "Factors a matrix as `Q %*% R` by reflections. `R` is upper triangular. `H` is not `Q`: each of its \
             columns is a vector `h`, and `Q` is the product of the matrices `I - 2 * h %*% t(h) / sum(h ^ 2)`. Both \
             results have the shape of `A`. A column that is zero at its turn leaves NaN in `H`.",
        )
        .returning(&["H", "R"])
        .splitting(split_tall)
        .deriving(|_| {
            rule(
                "n = ncol(A)
                 if (nrow(A) < n) refuse_derivative('`qr` of a wide matrix')
                 top = R[1:n, ]; inner = lower.tri(top %*% t(d_R[1:n, ]), diag=TRUE, values=TRUE)
                 d_A = A %*% solve(top, t(solve(top, inner + t(inner) - diag(diag(inner)))))",
            )
        }),
        effects: Effects::pure,
        facts: |args| smallvec![args[0].matrix_of_same_shape(); 2],
        run: external,
    },
    Declaration {
        id: Builtin::Eigen,
        signature: Signature::new(
            "eigen",
            A,
            "The eigenvalues of a square matrix as an ascending column, and its eigenvectors as columns of arbitrary \
             sign. Those of a symmetric matrix are orthonormal. Complex values are an error unless the call takes the \
             third result, their imaginary parts. `values` then has the real parts, and the two columns of a pair are \
             the real and the imaginary part of the first one's vector.",
        )
        .returning(&["values", "vectors", "imaginary"])
        .deriving(|_| {
            rule_but_for(
                &[2],
                "if (max(abs(A - t(A))) > 1e-8 * max(abs(A))) refuse_derivative('`eigen` of an unsymmetric matrix')
                 turns = t(vectors) %*% d_vectors
                 refuse_ties('eigenvalues', values, turns)
                 d_A = vectors %*% (diag(d_values) + term(turns - t(turns), inverse_gaps(values) / 2)) %*% t(vectors)",
            )
        }),
        effects: Effects::pure,
        facts: |args| {
            let column = Facts::matrix(side(&args[0]), Size::ONE);
            smallvec![column.clone(), square_like(&args[0]), column]
        },
        run: external,
    },
    Declaration {
        id: Builtin::Svd,
        signature: Signature::new(
            "svd",
            A,
            "The thin singular value decomposition `A == U %*% D %*% t(V)`. With k the shorter side of `A`, `U` and \
             `V` have k orthonormal columns of arbitrary sign, and `D` is a k x k diagonal matrix that descends.",
        )
        .returning(&["U", "D", "V"])
        .splitting(split_tall)
        .deriving(|_| {
            rule(
                "s = diag(D); gaps = inverse_gaps(s ^ 2); left = t(U) %*% d_U; right = t(V) %*% d_V
                 refuse_ties('singular values', s, abs(left) + abs(right))
                 inner = diag(diag(d_D)) + term(left - t(left), gaps) * t(s) + s * term(right - t(right), gaps)
                 d_A = (U %*% inner + term(d_U - U %*% left, 1 / t(s))) %*% t(V)
                 + U %*% t(term(d_V - V %*% right, 1 / t(s)))",
            )
        }),
        effects: Effects::pure,
        facts: |args| {
            let Facts { rows, cols, .. } = args[0];
            let rank = if rows.equals(cols) { rows } else { args[0].shape().map(|a| a.rows.min(a.cols)).into() };
            let values = Facts::matrix(rank, rank).with_most_nonzeros(rank.known());
            smallvec![Facts::matrix(rows, rank), values, Facts::matrix(cols, rank)]
        },
        run: external,
    },
    Declaration {
        id: Builtin::SqrtMatrixJava,
        signature: Signature::new(
            "sqrtMatrixJava",
            A,
            "The symmetric `S` with `S %*% S == A`. `A` must be symmetric and have no negative eigenvalue.",
        )
        .deriving(|_| {
            rule(
                "[roots, V] = eigen((result + t(result)) / 2)
                 inner = t(V) %*% ((d_result + t(d_result)) / 2) %*% V
                 d_A = V %*% term(inner, 1 / outer(roots, t(roots), '+')) %*% t(V)",
            )
        }),
        effects: Effects::pure,
        facts: |args| one(square_like(&args[0])),
        run: external,
    },
];

/// The more telling of two sizes that are equal if the call succeeds.
fn best(first: Size, second: Size) -> Size {
    if first == Size::Unknown || second.known().is_some() { second } else { first }
}

fn side(square: &Facts) -> Size {
    best(square.rows, square.cols)
}

fn square_like(square: &Facts) -> Facts {
    Facts::matrix(side(square), side(square))
}
