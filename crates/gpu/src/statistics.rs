//! What `--stats` says of the device.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ferrodml_kernels::Bytes;

#[derive(Debug, Default)]
pub struct Counter(AtomicUsize);

impl Counter {
    /// Gives the count before.
    pub fn add(&self, amount: usize) -> usize {
        self.0.fetch_add(amount, Relaxed)
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct Transfers {
    count: Counter,
    bytes: Counter,
}

impl Transfers {
    pub fn add(&self, bytes: usize) {
        self.count.add(1);
        self.bytes.add(bytes);
    }

    fn describe(&self) -> String {
        format!("{} of {}", self.count.get(), Bytes(self.bytes.get()))
    }
}

#[derive(Debug, Default)]
pub struct Counters {
    pub placed: Counter,
    pub cheaper_on_cpu: Counter,
    /// Operators that were tried on the device, and ran on the CPU for lack of memory or for another reason.
    pub out_of_memory: Counter,
    pub handed_back: Counter,
    pub uploads: Transfers,
    pub downloads: Transfers,
    pub evictions: Transfers,
    pub launches: Counter,
    pub library_calls: Counter,
    pub compiled: Counter,
    pub compiling_milliseconds: Counter,
    pub loaded: Counter,
}

impl Counters {
    pub fn lines(&self) -> [(&'static str, String); 5] {
        let operators = format!(
            "{} placed, {} cheaper on the CPU, {} out of memory, {} handed back",
            self.placed.get(),
            self.cheaper_on_cpu.get(),
            self.out_of_memory.get(),
            self.handed_back.get()
        );
        let kernels = format!(
            "{} launches, {} library calls, {} compiled in {} ms, {} from the cache",
            self.launches.get(),
            self.library_calls.get(),
            self.compiled.get(),
            self.compiling_milliseconds.get(),
            self.loaded.get()
        );
        [
            ("GPU operators", operators),
            ("GPU kernels", kernels),
            ("GPU uploads", self.uploads.describe()),
            ("GPU downloads", self.downloads.describe()),
            ("GPU evictions", self.evictions.describe()),
        ]
    }
}
