//! Copying nodes under fresh values.

use ferrodml_ir::{Node, Region, ValueId};
use rustc_hash::FxHashMap;

/// What stands in a copy for each value of the original. A value that it does not know stands for itself.
#[derive(Default)]
pub(crate) struct Renaming(FxHashMap<ValueId, ValueId>);

impl Renaming {
    pub fn of(&self, value: ValueId) -> ValueId {
        self.0.get(&value).copied().unwrap_or(value)
    }

    pub fn bind(&mut self, originals: &[ValueId], copies: &[ValueId]) {
        self.0.extend(originals.iter().copied().zip(copies.iter().copied()));
    }

    pub fn all<T: FromIterator<ValueId>>(&self, values: &[ValueId]) -> T {
        values.iter().map(|&value| self.of(value)).collect()
    }

    /// A copy of `node`, in which `fresh` gives the stand-in of each value that it defines.
    pub fn copy(&mut self, node: &Node, fresh: &mut impl FnMut(ValueId) -> ValueId) -> Node {
        let args = self.all(&node.args);
        let regions = node.regions.iter().map(|region| self.copy_region(region, fresh)).collect();
        Node {
            op: node.op.clone(),
            args,
            outs: self.define(&node.outs, fresh).into(),
            regions,
            site: node.site.clone(),
        }
    }

    fn copy_region(&mut self, region: &Region, fresh: &mut impl FnMut(ValueId) -> ValueId) -> Region {
        let params = self.define(&region.params, fresh);
        let nodes = region.nodes.iter().map(|node| self.copy(node, fresh)).collect();
        Region { params, nodes, results: self.all(&region.results) }
    }

    fn define(&mut self, originals: &[ValueId], fresh: &mut impl FnMut(ValueId) -> ValueId) -> Vec<ValueId> {
        let copies: Vec<_> = originals.iter().map(|&original| fresh(original)).collect();
        self.bind(originals, &copies);
        copies
    }
}
