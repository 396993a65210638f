/// An array of any number of dimensions.
#[derive(Clone, Debug)]
pub struct Tensor {
    pub dims: Vec<usize>,
}
