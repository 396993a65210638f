// What all kernels share: macros, and the helpers of the cell-wise operators.
// Every parameter of a kernel is eight bytes wide, and every block has THREADS threads.

typedef long long Index;

#define THREADS 256
#define WARP 32
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define INLINE __device__ __forceinline__
#define READ const double* __restrict__
#define WRITE double* __restrict__
#define INFINITE __longlong_as_double(0x7ff0000000000000LL)
#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000LL)

// Shares the numbers below `count` among the threads of the grid.
#define FOR_ALL(at, count) \
    for (Index at = (Index)blockIdx.x * THREADS + threadIdx.x; at < (count); at += (Index)gridDim.x * THREADS)
#define FOR_SLOTS(count) _Pragma("unroll") for (int slot = 0; slot < (count); slot++)

INLINE Index least(Index a, Index b) { return a < b ? a : b; }
INLINE Index greatest(Index a, Index b) { return a > b ? a : b; }
INLINE bool is_nan(double x) { return x != x; }
INLINE bool is_finite(double x) { return fabs(x) < INFINITE; }

// One term of a matrix product. A zero factor contributes nothing, whatever the other is.
INLINE double term(double a, double b) { return (a == 0.0 || b == 0.0) ? 0.0 : a * b; }

// The declarations of `UnaryOp` and `BinaryOp` add the operators.
namespace cell {

INLINE double truth(bool holds) { return holds ? 1.0 : 0.0; }

struct Division {
    double quotient, rest;
};

// The quotient, cut toward zero, and the remainder. A fraction such as 0.1 stands for its decimal.
INLINE Division divide(double a, double b) {
    const double quotient = trunc(a / b), rest = fma(-quotient, b, a);
    if (b != trunc(b) && fabs(quotient) < 0x1p40 && quotient * b == a) return {quotient + 0.0, 0.0};
    if (!(fabs(quotient) < 0x1p53) || !is_finite(b)) return {quotient + 0.0, fmod(a, b)};
    if (rest != 0.0 && (rest < 0.0) != (a < 0.0)) return {quotient - copysign(1.0, quotient), rest + copysign(b, a)};
    return {quotient + 0.0, rest};
}

INLINE Index bits(double x) { return fabs(x) < 0x1p63 ? (Index)(x + copysign(0x1p-53, x)) : -0x7fffffffffffffffLL - 1; }

// NaN if an operand is no 64-bit int, or the result no double.
INLINE double exact_bits(double a, double b, Index result) {
    const double number = (double)result;
    const bool fits = a >= -0x1p63 && a < 0x1p63 && b >= -0x1p63 && b < 0x1p63 && number < 0x1p63;
    return fits && (Index)number == result ? number : NOT_A_NUMBER;
}

INLINE double shifted(double a, double count, int direction) {
    return count >= 0.0 && count < 64.0 ? floor(ldexp(trunc(a), direction * (int)count)) : NOT_A_NUMBER;
}

// A number of twice the precision of a double.
struct Wide {
    double high, low;
    INLINE Wide times(Wide other) const {
        const double product = high * other.high;
        const double error = fma(high, other.high, -product) + (high * other.low + low * other.high);
        const double sum = product + error;
        return {sum, error - (sum - product)};
    }
};

// CUDA's `pow` may be two units off in the last place, but scripts count on 10 ^ 3 being 1000.
// It is not inlined, so that a kernel that only squares stays small.
static __device__ __noinline__ double any_power(double a, double b) {
    if (is_nan(b) || (fabs(a) == 1.0 && !is_finite(b))) return NOT_A_NUMBER;
    if (b == 0.5 && a > 0.0) return sqrt(a);
    if (b == floor(b) && fabs(b) <= 1024.0) {
        Wide result = {1.0, 0.0}, square = {a, 0.0};
        for (int left = (int)fabs(b); left > 0; left /= 2) {
            if (left % 2 == 1) result = result.times(square);
            square = square.times(square);
        }
        if (fabs(result.high) > 0x1p-900 && fabs(result.high) < 0x1p900) {
            if (b >= 0.0) return result.high;
            const double inverse = 1.0 / result.high;
            return fma(inverse, fma(-inverse, result.high, 1.0) - inverse * result.low, inverse);
        }
    }
    return pow(a, b);
}

INLINE double logarithm(double a, double b) {
    const double quotient = log(a) / log(b), whole = floor(quotient + 0.5);
    const bool is_near = whole != quotient && fabs(whole - quotient) <= 0x1p-49 * fabs(quotient);
    return is_near && any_power(b, whole) == a ? whole : quotient;
}

// These two follow `scalar/special.rs`.
constexpr double PI = 3.141592653589793;

static __device__ __noinline__ double digamma(double x) {
    double steps = 0.0;
    if (x <= 0.0) {
        if (x == floor(x)) return NOT_A_NUMBER;
        steps = PI / tan(PI * (x - floor(x + 0.5))), x = 1.0 - x;
    }
    for (; x < 16.0; x += 1.0) steps += 1.0 / x;
    const double z = 1.0 / (x * x);
    return log(x) - 0.5 / x - z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * (1.0 / 240 - z / 132)))) - steps;
}

static __device__ __noinline__ double trigamma(double x) {
    const bool is_mirrored = x <= 0.0;
    const double pole = is_mirrored ? PI / sin(PI * (x - floor(x + 0.5))) : 0.0;
    double steps = 0.0;
    for (x = is_mirrored ? 1.0 - x : x; x < 16.0; x += 1.0) steps += 1.0 / (x * x);
    const double z = 1.0 / (x * x);
    const double series = z * (1.0 / 6 - z * (1.0 / 30 - z * (1.0 / 42 - z * (1.0 / 30 - z * 5 / 66))));
    const double value = (1.0 + 0.5 / x + series) / x + steps;
    return is_mirrored ? pole * pole - value : value;
}

}  // namespace cell
