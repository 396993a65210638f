//! Planning.

#[derive(Debug)]
pub struct Group;

impl Group {
    pub fn new(_: &ferrodml_ir::Function, _: &ferrodml_ir::Node, _: &crate::Options) -> Self {
        Self
    }
}
