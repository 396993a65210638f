//! The CUDA back end of ferrodml. It is experimental, and has not run on a GPU.
//!
//! [`operators`] recognizes the work that the device can do, [`placement`] decides whether it should, and a
//! [`session`] brings the operands there. Row-wise work becomes generated kernels in [`fusion`]. Only [`cuda`] calls
//! NVIDIA's libraries, which it loads at run time.

mod account;
mod cuda;
mod device;
mod fault;
mod fusion;
mod kernels;
mod memory;
mod operand;
mod operators;
mod placement;
mod refusals;
mod session;
mod statistics;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use device::Device;
use fault::{Fault, Outcome};
use ferrodml_error::Result;
use ferrodml_kernels::parallel::lock;
use ferrodml_kernels::{Bytes, Share};
use ferrodml_ops::{Builtin, Results, Value};
use ferrodml_runtime::places::{distinct, distinct_bytes, fetch_time};
use ferrodml_runtime::{Place, Quote, Request};
use memory::SmallCopies;
use operand::Operand;
use operators::Job;
use placement::{Estimate, Ledger};
use refusals::Refusals;
use session::Session;

pub struct Gpu {
    device: Device,
    is_forced: bool,
    /// After a fault in a kernel, CUDA fails all further work of the process.
    has_failed: AtomicBool,
    refusals: Refusals,
    ledger: Ledger,
    small_copies: SmallCopies,
}

impl Gpu {
    /// The first visible device, or why there is none to use. With `is_forced` it takes all work that it can,
    /// whatever that costs. `budget` limits its memory, in bytes.
    pub fn open(is_forced: bool, budget: Option<usize>) -> std::result::Result<Self, String> {
        let device = Device::open(budget).map_err(|fault| fault.to_string())?;
        let (has_failed, refusals, ledger, small_copies) = Default::default();
        Ok(Self { device, is_forced, has_failed, refusals, ledger, small_copies })
    }

    fn operands<'v>(&self, args: &'v [Value]) -> Vec<Operand<'v>> {
        args.iter().map(|arg| Operand::new(arg, &self.device.memory, &self.small_copies)).collect()
    }

    fn attempt(&self, request: &Request, args: &[Value], job: Job, estimate: &Estimate) -> Outcome<Results> {
        // Work that cannot fit should not evict what does.
        if distinct_bytes(args) > self.device.memory.budget() {
            return Err(Fault::OutOfMemory);
        }
        let session = Session::new(&self.device, request.store(), estimate.book());
        let results = (job.run)(&session, &self.operands(args))?;
        request.explain(|| describe(&session));
        self.device.counters.placed.add(1);
        Ok(results)
    }

    /// Lets the CPU take over, or fails if the device has failed and was forced.
    fn give_up(&self, request: &Request, fault: Fault) -> Result<()> {
        let counters = &self.device.counters;
        match &fault {
            Fault::Failed(_) if self.is_forced => return Err(fault.into_error()),
            // A library's status does not tell whether the device is lost, but the driver's next one does.
            Fault::Failed(_) if self.device.context.wait().is_ok() => {
                self.refusals.note(request.site().span);
                request.host().warn(&format!("the GPU refused some work, which runs on the CPU: {fault}"));
            }
            Fault::Failed(_) => {
                self.has_failed.store(true, Relaxed);
                request.host().warn(&format!("the GPU failed, so the rest runs on the CPU: {fault}"));
            }
            Fault::Missing(_) => request.host().warn(&format!("some work stays on the CPU: {fault}")),
            Fault::Declined | Fault::OutOfMemory | Fault::Host(_) => {}
        }
        if matches!(fault, Fault::OutOfMemory) { &counters.out_of_memory } else { &counters.handed_back }.add(1);
        request.explain(|| format!("falls back from the GPU: {fault}"));
        Ok(())
    }
}

impl Place for Gpu {
    fn quote(&self, request: &Request, args: &mut [Value]) -> Result<Option<Quote<'_>>> {
        let Device { context, memory, counters, .. } = &self.device;
        if self.has_failed.load(Relaxed) {
            return Ok(None);
        }
        if request.work.is_builtin(Builtin::Time) {
            // What is queued belongs to the time before.
            return context.wait().or_else(|fault| self.give_up(request, fault)).map(|()| None);
        }
        let Some(job) = operators::recognize(request, args).filter(|job| fits_host(request, args, job)) else {
            return Ok(None);
        };
        let estimate = Estimate::new(job.effort, args, &context.properties, memory);
        let gain = estimate.gain();
        if !self.is_forced && (gain <= 0.0 || !self.ledger.affords(request.site().span, gain, &self.operands(args))) {
            counters.cheaper_on_cpu.add(1);
            if estimate.download_bytes > 0 {
                request.explain(|| format!("runs on the CPU, after a download of {}", Bytes(estimate.download_bytes)));
            }
            return Ok(None);
        }
        if self.refusals.skips(request.site().span) {
            counters.handed_back.add(1);
            return Ok(None);
        }
        let seconds = if self.is_forced { Quote::FIRST } else { fetch_time(distinct(args)) - gain };
        Ok(Some(Quote::new(seconds, move |request, args| {
            self.attempt(request, args, job, &estimate)
                .map(Some)
                .or_else(|fault| self.give_up(request, fault).map(|()| None))
        })))
    }

    fn statistics(&self) -> Vec<(&'static str, String)> {
        let Device { context, installation, memory, counters, .. } = &self.device;
        let mut lines = vec![("GPU", format!("{}, with {installation}", context.properties.name))];
        lines.extend(counters.lines());
        let [peak, budget, reserved] = [memory.peak(), memory.budget(), memory.reserved()].map(Bytes);
        lines.push(("GPU memory", format!("{peak} at most, of {budget}, and {reserved} now")));
        lines
    }
}

/// Matrices cross whole, so one that the host would stream from disk stays there.
fn fits_host(request: &Request, args: &[Value], job: &Job) -> bool {
    let most = Share::RESIDENT.of(request.budget());
    job.effort.result_bytes <= most as f64 && args.iter().all(|arg| arg.bytes() <= most)
}

fn describe(session: &Session) -> String {
    let upload = Some(session.uploaded_bytes.get()).filter(|&bytes| bytes > 0);
    let upload = upload.map(|bytes| format!(", after an upload of {}", Bytes(bytes))).unwrap_or_default();
    let evictions = match session.evictions.get() {
        0 => String::new(),
        1 => ", and evicts a value".into(),
        count => format!(", and evicts {count} values"),
    };
    format!("runs on the GPU{upload}{evictions}")
}
