//! What a caller can ask of one run: a seed, its words, its end, and reports on it.

mod statistics;

use std::fmt;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub use statistics::Statistics;

use crate::engine::contained;
use crate::{Engine, Result, Style, Warning, lock};

/// The settings of one run. By default it prints to standard output and warns on standard error.
///
/// The callbacks for text are called one at a time, from any thread.
#[derive(Default)]
#[must_use]
pub struct RunOptions<'a> {
    request: Request<'a>,
    token: Option<&'a CancelToken>,
    should_cancel: Option<Box<dyn FnMut() -> bool + 'a>>,
}

type Callback<'a, T> = Mutex<Box<dyn FnMut(&T) + Send + 'a>>;

/// The options that go with the run to its threads.
#[derive(Default)]
pub(crate) struct Request<'a> {
    pub seed: Option<i64>,
    pub statistics: Option<Mutex<&'a mut Statistics>>,
    print: Option<Callback<'a, str>>,
    warn: Option<Callback<'a, Warning>>,
    explain: Option<(Explain, Callback<'a, str>)>,
}

/// A form of the plan of a script. Each is for people to read, and its wording may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Explain {
    /// The operators by line, with their shapes and the rewrites.
    Text,
    /// A Graphviz graph.
    Dot,
    /// The compiler's intermediate form.
    Ir,
}

/// Cancels runs from another thread. A clone is the same token, and once cancelled it stays so.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends every run that has this token with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), before its next
    /// operator or the next round of a loop.
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl<'a> RunOptions<'a> {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes every draw that the script leaves unseeded repeatable.
    pub fn seed(mut self, seed: i64) -> Self {
        self.request.seed = Some(seed);
        self
    }

    /// Receives the text of each `print`, without the line end.
    pub fn on_print(mut self, receive: impl FnMut(&str) + Send + 'a) -> Self {
        self.request.print = Some(Mutex::new(Box::new(receive)));
        self
    }

    /// Receives each warning.
    pub fn on_warning(mut self, receive: impl FnMut(&Warning) + Send + 'a) -> Self {
        self.request.warn = Some(Mutex::new(Box::new(receive)));
        self
    }

    /// Receives the plan for the types of these inputs before the run starts. As [`Explain::Text`], it also receives
    /// what is planned later, from the real shapes.
    pub fn explain(mut self, form: Explain, receive: impl FnMut(&str) + Send + 'a) -> Self {
        self.request.explain = Some((form, Mutex::new(Box::new(receive))));
        self
    }

    /// Times every operator, and adds the figures to `statistics`, also if the run fails.
    pub fn record(mut self, statistics: &'a mut Statistics) -> Self {
        self.request.statistics = Some(Mutex::new(statistics));
        self
    }

    /// Lets `token` cancel the run.
    pub fn cancel_with(self, token: &'a CancelToken) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Asks `should_cancel` some fifty times a second, on the calling thread, while that waits for the run. This is
    /// for deadlines, and for signals that only one thread can see.
    pub fn cancel_if(self, should_cancel: impl FnMut() -> bool + 'a) -> Self {
        Self { should_cancel: Some(Box::new(should_cancel)), ..self }
    }

    /// Tries `work` on this thread, since brief work is not worth waking the engine's. Nothing if it is not brief.
    pub(crate) fn perform_briefly<T>(
        &self,
        work: impl FnOnce(&Request, &AtomicBool) -> Result<T>,
    ) -> Result<Option<T>> {
        let never = AtomicBool::new(false);
        let flag = self.token.map_or(&never, |token| &token.0);
        contained(|| ferrodml_kernels::interrupt::briefly(|| work(&self.request, flag)).transpose())
    }

    /// Does `work`, which is given the flag that cancels it.
    pub(crate) fn perform<T: Send>(
        self,
        engine: &Engine,
        work: impl FnOnce(&Request, &AtomicBool) -> Result<T> + Send,
    ) -> Result<T> {
        let Self { request, token, should_cancel } = self;
        let mut is_cancelled = || token.is_some_and(CancelToken::is_cancelled);
        let own = AtomicBool::new(is_cancelled());
        match (should_cancel, token) {
            (None, None) => engine.0.run(|| work(&request, &own), None),
            (None, Some(token)) => engine.0.run(|| work(&request, &token.0), Some(&mut is_cancelled)),
            // Other runs may share the token, so this one has a flag of its own.
            (Some(mut should_cancel), _) => {
                let mut ask = || {
                    if !own.load(Relaxed) && (is_cancelled() || contained(|| Ok(should_cancel())).unwrap_or(true)) {
                        own.store(true, Relaxed);
                    }
                    own.load(Relaxed)
                };
                engine.0.run(|| work(&request, &own), Some(&mut ask))
            }
        }
    }

    /// Explaining walks the nested regions of a script, so it needs the engine's threads.
    pub(crate) fn explains(&self) -> bool {
        self.request.explain.is_some()
    }
}

impl Request<'_> {
    pub fn print(&self, text: &str) -> io::Result<()> {
        match &self.print {
            Some(receive) => lock(receive)(text),
            None => writeln!(io::stdout().lock(), "{text}")?,
        }
        Ok(())
    }

    pub fn warn(&self, warning: &Warning) {
        match &self.warn {
            Some(receive) => lock(receive)(warning),
            None => drop(writeln!(io::stderr(), "{}", warning.render(Style::for_stderr()))),
        }
    }

    /// Passes on the text that `describe` makes for the form of plan that is asked for.
    pub fn explain(&self, describe: impl FnOnce(Explain) -> Option<String>) {
        if let Some((form, receive)) = &self.explain
            && let Some(text) = describe(*form)
        {
            lock(receive)(&text);
        }
    }
}

impl fmt::Debug for RunOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunOptions").field("seed", &self.request.seed).finish_non_exhaustive()
    }
}
