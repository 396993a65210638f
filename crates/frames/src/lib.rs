//! Typed columns and feature encoders.

/// A table of named, typed columns.
#[derive(Clone, Debug)]
pub struct Frame {
    shape: ferrodml_kernels::Shape,
}

impl Frame {
    pub fn shape(&self) -> ferrodml_kernels::Shape {
        self.shape
    }
}
