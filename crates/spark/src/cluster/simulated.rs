//! A cluster inside this process, so that tests reach all but the Java code without a JVM.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ferrodml_error::{Result, bail};
use ferrodml_kernels::Pool;

use super::{Capacity, Cluster, Definition, Id, Input, Keeping, Outcome, Watch};
use crate::executor::{self, Task};
use crate::files::Hadoop;
use crate::lock;
use crate::parcel::Parcel;

const EXECUTOR_BYTES: usize = 2 << 30;

pub struct Simulated {
    pool: Pool,
    stages: Mutex<HashMap<Id, Arc<Stage>>>,
    broadcasts: Mutex<HashMap<Id, Parcel>>,
    files: Option<Arc<dyn Hadoop + Send>>,
}

struct Stage {
    partitions: usize,
    is_cached: bool,
    program: Vec<u8>,
    sources: Vec<Source>,
    outputs: Mutex<HashMap<usize, Arc<Output>>>,
}

enum Source {
    Blocks(Arc<Stage>, Vec<Range<usize>>),
    Shuffled(Arc<Stage>),
    Sent(Vec<Parcel>),
}

struct Output {
    kept: Option<Parcel>,
    emitted: Vec<(usize, Vec<u8>)>,
}

impl Simulated {
    /// `files` stands in for Hadoop's file systems.
    pub fn new(files: Option<Arc<dyn Hadoop + Send>>) -> Self {
        Self { pool: Pool::new(EXECUTOR_BYTES), stages: Mutex::default(), broadcasts: Mutex::default(), files }
    }
}

impl Stage {
    fn compute(&self, cluster: &Simulated, partition: usize) -> Result<Arc<Output>> {
        if let Some(known) = lock(&self.outputs).get(&partition) {
            return Ok(known.clone());
        }
        let inputs =
            self.sources.iter().map(|source| source.parcels(cluster, partition)).collect::<Result<Vec<_>>>()?;
        let task = Running { cluster, partition, inputs: inputs.into(), emitted: Mutex::default() };
        let kept = executor::run(&cluster.pool, &self.program, &task)?;
        let output = Arc::new(Output { kept, emitted: std::mem::take(&mut lock(&task.emitted)) });
        if self.is_cached || output.kept.is_none() {
            lock(&self.outputs).insert(partition, output.clone());
        }
        Ok(output)
    }
}

impl Source {
    /// The next one is last. Those of a shuffle come in an order that no program may count on.
    fn parcels(&self, cluster: &Simulated, partition: usize) -> Result<Vec<Parcel>> {
        let mut parcels = Vec::new();
        match self {
            Self::Sent(sent) => parcels.push(sent[partition % sent.len()].clone()),
            Self::Blocks(parent, ranges) => {
                for block in ranges.get(partition).cloned().unwrap_or(partition..partition + 1).rev() {
                    parcels.extend(parent.compute(cluster, block)?.kept.clone());
                }
            }
            Self::Shuffled(parent) => {
                for block in 0..parent.partitions {
                    for (_, bytes) in
                        parent.compute(cluster, block)?.emitted.iter().filter(|(key, _)| *key == partition)
                    {
                        parcels.push(Parcel::decode(&cluster.pool, bytes)?);
                    }
                }
            }
        }
        Ok(parcels)
    }
}

impl Cluster for Simulated {
    fn capacity(&self) -> Capacity {
        Capacity { cores: 2, executor_cores: 1, executor_bytes: EXECUTOR_BYTES, driver_bytes: EXECUTOR_BYTES }
    }

    fn send(&self, id: Id, parcel: Vec<u8>) -> Result<()> {
        let parcel = Parcel::decode(&self.pool, &parcel)?;
        lock(&self.broadcasts).insert(id, parcel);
        Ok(())
    }

    fn define(&self, id: Id, Definition { partitions, keeping, program, inputs }: Definition) -> Result<()> {
        let mut stages = lock(&self.stages);
        let source = |input| match input {
            Input::Blocks(id, ranges) => Source::Blocks(stages[&id].clone(), ranges),
            Input::Shuffled(id) => Source::Shuffled(stages[&id].clone()),
            Input::Sent(ids) => Source::Sent(ids.iter().map(|id| lock(&self.broadcasts)[id].clone()).collect()),
        };
        let (sources, is_cached) = (inputs.into_iter().map(source).collect(), keeping != Keeping::Nothing);
        stages.insert(id, Arc::new(Stage { partitions, is_cached, program, sources, outputs: Mutex::default() }));
        Ok(())
    }

    fn forget(&self, id: Id) -> Result<()> {
        lock(&self.broadcasts).remove(&id);
        lock(&self.stages).remove(&id).inspect(|stage| lock(&stage.outputs).clear());
        Ok(())
    }

    fn run(&self, id: Id, partitions: Range<usize>, _: Watch) -> Result<Outcome> {
        let stage = lock(&self.stages)[&id].clone();
        let results = partitions.map(|partition| Ok(stage.compute(self, partition)?.emitted[0].1.clone()));
        Ok(Outcome { results: results.collect::<Result<_>>()?, moved: 0 })
    }

    fn is_alive(&self) -> bool {
        true
    }
}

struct Running<'a> {
    cluster: &'a Simulated,
    partition: usize,
    inputs: Mutex<Vec<Vec<Parcel>>>,
    emitted: Mutex<Vec<(usize, Vec<u8>)>>,
}

impl Task for Running<'_> {
    fn partition(&self) -> usize {
        self.partition
    }

    fn next(&self, input: usize) -> Result<Option<Parcel>> {
        Ok(lock(&self.inputs)[input].pop())
    }

    fn emit(&self, key: usize, bytes: Vec<u8>) -> Result<()> {
        lock(&self.emitted).push((key, bytes));
        Ok(())
    }
}

impl Hadoop for Running<'_> {
    fn serve(&self, request: Vec<u8>) -> Result<Vec<u8>> {
        self.cluster.serve(request)
    }
}

impl Hadoop for Simulated {
    fn serve(&self, request: Vec<u8>) -> Result<Vec<u8>> {
        let Some(files) = &self.files else {
            bail!(Unsupported, "this simulated cluster has none of Hadoop's file systems")
        };
        files.serve(request)
    }
}
