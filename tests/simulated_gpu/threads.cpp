// Runs a kernel's threads as coroutines, block after block. A warp runs ahead until it meets a barrier, so a missing
// barrier gives a wrong result. Threads that part ways at a barrier or a shuffle are refused.

#undef _FORTIFY_SOURCE  // It takes a jump to another stack for a fault.
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#include "device.h"
#include "kernel.h"

namespace {

constexpr int THREADS = 256, WARP = 32, STACK_BYTES = 64 << 10;

enum Stop { END, BARRIER, SHUFFLE };

struct Thread {
    jmp_buf place;
    Stop stop;
    // Two in turn, since a thread may offer its next value before its partner has taken the last.
    double offers[2];
    unsigned shuffles;
} threads[THREADS];

jmp_buf scheduler;
Lane lane;
struct {
    Kernel kernel;
    const long long* words;
    unsigned long count;
} launch;

void pause(Stop stop) {
    Thread& own = threads[lane.thread.x];
    own.stop = stop;
    if (!_setjmp(own.place)) _longjmp(scheduler, 1);
}

void barrier() { pause(BARRIER); }

double shuffle(double value, int distance) {
    REQUIRE(distance > 0 && distance < WARP);
    Thread& own = threads[lane.thread.x];
    const unsigned turn = own.shuffles++ % 2;
    own.offers[turn] = value;
    pause(SHUFFLE);
    return threads[lane.thread.x ^ distance].offers[turn];
}

void serve() {
    for (;;) {
        pause(END);
        const bool has_as_many_parameters = launch.kernel(launch.words, launch.count);
        REQUIRE(has_as_many_parameters);
    }
}

__attribute__((noinline)) void start(int thread) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
    makecontext(&context, serve, 0);
    lane.thread.x = thread;
    if (!_setjmp(scheduler)) setcontext(&context);
}

__attribute__((noinline)) Stop resume(int thread) {
    lane.thread.x = thread;
    if (!_setjmp(scheduler)) _longjmp(threads[thread].place, 1);
    return threads[lane.thread.x].stop;
}

Stop run_warp(int first) {
    for (;;) {
        const Stop stop = resume(first);
        for (int thread = first + 1; thread < first + WARP; thread++) REQUIRE(resume(thread) == stop);
        if (stop != SHUFFLE) return stop;
    }
}

}  // namespace

void run_grid(Kernel kernel, const Lane** kernel_lane, unsigned blocks, const long long* words, unsigned long count) {
    if (!lane.barrier) {
        lane.barrier = barrier, lane.shuffle = shuffle;
        for (int thread = 0; thread < THREADS; thread++) start(thread);
    }
    launch = {kernel, words, count};
    *kernel_lane = &lane;
    lane.grid.x = blocks;
    // Backwards, so that no kernel can count on the order of blocks.
    for (lane.block.x = blocks; lane.block.x-- > 0;) {
        for (Stop stop = BARRIER; stop != END;) {
            stop = run_warp(0);
            for (int first = WARP; first < THREADS; first += WARP) REQUIRE(run_warp(first) == stop);
        }
    }
}
