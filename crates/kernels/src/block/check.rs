//! Checking a program that comes from another machine. Running one trusts its shapes, down to the machine code.

use super::{BlockProgram, InputId, Output, Source, StepId, StepOp};
use crate::Shape;

const MOST_STEPS: usize = 4096;

impl BlockProgram {
    /// Whether it can run on inputs of these shapes, where a scalar has none.
    pub fn fits(&self, inputs: &[Option<Shape>]) -> bool {
        let is_empty = self.rows == 0 || inputs.iter().flatten().any(|shape| shape.cells() == 0);
        let stored: Vec<_> = self.stored_steps().collect();
        !is_empty
            && self.steps.len().max(self.outputs.len()) <= MOST_STEPS
            && self.spent_inputs.is_empty()
            && StepId::below(self.steps.len()).all(|id| self.width_of_step(id, inputs) == Some(self.steps[id].width))
            && self.outputs.iter().all(|&output| self.output_fits(output, inputs))
            && stored.iter().enumerate().all(|(position, step)| !stored[..position].contains(step))
            && InputId::below(inputs.len()).all(|input| self.reads_rows(input) != self.reads_whole(input))
    }

    /// For each output, whether it depends on one of the inputs that `is_picked` names.
    pub fn outputs_from(&self, is_picked: impl Fn(InputId) -> bool) -> Vec<bool> {
        let mut steps: Vec<bool> = Vec::new();
        let depends = |steps: &[bool], source| match source {
            Source::Step(step) => steps[step],
            Source::Rows(input) | Source::Side(input) => is_picked(input),
        };
        for step in &self.steps {
            steps.push(step.op.sources().any(|source| depends(&steps, source)));
        }
        self.outputs.iter().map(|output| output.sources().any(|source| depends(&steps, source))).collect()
    }

    /// Of a source that has all the rows, and is made before the step `before`.
    fn width_of_rows(&self, source: Source, before: usize, inputs: &[Option<Shape>]) -> Option<usize> {
        match source {
            Source::Step(step) => (step.0 < before).then(|| self.steps[step].width),
            Source::Rows(input) => inputs.get(input.0)?.filter(|shape| shape.rows == self.rows).map(|shape| shape.cols),
            Source::Side(_) => None,
        }
    }

    fn width_of_step(&self, id: StepId, inputs: &[Option<Shape>]) -> Option<usize> {
        let of_rows = |source| self.width_of_rows(source, id.0, inputs);
        let repeated = |source| match source {
            Source::Side(input) => inputs.get(input.0)?.map_or(Some(1), |own| (own.rows == 1).then_some(own.cols)),
            _ => of_rows(source),
        };
        match self.steps[id].op {
            StepOp::RowAggregate(_, source) => of_rows(source).map(|_| 1),
            StepOp::Product { left, right, transposed } => {
                let factor = (*inputs.get(right.0)?)?;
                let factor = if transposed { factor.transposed() } else { factor };
                (of_rows(left)? == factor.rows).then_some(factor.cols)
            }
            op => {
                let widths: Vec<_> = op.sources().map(repeated).collect::<Option<_>>()?;
                let widest = *widths.iter().max()?;
                let has_rows = op.sources().any(|source| of_rows(source).is_some());
                (has_rows && widths.iter().all(|&width| width == 1 || width == widest)).then_some(widest)
            }
        }
    }

    fn output_fits(&self, output: Output, inputs: &[Option<Shape>]) -> bool {
        let folds = match output {
            Output::Total(aggregate, _) | Output::Columns(aggregate, _) => aggregate.folding_op().is_some(),
            Output::Rows(_) | Output::Cross { .. } => true,
        };
        folds && output.sources().all(|source| self.width_of_rows(source, self.steps.len(), inputs).is_some())
    }
}
