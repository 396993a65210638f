use crate::Builtin;

pub const BUILTINS: &[Builtin] = &[];
