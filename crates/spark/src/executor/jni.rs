//! The functions that `Native.java` declares. A pool or a parcel crosses to Java as the address of its box.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use ferrodml_error::{Error, Result, error};
use ferrodml_kernels::Pool;
use ferrodml_kernels::interrupt::{self, Signals};
use ferrodml_runtime::STACK_BYTES;
use jni::objects::{JByteArray, JClass, JObject};
use jni::sys::{jint, jlong};
use jni::{Env, EnvUnowned, Outcome, jni_sig, jni_str};

use super::{Task, contained};
use crate::files::Hadoop;
use crate::parcel::{Parcel, to_bytes};

/// By this symbol a file is known to be a library for executors.
pub const ENTRY: &str = "Java_ferrodml_Native_run";

/// How often a task that makes no calls is asked whether Spark has killed it.
const POLL: Duration = Duration::from_millis(50);

/// An exception of Java's stays pending, since Spark must see a failed fetch as it is.
fn from_java(cause: jni::errors::Error) -> Error {
    error!(Cluster, "a call to Java has failed: {cause}")
}

/// The value of `work`, or else a default with an exception pending.
fn throwing<'a, T: Default>(
    mut jvm: EnvUnowned<'a>,
    native: &JClass,
    work: impl FnOnce(&mut Env<'a>) -> Result<T>,
) -> T {
    let outcome = jvm.with_env_no_catch(|jvm| {
        contained(|| work(jvm)).or_else(|error| {
            if !jvm.exception_check() {
                let encoded = jvm.byte_array_from_slice(&to_bytes(&error))?;
                jvm.call_static_method(native, jni_str!("fail"), jni_sig!("([B)V"), &[(&encoded).into()])?;
            }
            Err(jni::errors::Error::JavaException)
        })
    });
    if let Outcome::Ok(value) = outcome.into_outcome() { value } else { T::default() }
}

fn to_address<T>(value: T) -> jlong {
    Box::into_raw(Box::new(value)) as jlong
}

/// # Safety
/// [`to_address`] has made `address` of a `T`, which is not freed while the result is in use.
unsafe fn at<'a, T>(address: jlong) -> &'a T {
    // SAFETY: as the caller promises.
    unsafe { &*(address as *const T) }
}

#[unsafe(no_mangle)]
extern "system" fn Java_ferrodml_Native_open(_: EnvUnowned, _: JClass, budget: jlong) -> jlong {
    to_address(Pool::new(budget as usize))
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_decode(
    jvm: EnvUnowned,
    class: JClass,
    pool: jlong,
    bytes: JByteArray,
) -> jlong {
    // SAFETY: Java passes the pool from `open`, which is never freed.
    let pool = unsafe { at(pool) };
    throwing(jvm, &class, |jvm| {
        Parcel::decode(pool, &jvm.convert_byte_array(bytes).map_err(from_java)?).map(to_address)
    })
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_encode<'a>(
    jvm: EnvUnowned<'a>,
    class: JClass,
    parcel: jlong,
) -> JByteArray<'a> {
    // SAFETY: Java passes the parcel of a block whose monitor it holds.
    let parcel = unsafe { at::<Parcel>(parcel) };
    throwing(jvm, &class, |jvm| jvm.byte_array_from_slice(&parcel.encode()?).map_err(from_java))
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_size(_: EnvUnowned, _: JClass, parcel: jlong) -> jlong {
    // SAFETY: Java passes a parcel that it has just been given.
    unsafe { at::<Parcel>(parcel) }.bytes() as jlong
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_free(_: EnvUnowned, _: JClass, parcel: jlong) {
    // SAFETY: `Allocation` frees each parcel once, when its block is closed or unreachable.
    drop(unsafe { Box::from_raw(parcel as *mut Parcel) });
}

/// The program runs on threads of ours, which have the stack that it needs. This thread answers its calls to Java.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_run(
    jvm: EnvUnowned,
    class: JClass,
    pool: jlong,
    program: JByteArray,
    partition: jint,
    threads: jint,
    task: JObject,
) -> jlong {
    // SAFETY: Java passes the pool from `open`, which is never freed.
    let pool = unsafe { at::<Pool>(pool) };
    throwing(jvm, &class, |jvm| {
        let program = jvm.convert_byte_array(program).map_err(from_java)?;
        let signals = Arc::<Signals>::default();
        let threads = team(threads as usize, signals.clone())
            .map_err(|cause| error!(Cluster, "an executor cannot start a thread: {cause}"))?;
        let ((calls, received), mut outcome) = (channel::<Call>(), Ok(None));
        threads.in_place_scope(|scope| {
            scope.spawn(|_| outcome = super::run(pool, &program, &Caller { partition: partition as usize, calls }));
            attend(jvm, &task, received, &signals);
        });
        // The rounds of a `parfor` report an interruption as their outcome, which must not pass for the task's.
        if signals.is_cancelled.load(Relaxed) {
            return Err(error!(Cluster, "Spark has killed the task"));
        }
        Ok(outcome?.map_or(0, to_address))
    })
}

fn team(count: usize, signals: Arc<Signals>) -> std::result::Result<rayon::ThreadPool, rayon::ThreadPoolBuildError> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_BYTES);
    builder
        .thread_name(|_| "ferrodml-task".into())
        .start_handler(move |_| interrupt::listen_to(signals.clone()))
        .build()
}

/// Answers the program's calls until it ends, or until Spark kills the task. Then its calls fail and its kernels stop.
fn attend(jvm: &mut Env, task: &JObject, calls: Receiver<Call>, signals: &Signals) {
    loop {
        match calls.recv_timeout(POLL) {
            Ok(call) => call(jvm, task),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        // Java must not be called with an exception pending, and that fails the task anyway.
        let is_killed = !jvm.exception_check()
            && jvm.call_method(task, jni_str!("isKilled"), jni_sig!("()Z"), &[]).and_then(|is| is.z()).unwrap_or(false);
        if is_killed {
            return signals.is_cancelled.store(true, Relaxed);
        }
    }
}

/// It is given the `Task`.
type Call = Box<dyn FnOnce(&mut Env, &JObject) + Send>;

struct Caller {
    partition: usize,
    calls: Sender<Call>,
}

impl Caller {
    fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut Env, &JObject) -> jni::errors::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = channel();
        _ = self.calls.send(Box::new(move |jvm, task| {
            // A task may make very many calls, so each frees its references.
            _ = answer.send(jvm.with_local_frame(4, |jvm| call(jvm, task)).map_err(from_java));
        }));
        answered.recv().unwrap_or_else(|_| Err(error!(Cluster, "the task has ended")))
    }
}

impl Task for Caller {
    fn partition(&self) -> usize {
        self.partition
    }

    fn next(&self, input: usize) -> Result<Option<Parcel>> {
        self.ask(move |jvm, task| {
            let parcel = jvm.call_method(task, jni_str!("next"), jni_sig!("(I)J"), &[(input as jint).into()])?.j()?;
            // SAFETY: the task keeps the parcel's block until it is called again.
            Ok((parcel != 0).then(|| unsafe { at::<Parcel>(parcel) }.clone()))
        })
    }

    fn emit(&self, key: usize, bytes: Vec<u8>) -> Result<()> {
        self.ask(move |jvm, task| {
            let array = jvm.byte_array_from_slice(&bytes)?;
            jvm.call_method(task, jni_str!("emit"), jni_sig!("(I[B)V"), &[(key as jint).into(), (&array).into()])?.v()
        })
    }
}

impl Hadoop for Caller {
    fn serve(&self, request: Vec<u8>) -> Result<Vec<u8>> {
        self.ask(move |jvm, task| {
            let request = jvm.byte_array_from_slice(&request)?;
            let answer = jvm.call_method(task, jni_str!("files"), jni_sig!("([B)[B"), &[(&request).into()])?.l()?;
            let answer = jvm.cast_local::<JByteArray>(answer)?;
            jvm.convert_byte_array(answer)
        })
    }
}
