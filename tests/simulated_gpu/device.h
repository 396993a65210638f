// A stand-in for NVIDIA's driver and libraries, for tests. It has their symbols, so the real back end runs on it.
// A call that breaks a rule of their documentation ends the process with a message.
#pragma once

#include <stddef.h>

#define EXPORT extern "C" __attribute__((visibility("default"))) int
#define REQUIRE(rule) ((rule) ? (void)0 : refuse(__func__, #rule))

// Starts a call that needs the context. It fails with `status` if SIMULATED_GPU_FAILS names it, or the first time if
// SIMULATED_GPU_FAILS_ONCE does. From a call that SIMULATED_GPU_BREAKS names on, all fail, as after a kernel's fault.
#define ENTER(status) \
    const Turn turn;  \
    if (must_fail(__func__)) return status

[[noreturn]] void refuse(const char* function, const char* rule);
bool must_fail(const char* function);

// The device does one thing at a time, for a thread whose current context it is.
struct Turn {
    Turn();
    ~Turn();
};

// Whether these bytes lie in one allocation.
bool on_device(const void* address, size_t bytes);

// Whether it is a stream that was created, and not the default one, which would not wait for those.
bool is_stream(const void* stream);

typedef bool (*Kernel)(const long long* words, unsigned long count);
struct Lane;
void run_grid(Kernel kernel, const Lane** lane, unsigned blocks, const long long* words, unsigned long count);
