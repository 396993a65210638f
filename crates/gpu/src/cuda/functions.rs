//! Tables of a library's functions.
//!
//! cudarc's own wrappers panic on a missing symbol, and look for one major version in the system's folders alone. So
//! the symbols are taken from a library that is already open, and the compiler holds each signature against cudarc's.

/// Declares `Functions`, whose `load` fails with the name of a missing symbol. A status is a plain number, since a
/// newer library may give one that cudarc's enum lacks.
macro_rules! functions {
    ($sys:ident: $($name:ident($($parameter:ty),* $(,)?);)*) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        pub(super) struct Functions {
            $($name: unsafe extern "C" fn($($parameter),*) -> u32,)*
        }

        impl Functions {
            pub(super) fn load(library: &'static libloading::Library) -> Result<Self, String> {
                $(let _: unsafe fn($($parameter),*) -> _ = $sys::$name;)*
                let missing = |name| format!("its library lacks the function {name}");
                Ok(Self {$(
                    // SAFETY: the signature is that of NVIDIA's header, and the library is never closed.
                    $name: *unsafe { library.get(stringify!($name)) }.map_err(|_| missing(stringify!($name)))?,
                )*})
            }
        }
    };
}
pub(super) use functions;

/// Calls one of the `functions` of `owner`, and gives what `owner.check` makes of its status.
macro_rules! call {
    ($owner:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $owner.check(stringify!($name), ($owner.functions.$name)($($argument),*))
    };
}
pub(super) use call;
