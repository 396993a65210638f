use ferrodml_kernels::Shape;
use serde::{Deserialize, Serialize};

/// What is known of a matrix without its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outline {
    pub shape: Shape,
    /// If it is stored sparse. For a matrix that is not in memory, an estimate.
    pub nonzeros: Option<usize>,
}

impl Outline {
    pub fn dense(shape: Shape) -> Self {
        Self { shape, nonzeros: None }
    }

    /// It is sparse if that suits so many non-zeros.
    pub fn new(shape: Shape, nonzeros: Option<usize>) -> Self {
        Self { shape, nonzeros: nonzeros.filter(|&count| shape.suits_sparse(count)) }
    }

    #[must_use]
    pub fn transposed_if(self, transposed: bool) -> Self {
        if transposed { Self { shape: self.shape.transposed(), ..self } } else { self }
    }

    pub fn bytes(self) -> usize {
        self.shape.bytes(self.nonzeros)
    }

    /// The estimate for so many of its columns.
    pub(crate) fn of_columns(self, count: usize) -> Self {
        let nonzeros = self.nonzeros.map(|all| all.div_ceil(self.shape.cols) * count);
        Self::new(Shape::new(self.shape.rows, count), nonzeros)
    }
}
