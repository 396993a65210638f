//! The full tile of a product on AVX2: four rows of three vectors.
//!
//! It needs all 16 registers. Left to itself the compiler spills one sum, which halves the speed.
#![allow(unsafe_code)]

use std::arch::asm;
use std::arch::x86_64::__m256d;

/// The steps in one of the [`rounds`].
pub(super) const STEPS: usize = 8;

/// Adds one cell of a row on the left, times the right operand's vectors, to that row's sums.
#[rustfmt::skip]
macro_rules! row {
    ($left:literal, $displacement:expr, $first:literal, $second:literal, $third:literal) => {
        concat!(
            "vbroadcastsd ymm15, qword ptr [{", $left, "} + 8 * {offset} + ", $displacement, "]\n",
            "vfmadd231pd ymm", $first, ", ymm15, ymm12\n",
            "vfmadd231pd ymm", $second, ", ymm15, ymm13\n",
            "vfmadd231pd ymm", $third, ", ymm15, ymm14\n",
        )
    };
}

/// One step, with the operands so many bytes after their pointers.
#[rustfmt::skip]
macro_rules! step {
    ($left:expr, $right:expr) => {
        concat!(
            "vmovupd ymm12, [{right} + ", $right, "]\n",
            "vmovupd ymm13, [{right} + 32 + ", $right, "]\n",
            "vmovupd ymm14, [{right} + 64 + ", $right, "]\n",
            row!(0, $left, 0, 1, 2), row!(1, $left, 3, 4, 5), row!(2, $left, 6, 7, 8), row!(3, $left, 9, 10, 11),
        )
    };
}

/// Runs code with the sums in `ymm0` to `ymm11`, and the rows on the left as its first four operands.
macro_rules! with_sums {
    ($sums:ident, $left:ident, [$($code:expr),* $(,)?], $($operands:tt)*) => {{
        let mut held: [__m256d; 12] = bytemuck::cast(*$sums);
        asm!(
            $($code,)*
            in(reg) $left[0], in(reg) $left[1], in(reg) $left[2], in(reg) $left[3],
            $($operands)*
            inout("ymm0") held[0], inout("ymm1") held[1], inout("ymm2") held[2], inout("ymm3") held[3],
            inout("ymm4") held[4], inout("ymm5") held[5], inout("ymm6") held[6], inout("ymm7") held[7],
            inout("ymm8") held[8], inout("ymm9") held[9], inout("ymm10") held[10], inout("ymm11") held[11],
            out("ymm12") _, out("ymm13") _, out("ymm14") _, out("ymm15") _,
            options(nostack, readonly),
        );
        *$sums = bytemuck::cast(held);
    }};
}

/// # Safety
/// The processor must have AVX2 and FMA. The cell at `offset` of each row, and 12 cells at `right`, must be readable.
#[target_feature(enable = "avx2,fma")]
#[inline]
pub(super) unsafe fn step(sums: &mut [pulp::f64x4; 12], left: [*const f64; 4], offset: usize, right: *const f64) {
    // SAFETY: this reads the promised cells alone, and names every register that it changes.
    unsafe { with_sums!(sums, left, [step!("0", "0")], offset = in(reg) offset, right = in(reg) right,) }
}

/// Takes [`STEPS`] steps at a time through a packed right operand, and asks for the left cells `lead` further on.
///
/// # Safety
/// The processor must have AVX2 and FMA, `rounds` must not be 0, and the cells of that many rounds must be readable.
#[target_feature(enable = "avx2,fma")]
#[inline]
pub(super) unsafe fn rounds<const LEFT_STEP: usize>(
    sums: &mut [pulp::f64x4; 12],
    left: [*const f64; 4],
    right: *const f64,
    rounds: usize,
    lead: usize,
) {
    // SAFETY: this reads the promised cells alone, a prefetch never faults, and it names every register that it changes.
    unsafe {
        with_sums!(
            sums,
            left,
            [
                "2:",
                "prefetcht0 [{0} + 8 * {far}]",
                step!("0", "0"),
                step!("{bytes}", "96"),
                "prefetcht0 [{1} + 8 * {far} + {spread}]",
                step!("2 * {bytes}", "192"),
                step!("3 * {bytes}", "288"),
                "prefetcht0 [{2} + 8 * {far} + 2 * {spread}]",
                step!("4 * {bytes}", "384"),
                step!("5 * {bytes}", "480"),
                "prefetcht0 [{3} + 8 * {far} + 3 * {spread}]",
                step!("6 * {bytes}", "576"),
                step!("7 * {bytes}", "672"),
                "add {offset}, {bytes}",
                "add {far}, {bytes}",
                "add {right}, 768",
                "dec {rounds}",
                "jnz 2b",
            ],
            offset = inout(reg) 0usize => _,
            far = inout(reg) lead => _,
            right = inout(reg) right => _,
            rounds = inout(reg) rounds => _,
            // The bytes of one step, and so the cells of eight.
            bytes = const 8 * LEFT_STEP,
            // The rows of a packed strip are neighbours, and a round covers four of its cache lines.
            spread = const if LEFT_STEP == 1 { 0 } else { 56 },
        )
    }
}
