// Windows over images. A plane is one channel of one image, stored by rows.

struct Axis {
    Index input, window, stride, padding;
    INLINE Index output() const { return (input + 2 * padding - window) / stride + 1; }
    // Where a window starts, which may be in the padding.
    INLINE Index origin(Index number) const { return number * stride - padding; }
    // The input positions under a window.
    INLINE Index begin(Index number) const { return greatest(origin(number), 0); }
    INLINE Index end(Index number) const { return least(origin(number) + window, input); }
    // The windows over an input position.
    INLINE Index first_over(Index at) const { return (greatest(at + padding + 1 - window, 0) + stride - 1) / stride; }
    INLINE Index end_over(Index at) const { return least((at + padding) / stride + 1, output()); }
};

#define AXES Index h, Index r, Index sh, Index ph, Index w, Index s, Index sw, Index pw
#define READ_AXES                                              \
    const Axis down = {h, r, sh, ph}, across = {w, s, sw, pw}; \
    const Index p = down.output(), q = across.output()
#define FOR_WINDOWS_OVER(y, x)                                         \
    for (Index i = down.first_over(y); i < down.end_over(y); i++)      \
        for (Index j = across.first_over(x); j < across.end_over(x); j++)

// For each plane and each cell of the window, what that cell covers in each window.
KERNEL unroll_patches(READ images, Index planes, AXES, WRITE patches) {
    READ_AXES;
    FOR_ALL(at, planes * r * s * p * q) {
        const Index tap = at / (p * q), plane = tap / (r * s);
        const Index y = down.origin(at / q % p) + tap / s % r, x = across.origin(at % q) + tap % s;
        patches[at] = (y >= 0 && y < h && x >= 0 && x < w) ? images[(plane * h + y) * w + x] : 0.0;
    }
}

// The reverse: each cell of an image is the sum of its places among the patches.
KERNEL fold_patches(READ patches, Index planes, AXES, WRITE images) {
    READ_AXES;
    FOR_ALL(at, planes * h * w) {
        const Index plane = at / (h * w), y = at / w % h, x = at % w;
        double sum = 0.0;
        FOR_WINDOWS_OVER(y, x) {
            const Index tap = (plane * r + y - down.origin(i)) * s + x - across.origin(j);
            sum += patches[(tap * p + i) * q + j];
        }
        images[at] = sum;
    }
}

// Where the first maximum of a window is in its plane, or -1 if it is all padding. NaN wins.
INLINE Index first_maximum(const double* plane, Axis down, Axis across, Index i, Index j) {
    Index winner = -1;
    double best = 0.0;
    for (Index y = down.begin(i); y < down.end(i); y++) {
        for (Index x = across.begin(j); x < across.end(j); x++) {
            const double own = plane[y * across.input + x];
            if (winner < 0 || own > best || (is_nan(own) && !is_nan(best))) winner = y * across.input + x, best = own;
        }
    }
    return winner;
}

KERNEL max_pool(READ images, Index planes, AXES, WRITE out) {
    READ_AXES;
    FOR_ALL(at, planes * p * q) {
        const double* plane = images + at / (p * q) * h * w;
        const Index winner = first_maximum(plane, down, across, at / q % p, at % q);
        out[at] = winner < 0 ? -0x1.fffffffffffffp1023 : plane[winner];
    }
}

KERNEL avg_pool(READ images, Index planes, AXES, WRITE out) {
    READ_AXES;
    FOR_ALL(at, planes * p * q) {
        const Index plane = at / (p * q), i = at / q % p, j = at % q;
        double sum = 0.0;
        for (Index y = down.begin(i); y < down.end(i); y++) {
            for (Index x = across.begin(j); x < across.end(j); x++) sum += images[(plane * h + y) * w + x];
        }
        out[at] = sum / (double)(r * s);
    }
}

KERNEL max_pool_backward(READ images, READ dout, Index planes, AXES, WRITE out) {
    READ_AXES;
    FOR_ALL(at, planes * h * w) {
        const Index plane = at / (h * w), y = at / w % h, x = at % w;
        double sum = 0.0;
        FOR_WINDOWS_OVER(y, x) {
            const bool wins = first_maximum(images + plane * h * w, down, across, i, j) == y * w + x;
            if (wins) sum += dout[(plane * p + i) * q + j];
        }
        out[at] = sum;
    }
}

KERNEL avg_pool_backward(READ dout, Index planes, AXES, WRITE out) {
    READ_AXES;
    FOR_ALL(at, planes * h * w) {
        const Index plane = at / (h * w), y = at / w % h, x = at % w;
        double sum = 0.0;
        FOR_WINDOWS_OVER(y, x) sum += dout[(plane * p + i) * q + j] / (double)(r * s);
        out[at] = sum;
    }
}

KERNEL bias_add(READ images, READ bias, Index cells, Index channels, Index plane, WRITE out) {
    FOR_ALL(at, cells) out[at] = images[at] + bias[at / plane % channels];
}

KERNEL bias_multiply(READ images, READ bias, Index cells, Index channels, Index plane, WRITE out) {
    FOR_ALL(at, cells) out[at] = images[at] * bias[at / plane % channels];
}
