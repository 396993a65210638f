//! Dense matrix decompositions.
