// The driver. SIMULATED_GPU_BYTES is the size of its memory, and SIMULATED_GPU_CUDA its version.

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <map>

#include "device.h"

namespace {

constexpr int OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200, NOT_FOUND = 500, LAUNCH_FAILED = 719;

// A copy to the host arrives only when its stream is waited for.
struct Download {
    void *to, *staged;
    size_t bytes;
    Download* next;
};

struct Stream {
    Download* downloads;
};

struct Function {
    Kernel kernel;
    const Lane** lane;
};

pthread_mutex_t device = PTHREAD_MUTEX_INITIALIZER;
int context, retained;
thread_local int pushed;
thread_local Function function;
// They are never destroyed, since threads may outlive the exit handlers.
auto& allocations = *new std::map<const char*, size_t>;
auto& streams = *new std::map<const void*, Stream>;
size_t allocated;
std::atomic<bool> has_failed_once, is_broken;

size_t setting(const char* name, size_t usual) { return getenv(name) ? strtoull(getenv(name), nullptr, 10) : usual; }
size_t capacity() { return setting("SIMULATED_GPU_BYTES", 8ull << 30); }
size_t pages(size_t bytes) { return (bytes + getpagesize() - 1) / getpagesize() * getpagesize(); }

}  // namespace

void refuse(const char* function, const char* rule) {
    fprintf(stderr, "the simulated device refuses %s: it needs %s\n", function, rule);
    abort();
}

bool must_fail(const char* function) {
    const auto is_in = [&](const char* name) { return getenv(name) && strcmp(getenv(name), function) == 0; };
    if (is_in("SIMULATED_GPU_BREAKS")) is_broken = true;
    return is_broken || is_in("SIMULATED_GPU_FAILS") || (is_in("SIMULATED_GPU_FAILS_ONCE") && !has_failed_once.exchange(true));
}

Turn::Turn() {
    REQUIRE(pushed > 0);
    pthread_mutex_lock(&device);
}

Turn::~Turn() { pthread_mutex_unlock(&device); }

bool on_device(const void* address, size_t bytes) {
    auto found = allocations.upper_bound((const char*)address);
    return found != allocations.begin() && (--found, (const char*)address + bytes <= found->first + found->second);
}

bool is_stream(const void* stream) { return streams.count(stream) > 0; }

EXPORT cuInit(unsigned flags) { return REQUIRE(flags == 0), must_fail(__func__) ? NO_DEVICE : 0; }
EXPORT cuDriverGetVersion(int* version) { return *version = 1000 * setting("SIMULATED_GPU_CUDA", 12), 0; }
EXPORT cuDeviceGet(int* device, int ordinal) { return REQUIRE(ordinal == 0), *device = 0; }
EXPORT cuDeviceGetName(char* name, int length, int) { return snprintf(name, length, "a simulation for tests"), 0; }
EXPORT cuGetErrorString(int status, const char** text) {
    return *text = status == NO_DEVICE ? "no CUDA-capable device is detected" : "simulated failure", 0;
}

// Those of a large device, so that work is placed as it would be there.
EXPORT cuDeviceGetAttribute(int* value, int attribute, int) {
    static const int KNOWN[][2] = {{13, 2000000}, {16, 128}, {36, 2500000}, {37, 5120}, {75, 9}, {76, 0}, {87, 2}};
    for (auto& known : KNOWN) {
        if (known[0] == attribute) return *value = known[1], 0;
    }
    refuse(__func__, "an attribute that it knows");
}

EXPORT cuDevicePrimaryCtxRetain(void** handle, int) { return __sync_add_and_fetch(&retained, 1), *handle = &context, 0; }
EXPORT cuDevicePrimaryCtxRelease_v2(int) {
    const bool is_last = __sync_sub_and_fetch(&retained, 1) == 0;
    return REQUIRE(pushed == 0 && (!is_last || is_broken || (allocations.empty() && streams.empty()))), 0;
}
EXPORT cuCtxPushCurrent_v2(void* handle) { return REQUIRE(handle == &context && retained > 0), pushed++, 0; }
EXPORT cuCtxPopCurrent_v2(void** handle) { return REQUIRE(pushed-- > 0), *handle = &context, 0; }

EXPORT cuStreamCreate(void** stream, unsigned) {
    ENTER(OUT_OF_MEMORY);
    streams[*stream = malloc(1)] = {};
    return 0;
}

EXPORT cuStreamDestroy_v2(void* stream) {
    ENTER(LAUNCH_FAILED);
    REQUIRE(streams.erase(stream) == 1);
    return 0;
}

EXPORT cuStreamSynchronize(void* stream) {
    ENTER(LAUNCH_FAILED);
    REQUIRE(is_stream(stream));
    for (Download*& pending = streams[stream].downloads; Download* own = pending; delete own) {
        memcpy(own->to, own->staged, own->bytes);
        free(own->staged);
        pending = own->next;
    }
    return 0;
}

EXPORT cuMemGetInfo_v2(size_t* free, size_t* total) {
    ENTER(LAUNCH_FAILED);
    return *free = capacity() - allocated, *total = capacity(), 0;
}

// An allocation ends at a page that faults, and starts out full of huge numbers.
EXPORT cuMemAlloc_v2(char** address, size_t bytes) {
    ENTER(OUT_OF_MEMORY);
    REQUIRE(bytes > 0 && bytes % sizeof(double) == 0);
    if (bytes > capacity() - allocated) return OUT_OF_MEMORY;
    char* start = (char*)mmap(nullptr, pages(bytes) + getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start, pages(bytes), PROT_READ | PROT_WRITE) != 0) return OUT_OF_MEMORY;
    memset(start, 0x7e, pages(bytes));
    allocations[*address = start + pages(bytes) - bytes] = bytes;
    allocated += bytes;
    return 0;
}

EXPORT cuMemFree_v2(char* address) {
    ENTER(LAUNCH_FAILED);
    REQUIRE(allocations.count(address) == 1);
    const size_t bytes = allocations[address];
    allocations.erase(address);
    allocated -= bytes;
    return munmap(address + bytes - pages(bytes), pages(bytes) + getpagesize());
}

EXPORT cuMemsetD8Async(void* to, unsigned char value, size_t bytes, void* stream) {
    ENTER(LAUNCH_FAILED);
    REQUIRE(is_stream(stream) && on_device(to, bytes));
    return memset(to, value, bytes), 0;
}

EXPORT cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream) {
    ENTER(LAUNCH_FAILED);
    REQUIRE(is_stream(stream) && on_device(to, bytes) && !on_device(from, 1));
    return memcpy(to, from, bytes), 0;
}

EXPORT cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* stream) {
    ENTER(LAUNCH_FAILED);
    REQUIRE(is_stream(stream) && on_device(from, bytes) && !on_device(to, 1));
    Download*& pending = streams[stream].downloads;
    pending = new Download{to, memcpy(malloc(bytes), from, bytes), bytes, pending};
    return 0;
}

// The simulated compiler's binary is the path of a shared library.
EXPORT cuModuleLoadData(void** module, const char* image) {
    ENTER(INVALID_IMAGE);
    return (*module = dlopen(image, RTLD_NOW)) ? 0 : INVALID_IMAGE;
}

EXPORT cuModuleUnload(void* module) {
    ENTER(LAUNCH_FAILED);
    return dlclose(module);
}

EXPORT cuModuleGetFunction(Function** handle, void* module, const char* name) {
    ENTER(NOT_FOUND);
    char entry[128];
    snprintf(entry, sizeof entry, "launch_%s", name);
    function = {(Kernel)dlsym(module, entry), (const Lane**)dlsym(module, "simulated_lane")};
    *handle = &function;
    return function.kernel ? 0 : NOT_FOUND;
}

EXPORT cuLaunchKernel(Function* handle, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                      unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream, void** parameters,
                      void** extra) {
    ENTER(LAUNCH_FAILED);
    REQUIRE(blocks >= 1 && blocks <= 0x7fffffff && grid_y == 1 && grid_z == 1);
    REQUIRE(threads == 256 && block_y == 1 && block_z == 1 && shared_bytes == 0 && is_stream(stream));
    REQUIRE(!parameters && extra[0] == (void*)1 && extra[2] == (void*)2 && !extra[4]);
    const size_t bytes = *(size_t*)extra[3];
    REQUIRE(bytes <= 4096);
    run_grid(handle->kernel, handle->lane, blocks, (const long long*)extra[1], bytes / sizeof(long long));
    return 0;
}
