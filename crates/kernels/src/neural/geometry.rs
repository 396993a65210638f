//! Where the windows of a convolution or pooling lie.

use std::ops::Range;

use ferrodml_error::{Result, advice, bail, error};

use crate::Shape;

/// The sizes along the height or the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub input: usize,
    pub window: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Axis {
    /// How many windows there are.
    pub(super) fn output(self) -> usize {
        (self.input + 2 * self.padding - self.window) / self.stride + 1
    }

    /// The input positions under one window, without the padding.
    #[inline(always)]
    pub(super) fn covered(self, window: usize) -> Range<usize> {
        let clip = |padded: usize| padded.saturating_sub(self.padding).min(self.input);
        clip(window * self.stride)..clip(window * self.stride + self.window)
    }

    /// The windows whose cell number `offset` is not padding.
    pub(super) fn inside(self, offset: usize) -> Range<usize> {
        let first_from = |padded: usize| padded.saturating_sub(offset).div_ceil(self.stride).min(self.output());
        first_from(self.padding)..first_from(self.padding + self.input)
    }

    /// The input position of cell number `offset` of a window that has it [`Self::inside`].
    #[inline(always)]
    pub(super) fn position(self, window: usize, offset: usize) -> usize {
        window * self.stride + offset - self.padding
    }

    /// Each window that covers an input position, with the number of its cell that does.
    pub(super) fn covering(self, position: usize) -> impl Iterator<Item = (usize, usize)> {
        let padded = position + self.padding;
        let first = (padded + 1).saturating_sub(self.window).div_ceil(self.stride);
        (first..self.output().min(padded / self.stride + 1)).map(move |window| (window, padded - window * self.stride))
    }

    fn check(self, side: &str) -> Result<()> {
        let Self { input, window, stride, padding } = self;
        if input == 0 || window == 0 || stride == 0 {
            bail!(
                Value,
                "the {side}s of the image, window and stride must be at least 1, not {input}, {window} and {stride}"
            );
        }
        if window > input + 2 * padding {
            bail!(Shape, "a window of {side} {window} does not fit an image of {side} {input} with padding {padding}");
        }
        Ok(())
    }
}

/// A batch of images and the windows that slide over them.
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub images: usize,
    pub channels: usize,
    pub height: Axis,
    pub width: Axis,
}

impl Geometry {
    /// No size may be above [`crate::MAX_EXTENT`].
    pub fn new(images: usize, channels: usize, height: Axis, width: Axis) -> Result<Self> {
        height.check("height")?;
        width.check("width")?;
        if channels == 0 {
            bail!(Value, "an image must have at least one channel");
        }
        let geometry = Self { images, channels, height, width };
        geometry.input_shape().checked()?;
        Ok(geometry)
    }

    /// The cells in one channel of an input image.
    pub(super) fn input_plane(&self) -> usize {
        self.height.input * self.width.input
    }

    /// The cells in one channel of an output image.
    pub fn output_plane(&self) -> usize {
        self.height.output().saturating_mul(self.width.output())
    }

    /// The cells of a window in one channel.
    pub fn window_plane(&self) -> usize {
        self.height.window * self.width.window
    }

    /// The cells of a window in all channels.
    pub fn patch(&self) -> usize {
        self.channels.saturating_mul(self.window_plane())
    }

    pub fn input_shape(&self) -> Shape {
        Shape::new(self.images, self.channels.saturating_mul(self.input_plane()))
    }

    pub fn output_shape(&self, channels: usize) -> Shape {
        Shape::new(self.images, channels.saturating_mul(self.output_plane()))
    }

    pub fn check_input(&self, found: Shape) -> Result<()> {
        self.check_batch("the images", found, [self.channels, self.height.input, self.width.input])
    }

    pub(super) fn check_output_gradient(&self, found: Shape, channels: usize) -> Result<()> {
        self.check_batch("the gradients of the output", found, [channels, self.height.output(), self.width.output()])
    }

    fn check_batch(&self, what: &str, found: Shape, [channels, height, width]: [usize; 3]) -> Result<()> {
        let (images, cells) = (self.images, channels.saturating_mul(height).saturating_mul(width));
        if found == Shape::new(images, cells) {
            return Ok(());
        }
        let error = error!(
            Shape,
            "{what} are a {found} matrix, but {images} images of {channels} x {height} x {width} need {images} x {cells}"
        );
        let help = advice::SIZE_THE_BATCH;
        Err(if found.cols == cells { error.with_help(help) } else { error })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_views_of_an_axis_agree() {
        for case in 0..4 * 5 * 3 * 4 {
            let axis =
                Axis { input: 1 + case % 4, window: 1 + case / 4 % 5, stride: 1 + case / 20 % 3, padding: case / 60 };
            if axis.check("width").is_err() {
                continue;
            }
            let mut by_offset: Vec<_> = (0..axis.window)
                .flat_map(|offset| {
                    axis.inside(offset).map(move |window| (window, axis.position(window, offset), offset))
                })
                .collect();
            let mut by_position: Vec<_> = (0..axis.input)
                .flat_map(|position| axis.covering(position).map(move |(window, offset)| (window, position, offset)))
                .collect();
            by_offset.sort_unstable();
            by_position.sort_unstable();
            assert_eq!(by_offset, by_position, "{axis:?}");
            let by_window = (0..axis.output()).flat_map(|window| axis.covered(window).map(move |cell| (window, cell)));
            assert!(by_window.eq(by_offset.iter().map(|&(window, position, _)| (window, position))), "{axis:?}");
        }
    }
}
