//! The functions that `Native.java` declares. A pool or a parcel crosses to Java as the address of its box.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::mpsc::{Sender, channel};

use ferrodml_kernels::{Error, Pool, Result, error};
use ferrodml_runtime::STACK_BYTES;
use jni_sys::{JNIEnv, jbyteArray, jclass, jint, jlong, jmethodID, jobject, jvalue};

use super::{Task, contained};
use crate::files::Hadoop;
use crate::parcel::{Parcel, to_bytes};

/// By this symbol a file is known to be a library for executors.
pub const ENTRY: &str = "Java_ferrodml_Native_run";

/// The JVM's interface for the native call at hand. It is not `Send`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Jvm(*mut JNIEnv);

macro_rules! call {
    ($jvm:expr, $function:ident $(, $argument:expr)*) => {
        ((**$jvm.0).v1_2.$function)($jvm.0 $(, $argument)*)
    };
}

impl Jvm {
    /// Fails if Java has thrown. The exception stays pending, since Spark must see a failed fetch as it is.
    fn check(self) -> Result<()> {
        // SAFETY: the interface is valid during the native call, and this may be asked at any time.
        if unsafe { call!(self, ExceptionCheck) } {
            Err(error!(Cluster, "Java has thrown an exception"))
        } else {
            Ok(())
        }
    }

    /// # Safety
    /// `array` is a live reference to a byte array, and no exception is pending.
    unsafe fn read(self, array: jbyteArray) -> Vec<u8> {
        // SAFETY: the buffer is as long as the array.
        unsafe {
            let len = call!(self, GetArrayLength, array);
            let mut bytes = vec![0u8; len as usize];
            call!(self, GetByteArrayRegion, array, 0, len, bytes.as_mut_ptr().cast());
            bytes
        }
    }

    fn array(self, bytes: &[u8]) -> Result<jbyteArray> {
        let len = jint::try_from(bytes.len()).map_err(|_| error!(Limit, "a block is too large for Java"))?;
        self.check()?;
        // SAFETY: no exception is pending, and the array is written only if it was made, with its own length.
        unsafe {
            let array = call!(self, NewByteArray, len);
            self.check()?;
            call!(self, SetByteArrayRegion, array, 0, len, bytes.as_ptr().cast());
            Ok(array)
        }
    }

    /// # Safety
    /// `object` is a live reference.
    unsafe fn method(self, object: jobject, name: &CStr, signature: &CStr) -> Result<jmethodID> {
        self.check()?;
        // SAFETY: no exception is pending at the first two calls, and the last is allowed with one.
        let method = unsafe {
            let class = call!(self, GetObjectClass, object);
            let method = call!(self, GetMethodID, class, name.as_ptr(), signature.as_ptr());
            call!(self, DeleteLocalRef, class);
            method
        };
        self.check().map(|()| method)
    }

    /// The value of `work`, or else `fallback` with an exception pending.
    ///
    /// # Safety
    /// `native` is the class `Native`.
    unsafe fn throwing<T>(self, native: jclass, fallback: T, work: impl FnOnce() -> Result<T>) -> T {
        contained(work).unwrap_or_else(|error| {
            if let Ok(encoded) = self.array(&to_bytes(&error)) {
                // SAFETY: no exception is pending, and the class has this method.
                unsafe {
                    let fail = call!(self, GetStaticMethodID, native, c"fail".as_ptr(), c"([B)V".as_ptr());
                    call!(self, CallStaticVoidMethodA, native, fail, [jvalue { l: encoded }].as_ptr());
                }
            }
            fallback
        })
    }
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
extern "system" fn Java_ferrodml_Native_open(_: Jvm, _: jclass, budget: jlong) -> jlong {
    to_address(Pool::new(budget as usize))
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_decode(
    jvm: Jvm,
    class: jclass,
    pool: jlong,
    bytes: jbyteArray,
) -> jlong {
    // SAFETY: Java passes its class, the pool from `open`, which is never freed, and an array.
    unsafe { jvm.throwing(class, 0, || Parcel::decode(at(pool), &jvm.read(bytes)).map(to_address)) }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_encode(jvm: Jvm, class: jclass, parcel: jlong) -> jbyteArray {
    // SAFETY: Java passes its class, and the parcel of a block whose monitor it holds.
    unsafe { jvm.throwing(class, null_mut(), || jvm.array(&at::<Parcel>(parcel).encode()?)) }
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_size(_: Jvm, _: jclass, parcel: jlong) -> jlong {
    // SAFETY: Java passes a parcel that it has just been given.
    unsafe { at::<Parcel>(parcel) }.bytes() as jlong
}

#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_free(_: Jvm, _: jclass, parcel: jlong) {
    // SAFETY: `Allocation` frees each parcel once, when its block is closed or unreachable.
    drop(unsafe { Box::from_raw(parcel as *mut Parcel) });
}

/// The program runs on threads of ours, which have the stack that it needs. This thread answers its calls to Java.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_ferrodml_Native_run(
    jvm: Jvm,
    class: jclass,
    pool: jlong,
    program: jbyteArray,
    partition: jint,
    threads: jint,
    task: jobject,
) -> jlong {
    // SAFETY: Java passes the pool from `open`, which is never freed, and an array.
    let (pool, program) = unsafe { (at::<Pool>(pool), jvm.read(program)) };
    let work = || {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(threads as usize).stack_size(STACK_BYTES).build();
        let threads = threads.map_err(|cause| error!(Cluster, "an executor cannot start a thread: {cause}"))?;
        let ((calls, received), mut outcome) = (channel::<Call>(), Ok(None));
        threads.in_place_scope(|scope| {
            scope.spawn(|_| outcome = super::run(pool, &program, &Caller { partition: partition as usize, calls }));
            received.into_iter().for_each(|call| call(jvm, task));
        });
        Ok(outcome?.map_or(0, to_address))
    };
    // SAFETY: Java passes its class.
    unsafe { jvm.throwing(class, 0, work) }
}

/// It is given a live reference to the `Task`.
type Call = Box<dyn FnOnce(Jvm, jobject) + Send>;

struct Caller {
    partition: usize,
    calls: Sender<Call>,
}

impl Caller {
    fn ask<T: Send + 'static>(&self, call: impl FnOnce(Jvm, jobject) -> Result<T> + Send + 'static) -> Result<T> {
        let (answer, answered) = channel();
        _ = self.calls.send(Box::new(move |jvm, task| _ = answer.send(call(jvm, task))));
        answered.recv().unwrap_or_else(|_| Err::<T, Error>(error!(Cluster, "the task has ended")))
    }
}

impl Task for Caller {
    fn partition(&self) -> usize {
        self.partition
    }

    fn next(&self, input: usize) -> Result<Option<Parcel>> {
        // SAFETY: the method has this signature, and the task keeps the parcel's block until it is called again.
        self.ask(move |jvm, task| unsafe {
            let next = jvm.method(task, c"next", c"(I)J")?;
            let parcel = call!(jvm, CallLongMethodA, task, next, [jvalue { i: input as jint }].as_ptr());
            jvm.check().map(|()| (parcel != 0).then(|| at::<Parcel>(parcel).clone()))
        })
    }

    fn emit(&self, key: usize, bytes: Vec<u8>) -> Result<()> {
        // SAFETY: the method has this signature, and the array is not used after its reference is deleted.
        self.ask(move |jvm, task| unsafe {
            let (emit, array) = (jvm.method(task, c"emit", c"(I[B)V")?, jvm.array(&bytes)?);
            call!(jvm, CallVoidMethodA, task, emit, [jvalue { i: key as jint }, jvalue { l: array }].as_ptr());
            call!(jvm, DeleteLocalRef, array);
            jvm.check()
        })
    }
}

impl Hadoop for Caller {
    fn serve(&self, request: Vec<u8>) -> Result<Vec<u8>> {
        // SAFETY: the method has this signature, and gives an array unless it throws.
        self.ask(move |jvm, task| unsafe {
            let (files, request) = (jvm.method(task, c"files", c"([B)[B")?, jvm.array(&request)?);
            let answer = call!(jvm, CallObjectMethodA, task, files, [jvalue { l: request }].as_ptr());
            call!(jvm, DeleteLocalRef, request);
            jvm.check()?;
            let bytes = jvm.read(answer);
            call!(jvm, DeleteLocalRef, answer);
            Ok(bytes)
        })
    }
}
