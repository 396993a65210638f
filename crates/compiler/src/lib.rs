//! Lowering, analysis, rewriting and planning of DML programs.
