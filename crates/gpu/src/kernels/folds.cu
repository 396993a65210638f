// Whole-matrix folds. The type `Fold` is defined before this text.

// Merges `parts` rows of `width` partial folds into one row of results. A block takes `lanes` columns.
KERNEL finish_folds(READ partials, Index parts, Index width, Index lanes, double divisor, WRITE out) {
    SHARED_FOLDS;
    const Index column = blockIdx.x * lanes + threadIdx.x % lanes;
    Fold own;
    own.start();
    if (column < width) {
#pragma unroll 4
        for (Index part = threadIdx.x / lanes; part < parts; part += THREADS / lanes) {
            own.merge(fold::load<Fold>(partials, part * width + column));
        }
    }
    fold::merge_down(own, (int)lanes, shared_folds);
    if (threadIdx.x < lanes && column < width) out[column] = own.result(divisor);
}

// For rows that are too long for the registers of a block. `parts` blocks share a row. If they are several, they leave
// partial folds for `finish_folds`.
KERNEL fold_long_rows(READ cells, Index rows, Index width, Index parts, double divisor, WRITE out) {
    SHARED_FOLDS;
    for (Index at = blockIdx.x; at < parts * rows; at += gridDim.x) {
        const Index row = at % rows, first = at / rows * THREADS + threadIdx.x;
        Fold own;
        own.start();
#pragma unroll 4
        for (Index column = first; column < width; column += parts * THREADS) own.add(cells[row * width + column], column);
        fold::merge_team<THREADS>(own, shared_folds);
        if (threadIdx.x == 0 && parts > 1) fold::store(out, at, own);
        if (threadIdx.x == 0 && parts == 1) out[row] = own.result(divisor);
    }
}
