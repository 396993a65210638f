//! Reading and assigning parts of a variable: elements of lists, slices, and what vectors and masks pick.
//!
//! [`Op::Index`] and [`Op::Assign`] take scalars. Where an index may be a matrix, a branch asks whether it is; the
//! optimizer removes nearly all of these.

use ferrodml_ir::{Axes, Axis, Op, ValueId, Values};
use ferrodml_kernels::BinaryOp;
use ferrodml_ops::primitive::{Extent, Primitive};
use ferrodml_ops::{Builtin, Type, Value};
use ferrodml_syntax::Span;
use ferrodml_syntax::ast::{self, Name};

use super::body::Body;
use super::visit;

/// An index that has been evaluated.
pub(super) struct Index {
    axes: Axes,
    bounds: Values,
}

/// The rows or the columns of one.
#[derive(Clone, Copy)]
struct Side<'a> {
    of_rows: bool,
    axis: Axis,
    bounds: &'a [ValueId],
}

impl Index {
    fn sides(&self) -> [Side<'_>; 2] {
        let (rows, cols) = self.axes.split(&self.bounds);
        [
            Side { of_rows: true, axis: self.axes.rows, bounds: rows },
            Side { of_rows: false, axis: self.axes.cols, bounds: cols },
        ]
    }
}

impl Body<'_, '_> {
    pub fn index(&mut self, target: &ast::Target) -> Option<Index> {
        let axis = |selection: &ast::Selection| match selection {
            ast::Selection::All => Axis::All,
            ast::Selection::One(_) => Axis::One,
            ast::Selection::Range(..) => Axis::Range,
        };
        let axes = target.index.as_ref().map(|index| Axes { rows: axis(&index.rows), cols: axis(&index.cols) })?;
        Some(Index { axes, bounds: visit::bounds(target).map(|bound| self.expression(bound)).collect() })
    }

    /// The part of `whole` that the elements and the index of `target` pick.
    pub fn part(&mut self, whole: ValueId, target: &ast::Target, index: Option<&Index>) -> ValueId {
        let (source, span) = (target.elements.iter().fold(whole, |list, name| self.element(list, name)), target.span);
        let Some(index) = index else { return source };
        let gather = |body: &mut Self| {
            let mut sides = index.sides();
            // A slice is a view, so it goes first.
            sides.sort_by_key(|&side| body.vector_of(side).is_some());
            sides.into_iter().fold(source, |source, side| body.along(source, side, span))
        };
        let slice = |body: &mut Self| body.emit(Op::Index(index.axes), &[&[source], &index.bounds[..]].concat(), span);
        self.by_kind_of_index(&index.sides(), span, gather, slice)
    }

    /// `whole`, with `value` in that part.
    pub fn with_part(
        &mut self,
        mut whole: ValueId,
        (elements, index): (&[Name], Option<&Index>),
        mut value: ValueId,
        span: Span,
    ) -> ValueId {
        let mut lists = Vec::new();
        for (depth, name) in (1..).zip(elements) {
            let (key, mut list) = (self.constant(name.text.clone(), name.span), whole);
            if depth < elements.len() || index.is_some() {
                // The list lets go of the element, so that it can be written in place.
                let nothing = self.constant(Value::Unset, span);
                whole = self.element(list, name);
                list = self.emit(Op::builtin(Builtin::WithListElement), &[list, key, nothing], span);
            }
            lists.push([list, key]);
        }
        if let Some(index) = index {
            let scatter = |body: &mut Self| {
                let ends = index.sides().map(|side| body.ends(whole, side, span));
                body.emit(Op::builtin(Builtin::Scatter), &[&[whole], ends.as_flattened(), &[value]].concat(), span)
            };
            let assign = |body: &mut Self| {
                body.emit(Op::Assign(index.axes), &[&[whole], &index.bounds[..], &[value]].concat(), span)
            };
            let keeps_mask = self.masks.contains(&value) || !self.facts(value).types.may_be(Type::MATRIX);
            value = self.by_kind_of_index(&index.sides(), span, scatter, assign);
            self.masks.extend((keeps_mask && self.masks.contains(&whole)).then_some(value));
        }
        let put_back =
            |value, [list, key]: [_; 2]| self.emit(Op::builtin(Builtin::WithListElement), &[list, key, value], span);
        lists.into_iter().rfold(value, put_back)
    }

    fn element(&mut self, list: ValueId, name: &Name) -> ValueId {
        let key = self.constant(name.text.clone(), name.span);
        self.emit(Op::builtin(Builtin::ListElement), &[list, key], name.span)
    }

    /// The one index of a side, if that may be a matrix.
    fn vector_of(&self, side: Side) -> Option<ValueId> {
        side.bounds.first().copied().filter(|&one| side.axis == Axis::One && self.facts(one).types.may_be(Type::MATRIX))
    }

    fn by_kind_of_index(
        &mut self,
        sides: &[Side],
        span: Span,
        with_vector: impl FnOnce(&mut Self) -> ValueId,
        without: impl FnOnce(&mut Self) -> ValueId,
    ) -> ValueId {
        let candidates: Values = sides.iter().filter_map(|&side| self.vector_of(side)).collect();
        self.if_any_is_matrix(&candidates, span, with_vector, without)
    }

    fn if_any_is_matrix(
        &mut self,
        values: &[ValueId],
        span: Span,
        yes: impl FnOnce(&mut Self) -> ValueId,
        no: impl FnOnce(&mut Self) -> ValueId,
    ) -> ValueId {
        if values.iter().any(|&value| self.facts(value).is(Type::MATRIX)) {
            return yes(self);
        }
        let tests: Values = values.iter().map(|&value| self.emit(Op::Is(Type::MATRIX), &[value], span)).collect();
        match tests.into_iter().reduce(|any, test| self.binary(BinaryOp::Or, any, test, span)) {
            Some(test) => self.either(test, span, yes, no),
            None => no(self),
        }
    }

    fn along(&mut self, source: ValueId, side: Side, span: Span) -> ValueId {
        let slice = |body: &mut Self| {
            let (rows, cols) = if side.of_rows { (side.axis, Axis::All) } else { (Axis::All, side.axis) };
            body.emit(Op::Index(Axes { rows, cols }), &[&[source], side.bounds].concat(), span)
        };
        match side.bounds {
            [] => source,
            _ => self.by_kind_of_index(&[side], span, |body| body.gather(source, side, span), slice),
        }
    }

    fn gather(&mut self, source: ValueId, side: Side, span: Span) -> ValueId {
        if self.masks.contains(&side.bounds[0]) {
            let mask = self.against_lines(Builtin::Mask, source, side, span);
            let (margin, no) =
                (self.constant(if side.of_rows { "rows" } else { "cols" }, span), self.constant(false, span));
            return self.emit(Op::builtin(Builtin::RemoveEmpty), &[source, margin, mask, no], span);
        }
        let of_matrix = |body: &mut Self| match body.against_lines(Builtin::Selection, source, side, span) {
            selection if side.of_rows => body.emit(Op::Primitive(Primitive::PRODUCT), &[selection, source], span),
            selection => body.emit(Op::Primitive(Primitive::Product([false, true])), &[source, selection], span),
        };
        self.if_any_is_matrix(&[source], span, of_matrix, |body| {
            let of_rows = body.constant(side.of_rows, span);
            body.emit(Op::builtin(Builtin::Gather), &[source, side.bounds[0], of_rows], span)
        })
    }

    /// Calls a builtin that checks the vector of a side against the number of lines of `source`.
    fn against_lines(&mut self, builtin: Builtin, source: ValueId, side: Side, span: Span) -> ValueId {
        let extent = Primitive::Extent(if side.of_rows { Extent::Rows } else { Extent::Cols });
        let (count, of_rows) = (self.primitive(extent, &[source], span), self.constant(side.of_rows, span));
        self.emit(Op::builtin(builtin), &[side.bounds[0], count, of_rows], span)
    }

    /// The two arguments that [`Builtin::Scatter`] takes for a side.
    fn ends(&mut self, target: ValueId, side: Side, span: Span) -> [ValueId; 2] {
        let unset = self.constant(Value::Unset, span);
        let [first, last] = [0, 1].map(|end| side.bounds.get(end).copied().unwrap_or(unset));
        let marked = |body: &mut Self| {
            let mask = body.against_lines(Builtin::Mask, target, side, span);
            body.emit(Op::builtin(Builtin::Which), &[mask], span)
        };
        let is_mask = self.masks.contains(&first);
        [if is_mask { self.by_kind_of_index(&[side], span, marked, |_| first) } else { first }, last]
    }
}
