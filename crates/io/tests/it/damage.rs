//! No content of a file makes a reader panic, hang or pass its memory budget.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use ferrodml_io::{Data, WriteOptions};
use ferrodml_kernels::Shape;

use crate::support::*;

/// A longer search sets `FERRODML_MUTATIONS`.
pub fn rounds() -> usize {
    std::env::var("FERRODML_MUTATIONS").map_or(150, |rounds| rounds.parse().unwrap())
}

pub fn mutated(original: &[u8], random: &mut Rng) -> Vec<u8> {
    const SUSPECTS: [&[u8]; 9] = [
        b"\xff\xff\xff\xff",
        b"\x7f\xff\xff\xff",
        b"\xfe\xff\xff\xff\x07",
        b"\0\0\0\0",
        b"\"",
        b"\r",
        b",",
        b"-",
        b"2147483647",
    ];
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, suspect) = (random.usize(..=bytes.len()), SUSPECTS[random.usize(..SUSPECTS.len())]);
        let until = |len: usize| bytes.len().min(at + len);
        match random.u8(..12) {
            0 => bytes.truncate(at),
            1 => _ = bytes.drain(at..until(random.usize(..9))),
            2 => _ = bytes.splice(at..at, suspect.iter().copied()),
            3..6 => _ = bytes.splice(at..until(suspect.len()), suspect.iter().copied()),
            6..9 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
            _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = random.u8(..)),
        }
    }
    bytes
}

/// Damages the file, or now and then its `.mtd` file, and reads it.
fn damage(scratch: &Scratch, name: &str, arguments: &str, random: &mut Rng) {
    let mtd = format!("{name}.mtd");
    for round in 0..rounds() {
        let victim = if round % 8 == 0 && scratch.path(&mtd).exists() { &mtd } else { name };
        let original = fs::read(scratch.path(victim)).unwrap();
        scratch.put(victim, mutated(&original, random));
        if let Err(error) = scratch.read(name, arguments) {
            assert_holds(error.message(), &[name]);
        }
        assert_eq!(scratch.pool.used(), 0);
        scratch.put(victim, original);
    }
}

#[test]
fn damaged_matrices_give_errors() {
    let (scratch, mut random) = (Scratch::with_budget(20_000_000), Rng::with_seed(4));
    for format in MATRIX_FORMATS {
        for (name, density, compress) in [("dense", 0.9, false), ("sparse", 0.15, false), ("zipped.gz", 0.3, true)] {
            let matrix = Data::Matrix(random_matrix(&mut random, Shape::new(9, 7), density));
            scratch.write(&matrix, name, &WriteOptions { block_size: 6, compress, ..in_format(format) }).unwrap();
            if compress {
                _ = fs::remove_file(scratch.path(format!("{name}.mtd")));
            }
            let shape =
                if compress && ["text", "binary", "libsvm"].contains(&format) { "rows: 9, cols: 7," } else { "" };
            damage(&scratch, name, &format!("{shape} format: {format}, rows_in_block: 6, dataset: D"), &mut random);
        }
    }
}

#[test]
fn damaged_frames_give_errors() {
    let (scratch, mut random) = (Scratch::with_budget(20_000_000), Rng::with_seed(5));
    for format in FRAME_FORMATS {
        for sep in [",", "\t", "||"] {
            let frame =
                Data::Frame(Arc::new(random_frame(&mut random, Shape::new(5, 6), &["a", "ë😀", "\",", "1"], true)));
            scratch
                .write(&frame, "frame", &WriteOptions { header: true, sep: sep.into(), ..in_format(format) })
                .unwrap();
            damage(&scratch, "frame", "", &mut random);
        }
    }
}

#[test]
fn damaged_files_of_other_programs_give_errors() {
    let (scratch, mut random) = (Scratch::with_budget(20_000_000), Rng::with_seed(6));
    for entry in fs::read_dir(PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/python")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        scratch.put(name, fs::read(&path).unwrap());
        match path.extension().unwrap().to_str().unwrap() {
            "py" => {}
            "parquet" => damage(&scratch, name, "data_type: frame", &mut random),
            _ => damage(&scratch, name, "dataset: 'group/D'", &mut random),
        }
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_never_taken_for_whole() {
    let (scratch, mut random) = (Scratch::new(), Rng::with_seed(7));
    let matrix = Data::Matrix(random_matrix(&mut random, Shape::new(4, 3), 1.0));
    for (name, format) in [("x", "binary"), ("x", "hdf5"), ("x", "parquet"), ("x", "npy"), ("x.gz", "csv")] {
        scratch.write(&matrix, name, &WriteOptions { block_size: 2, ..in_format(format) }).unwrap();
        let whole = fs::read(scratch.path(name)).unwrap();
        for len in 0..whole.len() {
            scratch.put(name, &whole[..len]);
            assert!(scratch.read(name, "dataset: D").is_err(), "{format} cut at {len}");
        }
    }
}

#[test]
fn a_false_size_is_found_before_memory_is_taken() {
    let scratch = Scratch::new();
    let header = "{'descr': '<f8', 'fortran_order': False, 'shape': (10000, 10000), }\n";
    scratch.put("x.npy", [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat());
    assert_holds(&scratch.refusal("x.npy", ""), &["announces 10000 x 10000"]);
    scratch.put("x.bin", fs::read(sample("formats/dense.bin")).unwrap());
    assert_holds(&scratch.refusal("x.bin", "rows: 100000000, cols: 1, nnz: 100000000"), &["it is 4 x 3"]);
    assert!(scratch.pool.peak() < 1_000_000);
}
