//! Running without the GIL, while the calling thread passes on what the script says and watches for Ctrl-C.
//!
//! The engine's threads never touch Python. Only the caller's thread sees signals, and its context tells Jupyter which
//! cell is printing.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use ferrodml::{RunOptions, Statistics};
use pyo3::prelude::*;

use crate::error::{exception, warning_text};
use crate::listener;

/// A script that gets this many bytes ahead of its listeners waits for them.
const LONGEST_BACKLOG: usize = 1 << 20;

/// A seed, and the listeners for printed text, warnings and statistics.
#[derive(FromPyObject)]
pub struct Request(Option<i64>, Py<PyAny>, Py<PyAny>, Option<Py<PyAny>>);

struct Relay<'a> {
    backlog: Mutex<Backlog<'a>>,
    emptied: Condvar,
    caller: ThreadId,
}

#[derive(Default)]
struct Backlog<'a> {
    texts: Vec<(&'a Py<PyAny>, String)>,
    bytes: usize,
    /// Nobody will listen any more.
    is_closed: bool,
}

/// Does `work`. An exception from a listener or a signal handler cancels it, and is raised in place of its outcome.
pub fn run<T: Send>(
    py: Python<'_>,
    Request(seed, on_print, on_warning, on_statistics): &Request,
    work: impl FnOnce(RunOptions<'_>) -> ferrodml::Result<T> + Send,
) -> PyResult<T> {
    let relay = Relay { backlog: Mutex::default(), emptied: Condvar::new(), caller: thread::current().id() };
    let mut statistics = on_statistics.as_ref().map(|_| Statistics::new());
    let mut raised = None;
    let outcome = py.detach(|| {
        let mut options = RunOptions::new()
            .on_print(|text| relay.post(on_print, text.into()))
            .on_warning(|warning| relay.post(on_warning, warning_text(warning)))
            .cancel_if(|| relay.attend(&mut raised));
        if let Some(seed) = *seed {
            options = options.seed(seed);
        }
        if let Some(statistics) = &mut statistics {
            options = options.record(statistics);
        }
        work(options)
    });
    raised.map_or_else(|| relay.deliver(py), Err)?;
    if let Some((listener, statistics)) = on_statistics.as_ref().zip(statistics) {
        listener::call(py, listener, &statistics.to_string())?;
    }
    outcome.map_err(|error| exception(py, &error))
}

impl<'a> Relay<'a> {
    fn post(&self, listener: &'a Py<PyAny>, text: String) {
        // A brief run stays on the caller's thread, which cannot wait for itself.
        let must_wait = |backlog: &mut Backlog<'_>| {
            backlog.bytes > LONGEST_BACKLOG && !backlog.is_closed && thread::current().id() != self.caller
        };
        let mut backlog = self.emptied.wait_while(self.backlog(), must_wait).unwrap_or_else(PoisonError::into_inner);
        if !backlog.is_closed {
            backlog.bytes += text.len() + size_of::<(&Py<PyAny>, String)>();
            backlog.texts.push((listener, text));
        }
    }

    /// Takes the GIL to deliver the backlog and handle signals, and tells whether the run must end.
    fn attend(&self, raised: &mut Option<PyErr>) -> bool {
        match Python::try_attach(|py| self.deliver(py).and_then(|()| py.check_signals())) {
            Some(Ok(())) => return false,
            Some(Err(exception)) => *raised = Some(exception),
            // The interpreter is shutting down.
            None => {}
        }
        self.backlog().is_closed = true;
        self.emptied.notify_all();
        true
    }

    fn deliver(&self, py: Python<'_>) -> PyResult<()> {
        let Backlog { texts, bytes, .. } = std::mem::take(&mut *self.backlog());
        if bytes > LONGEST_BACKLOG {
            self.emptied.notify_all();
        }
        texts.into_iter().try_for_each(|(listener, text)| listener::call(py, listener, &text))
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog<'a>> {
        self.backlog.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
