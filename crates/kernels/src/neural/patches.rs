//! Unrolling windows into the columns of a matrix, and folding them back.
//!
//! The matrix has a row for each cell of a filter. It is made a tile at a time, so that it stays in the cache.

use std::ops::Range;

use super::Geometry;
use super::batch::add_to;

/// With fewer columns, a product spends too long on reading the filters.
const LEAST_COLUMNS: usize = 128;
const TILE_CELLS: usize = 1 << 15;

/// Some output rows of some images. Its columns go image after image, each by rows.
#[derive(Clone, Debug)]
pub struct Tile {
    pub images: Range<usize>,
    rows: Range<usize>,
    /// The positions of `rows` in one channel of the output.
    pub span: Range<usize>,
}

impl Tile {
    pub fn columns(&self) -> usize {
        self.images.len() * self.span.len()
    }
}

/// A tile is a band of a large image, or several small images.
pub struct Patches<'a> {
    geometry: &'a Geometry,
    pub images_per_tile: usize,
    rows_per_tile: usize,
}

impl<'a> Patches<'a> {
    pub fn new(geometry: &'a Geometry) -> Self {
        let columns = (TILE_CELLS / geometry.patch()).max(2 * LEAST_COLUMNS);
        let bands = geometry.output_plane().div_ceil(columns);
        let images_per_tile = LEAST_COLUMNS.div_ceil(geometry.output_plane()).min(geometry.images.max(1));
        Self { geometry, images_per_tile, rows_per_tile: geometry.height.output().div_ceil(bands) }
    }

    pub fn most_columns(&self) -> usize {
        self.images_per_tile * self.rows_per_tile * self.geometry.width.output()
    }

    /// The tiles that cover a run of `images`, which they number from 0.
    pub fn tiles(&self, images: usize) -> impl Iterator<Item = Tile> {
        let (height, width) = (self.geometry.height.output(), self.geometry.width.output());
        cut(images, self.images_per_tile).flat_map(move |images| {
            cut(height, self.rows_per_tile).map(move |rows| Tile {
                images: images.clone(),
                span: rows.start * width..rows.end * width,
                rows,
            })
        })
    }

    /// Writes every cell of the tile's matrix from a run of images.
    pub fn unroll(&self, tile: &Tile, images: &[f64], matrix: &mut [f64]) {
        let stride = self.geometry.width.stride;
        self.for_segments(tile, |tap, plane, segment| {
            let (plane, segment) = (&images[plane], &mut matrix[segment]);
            for (outputs, input) in tap.runs() {
                let outputs = &mut segment[outputs];
                if stride == 1 {
                    outputs.copy_from_slice(&plane[input..][..outputs.len()]);
                } else {
                    outputs.iter_mut().zip(plane[input..].chunks(stride)).for_each(|(out, cells)| *out = cells[0]);
                }
            }
            tap.clear_padding(segment);
        });
    }

    /// Adds each cell of the tile's matrix, which it spoils, to the cell of the images that it stands for.
    pub fn fold(&self, tile: &Tile, matrix: &mut [f64], images: &mut [f64]) {
        let stride = self.geometry.width.stride;
        self.for_segments(tile, |tap, plane, segment| {
            let (plane, segment) = (&mut images[plane], &mut matrix[segment]);
            tap.clear_padding(segment);
            for (outputs, input) in tap.runs() {
                if stride == 1 {
                    add_to(&mut plane[input..], &segment[outputs]);
                } else {
                    plane[input..].chunks_mut(stride).zip(&segment[outputs]).for_each(|(cells, term)| cells[0] += term);
                }
            }
        });
    }

    /// Calls `visit` for each cell of a filter and each image, with the positions of the channel in the images and of
    /// the segment of the matrix that comes from it.
    fn for_segments(&self, tile: &Tile, mut visit: impl FnMut(&Tap, Range<usize>, Range<usize>)) {
        let geometry = self.geometry;
        let (plane_len, segment_len) = (geometry.input_plane(), tile.span.len());
        for offset in 0..geometry.window_plane() {
            let tap = Tap::new(geometry, &tile.rows, offset / geometry.width.window, offset % geometry.width.window);
            for (place, image) in tile.images.clone().enumerate() {
                for channel in 0..geometry.channels {
                    let plane = (image * geometry.channels + channel) * plane_len;
                    let segment = (channel * geometry.window_plane() + offset) * tile.columns() + place * segment_len;
                    visit(&tap, plane..plane + plane_len, segment..segment + segment_len);
                }
            }
        }
    }
}

fn cut(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// What one cell of the window reads, for each output of a band.
struct Tap {
    /// The outputs for which it is not padding, counted from the top of the band.
    rows: Range<usize>,
    cols: Range<usize>,
    out_width: usize,
    /// The input of the first of those outputs, and how much further that of the next row is.
    input: usize,
    input_step: usize,
    /// Whether inputs and outputs advance alike from row to row, so that one long run covers all rows. It also
    /// crosses the padding between them, which is cleared separately.
    one_run: bool,
}

impl Tap {
    fn new(geometry: &Geometry, band: &Range<usize>, down: usize, across: usize) -> Self {
        let (height, width) = (geometry.height, geometry.width);
        let (inside, cols) = (height.inside(down), width.inside(across));
        let (top, bottom) = (inside.start.max(band.start), inside.end.min(band.end));
        let (rows, input) = if top < bottom && !cols.is_empty() {
            let input = height.position(top, down) * width.input + width.position(cols.start, across);
            (top - band.start..bottom - band.start, input)
        } else {
            (0..0, 0)
        };
        let (out_width, input_step) = (width.output(), height.stride * width.input);
        let one_run = width.stride == 1 && input_step == out_width && !rows.is_empty();
        Self { rows, cols, out_width, input, input_step, one_run }
    }

    /// Runs of outputs, each with the input of its first.
    fn runs(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (count, rows_more) = if self.one_run { (1, self.rows.len() - 1) } else { (self.rows.len(), 0) };
        (0..count).map(move |run| {
            let start = (self.rows.start + run) * self.out_width + self.cols.start;
            (start..start + rows_more * self.out_width + self.cols.len(), self.input + run * self.input_step)
        })
    }

    fn clear_padding(&self, segment: &mut [f64]) {
        let (top, bottom) = (self.rows.start * self.out_width, self.rows.end * self.out_width);
        segment[..top].fill(0.0);
        segment[bottom..].fill(0.0);
        if top < bottom {
            for col in (0..self.cols.start).chain(self.cols.end..self.out_width) {
                segment[top + col..bottom].iter_mut().step_by(self.out_width).for_each(|cell| *cell = 0.0);
            }
        }
    }
}
