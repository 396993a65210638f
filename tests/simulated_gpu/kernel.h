// Lets a C++ compiler take CUDA source. It includes nothing, so that a kernel compiles quickly.
#pragma once

// What the simulated device lends to a running kernel.
struct Lane {
    struct Dimension {
        unsigned x;
    } thread, block, grid;
    void (*barrier)();
    double (*shuffle)(double value, int distance);
};

#ifdef KERNEL_SOURCE

extern "C" {
const Lane* simulated_lane;
double fabs(double), floor(double), ceil(double), sqrt(double), exp(double), log(double), sin(double), cos(double),
    tan(double), asin(double), acos(double), atan(double), sinh(double), cosh(double), tanh(double),
    pow(double, double), copysign(double, double), fma(double, double, double), trunc(double), fmod(double, double),
    ldexp(double, int), frexp(double, int*), log1p(double), expm1(double), lgamma(double), erf(double),
    atan2(double, double);
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define threadIdx simulated_lane->thread
#define blockIdx simulated_lane->block
#define gridDim simulated_lane->grid
#define __syncthreads() simulated_lane->barrier()
#define __shfl_xor_sync(mask, value, distance) simulated_lane->shuffle(value, distance)
#define __longlong_as_double(bits) __builtin_bit_cast(double, bits)

// Calls a kernel on its packed arguments, unless it has another number of parameters.
template <class... Parameters>
bool invoke(void (*kernel)(Parameters...), const long long* words, unsigned long count) {
    // Unlike the arguments of a call, those in braces are evaluated in order.
    struct Call {
        Call(void (*kernel)(Parameters...), Parameters... arguments) { kernel(arguments...); }
    };
    if (count == sizeof...(Parameters)) Call{kernel, __builtin_bit_cast(Parameters, *words++)...};
    return count == sizeof...(Parameters);
}

#endif
