use std::sync::{Arc, Mutex};

use ferrodml_error::{Result, bail};
use ferrodml_kernels::Pool;
use ferrodml_kernels::parallel::lock;

use crate::{Host, List, Settings, Value};

/// The host of a builtin without effects, which asks for nothing but memory.
pub struct Sandbox {
    pool: Pool,
    settings: Settings,
    warnings: Mutex<Vec<String>>,
}

impl Sandbox {
    pub fn new(pool: Pool) -> Self {
        Self { pool, settings: Settings::default(), warnings: Mutex::default() }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.warnings))
    }
}

impl Host for Sandbox {
    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn settings(&self) -> &Settings {
        &self.settings
    }

    fn print(&self, _: &str) -> Result<()> {
        bail!(Unsupported, "nothing can be printed here")
    }

    fn warn(&self, message: &str) {
        lock(&self.warnings).push(message.into());
    }

    fn fresh_seed(&self) -> i64 {
        0
    }

    fn clock(&self) -> i64 {
        0
    }

    fn call_function(&self, _: &str, _: Vec<(Option<Arc<str>>, Value)>, _: bool) -> Result<List> {
        bail!(Unsupported, "no function can be called here")
    }
}
