//! The intermediate representation of DML programs.
