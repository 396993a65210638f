//! A compiler and runtime for DML, the language of Apache SystemDS.
