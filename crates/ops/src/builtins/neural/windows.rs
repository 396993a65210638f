//! Reading the geometry of convolution and pooling from a call.

use std::sync::Arc;

use ferrodml_error::{Result, bail, error};
use ferrodml_kernels::neural::{self, Axis, Convolution, Geometry, Pooling};
use ferrodml_kernels::{MAX_EXTENT, Shape};

use crate::split::{Kernel, Map, Split, Yield};
use crate::{Builtin, Call, Outline, Results, Value, one};

pub fn convolution(call: &Call) -> Result<Convolution> {
    let [filters, _, height, width] = sizes(call, 3, ["K", "C", "R", "S"])?;
    Convolution::new(geometry(call, 2, [height, width])?, filters)
}

pub fn pooling_geometry(call: &Call, is_backward: bool) -> Result<Geometry> {
    let first = if is_backward { 2 } else { 1 };
    geometry(call, first, sizes(call, first + 1, ["R", "S"])?)
}

pub(super) fn pool(call: &Call, pooling: Pooling) -> Result<Results> {
    let geometry = pooling_geometry(call, false)?;
    Ok(one(neural::pool_forward(call.pool, pooling, &geometry, call.matrix(0)?)?))
}

pub(super) fn pool_backward(call: &Call, pooling: Pooling) -> Result<Results> {
    let geometry = pooling_geometry(call, true)?;
    Ok(one(neural::pool_backward(call.pool, pooling, &geometry, call.matrix(0)?, call.matrix(1)?)?))
}

/// Some images give their own results, or a term of the gradient of the filters.
pub(super) fn split(call: &Call) -> Result<Option<Split>> {
    let rows = |shape| Yield::Rows(Outline::dense(shape));
    let (geometry, cut, result): (_, &[usize], _) = match call.builtin {
        Builtin::MaxPool | Builtin::AvgPool => {
            let geometry = pooling_geometry(call, false)?;
            (geometry, &[0], rows(geometry.output_shape(geometry.channels)))
        }
        Builtin::MaxPoolBackward | Builtin::AvgPoolBackward | Builtin::ShareAmongMaxima => {
            let geometry = pooling_geometry(call, true)?;
            (geometry, &[0, 1], rows(geometry.input_shape()))
        }
        builtin => {
            let [filters, _, height, width] = sizes(call, 3, ["K", "C", "R", "S"])?;
            let geometry = geometry(call, 2, [height, width])?;
            match builtin {
                Builtin::Conv2d => (geometry, &[0], rows(geometry.output_shape(filters))),
                Builtin::Conv2dBackwardData => (geometry, &[1], rows(geometry.input_shape())),
                _ => (geometry, &[0, 1], Yield::Sum(Outline::dense(Shape::new(filters, geometry.patch())))),
            }
        }
    };
    // A part would name its own rows in the error.
    if cut[0] == 0 {
        geometry.check_input(call.shape(0)?)?;
    }
    let map = Map::new(Kernel::Images(call.builtin), call.args, |position| cut.contains(&position), vec![result]);
    Ok(map.filter(|map| map.rows == geometry.images).map(Split::Map))
}

/// Sets the first number of `input_shape`.
pub(crate) fn set_image_count(builtin: Builtin, args: &mut [Value], count: usize) {
    let position = if matches!(builtin, Builtin::MaxPool | Builtin::AvgPool) { 1 } else { 2 };
    if let Some(Value::List(shape)) = args.get_mut(position)
        && let Some(images) = Arc::make_mut(shape).items.first_mut()
    {
        *images = Value::Int(count as i64);
    }
}

/// From `first` on, the arguments are the input's shape, the window's, the stride and the padding.
fn geometry(call: &Call, first: usize, window: [usize; 2]) -> Result<Geometry> {
    let [images, channels, input @ ..] = sizes(call, first, ["N", "C", "H", "W"])?;
    let (stride, padding) = (sizes(call, first + 2, ["sh", "sw"])?, sizes(call, first + 3, ["ph", "pw"])?);
    let axis =
        |side: usize| Axis { input: input[side], window: window[side], stride: stride[side], padding: padding[side] };
    Geometry::new(images, channels, axis(0), axis(1))
}

/// An argument such as `stride=[1,1]`.
fn sizes<const COUNT: usize>(call: &Call, position: usize, names: [&str; COUNT]) -> Result<[usize; COUNT]> {
    let items = match &call.args[position] {
        Value::List(list) if list.items.len() == COUNT => &list.items,
        other => {
            let (label, form) = (call.label(position), names.join(","));
            bail!(Type, "{label} must be {COUNT} numbers in brackets, `[{form}]`, but is {}", other.describe());
        }
    };
    let mut sizes = [0; COUNT];
    for ((size, item), name) in sizes.iter_mut().zip(items).zip(names) {
        let whole =
            item.whole_number().and_then(|whole| usize::try_from(whole).ok()).filter(|&whole| whole <= MAX_EXTENT);
        *size = whole.ok_or_else(|| {
            error!(
                Value,
                "{name} in {} must be a number from 0 to {MAX_EXTENT}, but is {}",
                call.label(position),
                item.describe()
            )
        })?;
    }
    Ok(sizes)
}
