//! A frame as `toString` shows it.

use ferrodml_error::Result;
use ferrodml_kernels::{Shape, number_text};

use crate::{Cell, Frame};

/// How the cells of a matrix, frame or tensor are shown.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// Rows and columns beyond these are left out.
    pub rows: usize,
    pub cols: usize,
    pub decimals: usize,
    pub separator: &'a str,
    pub line_end: &'a str,
    /// Lists the row, column and value of each non-zero of a matrix.
    pub sparse: bool,
}

impl Layout<'_> {
    pub const DEFAULT: Layout<'static> =
        Layout { rows: 100, cols: 100, decimals: 3, separator: " ", line_end: "\n", sparse: false };
}

/// Three comment lines with the shape, the names and the types, and then the rows.
pub fn to_text(frame: &Frame, layout: &Layout) -> Result<String> {
    corner_to_text(frame, frame.shape(), layout)
}

/// As [`to_text`] of a frame of the shape `whole`, from its first rows and columns.
pub fn corner_to_text(frame: &Frame, whole: Shape, layout: &Layout) -> Result<String> {
    let &Layout { decimals, separator, line_end, .. } = layout;
    let rows = frame.rows().min(layout.rows);
    let columns = &frame.columns()[..frame.cols().min(layout.cols)];
    let cell_bytes = decimals.saturating_add(separator.len() + line_end.len() + 8);
    let bytes = (rows * columns.len()).saturating_mul(cell_bytes);
    let _room = frame.columns().first().map(|column| column.pool().reserve::<u8>(bytes)).transpose()?;

    let mut out = format!("# FRAME: nrow = {}, ncol = {}{line_end}#", whole.rows, whole.cols);
    out.extend(frame.names()[..columns.len()].iter().flat_map(|name| [separator, name]));
    out.extend([line_end, "#"]);
    out.extend(columns.iter().flat_map(|column| [separator, column.kind().name()]));
    out.push_str(line_end);
    for row in 0..rows {
        for (col, column) in columns.iter().enumerate() {
            out.push_str(if col == 0 { "" } else { separator });
            match column.get(row) {
                Cell::Null => out.push_str("null"),
                Cell::Bool(truth) => out.push_str(if truth { "TRUE" } else { "FALSE" }),
                Cell::Double(number) => number_text::write_fixed(&mut out, number, decimals),
                cell => cell.write(&mut out),
            }
        }
        out.push_str(line_end);
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ColumnType::*;
    use crate::testing::typed;

    #[test]
    fn limits_cut_the_cells_and_not_the_counts() {
        let table = typed([String, Fp64, Fp32, Boolean, Int32], &[["null", "1.25", "4", "t", "1"]; 2]);
        let layout = Layout { rows: 1, cols: 4, decimals: 1, separator: "|", line_end: ";", sparse: false };
        let expected = "# FRAME: nrow = 2, ncol = 5;#|C1|C2|C3|C4;#|STRING|FP64|FP32|BOOLEAN;null|1.2|4.0|TRUE;";
        assert_eq!(to_text(&table, &layout).unwrap(), expected);
        assert!(to_text(&table, &Layout { decimals: usize::MAX, ..layout }).is_err());
    }
}
