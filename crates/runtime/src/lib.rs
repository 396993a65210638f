//! The execution of compiled DML programs.
