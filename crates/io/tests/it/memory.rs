//! What a read counts against the pool stays within twice its result, and a few chunks of text.

use fastrand::Rng;
use ferrodml_io::Data;
use ferrodml_kernels::Shape;

use crate::support::*;

#[test]
fn reading_takes_at_most_twice_the_result() {
    // With one thread, three rounds of four chunks are in memory at once.
    const TEXT_IN_FLIGHT: usize = 3_300_000;
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for (shape, density) in [(Shape::new(10_000, 30), 1.0), (Shape::new(1000, 1100), 0.1)] {
        let matrix = Data::Matrix(random_matrix(&mut Rng::with_seed(8), shape, density));
        for format in MATRIX_FORMATS {
            let (writer, reader) = (Scratch::new(), Scratch::new());
            writer.write(&matrix, "x", &in_format(format)).unwrap();
            let _result = one_thread.install(|| reader.matrix(writer.path("x"), "dataset: D"));
            let (result, peak) = (reader.pool.used(), reader.pool.peak());
            assert!(peak <= 2 * result + TEXT_IN_FLIGHT, "{format} took {peak} bytes for {result}");
        }
    }
}

#[test]
fn a_short_text_cannot_make_a_frame_that_passes_the_budget() {
    let scratch = Scratch::with_budget(20_000_000);
    scratch.put("x.csv", format!("{}\n{}", ",".repeat(10_000), "a\n".repeat(100_000)));
    assert_holds(&scratch.refusal("x.csv", "data_type: frame"), &["not enough memory"]);
    assert_holds(&scratch.refusal("x.csv", "data_type: frame, format: text, rows: 1, cols: 2000000000"), &["memory"]);
}
