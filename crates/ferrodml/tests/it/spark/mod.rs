//! The Spark back end. `checks` run in full on a simulated cluster, and in part on a real one with `--ignored`.

mod checks;
mod cluster;
mod object_store;
mod planning;
mod s3;
pub mod scripts;
mod simulated;

pub use checks::check_matrix_cases;
use ferrodml_compiler::Options;
use ferrodml_ops::Store;
use ferrodml_runtime::{Place, Resources};
use ferrodml_spark::Settings;

use crate::engine::{Record, run_on};

/// Blocks of three rows, and side inputs of up to 250 cells.
const TINY: &[(&str, &str)] = &[("spark.ferrodml.blockRows", "3"), ("spark.ferrodml.maxBroadcastBytes", "2000")];

fn settings(master: &str, is_forced: bool, properties: &[(&str, &str)]) -> Settings {
    let properties: Vec<_> = properties.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Settings::new(Some(master.into()), is_forced, &properties).unwrap()
}

/// An engine with a back end.
struct Cluster(Resources);

impl Cluster {
    fn new(backend: impl Place + 'static, memory: usize) -> Self {
        Self(Resources {
            backends: vec![Box::new(backend)],
            ..Resources::new(Store::new(memory, std::env::temp_dir()))
        })
    }

    fn run(&self, script: &str) -> Record {
        run_on(&self.0, script, Options::default())
    }

    #[track_caller]
    fn printed(&self, script: &str) -> String {
        let record = self.run(script);
        assert!(record.failure.is_none(), "{:?} in\n{script}", record.failure);
        record.printed
    }

    fn statistic(&self, label: &str) -> String {
        self.0.backends[0].statistics().into_iter().find(|(own, _)| *own == label).unwrap_or_default().1
    }

    fn jobs(&self) -> usize {
        self.statistic("Spark jobs").split(',').next().unwrap().parse().unwrap()
    }
}
