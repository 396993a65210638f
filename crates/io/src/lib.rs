//! The file formats of DML.
