// cuBLAS, cuSPARSE and cuSOLVER by their definitions: stored by columns, counted in 32 bits, and with IEEE's NaN.

#include <math.h>
#include <string.h>

#include "device.h"

namespace {

constexpr int EXECUTION_FAILED = 6, PLAIN = 0, TRANSPOSED = 1, LOWER = 0;
constexpr int DOUBLE = 1, INDEX_32 = 2, BY_ROWS = 2, SPMV_CSR_ALG2 = 3, SPMM_CSR_ALG2 = 6;
// The blocks that a grid has across, times the fewest columns that cuSPARSE is known to give to one.
constexpr long MOST_DENSE_COLUMNS = 65535 * 16;

struct Handle {
    void* stream;
};

// A matrix on the device, with the distances between its rows and between its columns.
struct View {
    double* cells;
    long rows, cols, row_step, col_step;
    double& operator()(long row, long col) const { return cells[row * row_step + col * col_step]; }
    double* end() const { return &(*this)(rows - 1, cols - 1) + 1; }
    bool overlaps(const View& other) const { return cells < other.end() && other.cells < end(); }
};

// `rows x cols` after the operation.
View by_columns(double* cells, int operation, long rows, long cols, long leading) {
    REQUIRE(operation == PLAIN || operation == TRANSPOSED);
    REQUIRE(rows > 0 && cols > 0 && leading >= (operation == PLAIN ? rows : cols));
    const View view = operation == PLAIN ? View{cells, rows, cols, 1, leading} : View{cells, rows, cols, leading, 1};
    REQUIRE(on_device(cells, (view.end() - cells) * sizeof(double)));
    return view;
}

struct Csr {
    long rows, cols;
    const int *offsets, *columns;
    const double* values;
};

size_t sparse_workspace(const Csr* a) { return 4 * a->rows + 3; }
int dense_workspace(int side) { return 3 * side + 1; }

void use_workspace(void* workspace, size_t bytes) {
    REQUIRE(on_device(workspace, bytes));
    memset(workspace, 0x7e, bytes);
}

void sparse_product(double alpha, const Csr* a, View b, double beta, View c, void* workspace) {
    REQUIRE(a->rows == c.rows && a->cols == b.rows && b.cols == c.cols && !c.overlaps(b));
    use_workspace(workspace, sparse_workspace(a));
    for (long row = 0; row < c.rows; row++) {
        for (long col = 0; col < c.cols; col++) {
            double sum = 0;
            for (int at = a->offsets[row]; at < a->offsets[row + 1]; at++) sum += a->values[at] * b(a->columns[at], col);
            c(row, col) = alpha * sum + beta * c(row, col);
        }
    }
}

void swap_rows(View matrix, int first, int second) {
    for (long col = 0; col < matrix.cols; col++) {
        const double kept = matrix(first, col);
        matrix(first, col) = matrix(second, col), matrix(second, col) = kept;
    }
}

void solve_triangle(View triangle, bool is_lower, bool has_unit_diagonal, View b) {
    const long side = b.rows;
    for (long col = 0; col < b.cols; col++) {
        for (long step = 0; step < side; step++) {
            const long row = is_lower ? step : side - 1 - step;
            for (long k = is_lower ? 0 : row + 1; k < (is_lower ? row : side); k++) b(row, col) -= triangle(row, k) * b(k, col);
            if (!has_unit_diagonal) b(row, col) /= triangle(row, row);
        }
    }
}

}  // namespace

#define ENTER_WITH(handle)   \
    ENTER(EXECUTION_FAILED); \
    REQUIRE(is_stream(handle->stream))

#define HANDLES(create, set_stream, destroy)                                                            \
    EXPORT create(Handle** handle) { ENTER(EXECUTION_FAILED); return *handle = new Handle{}, 0; }       \
    EXPORT set_stream(Handle* handle, void* stream) { return handle->stream = stream, 0; }              \
    EXPORT destroy(Handle* handle) { ENTER_WITH(handle); return delete handle, 0; }
HANDLES(cublasCreate_v2, cublasSetStream_v2, cublasDestroy_v2)
HANDLES(cusparseCreate, cusparseSetStream, cusparseDestroy)
HANDLES(cusolverDnCreate, cusolverDnSetStream, cusolverDnDestroy)

EXPORT cublasDgemmStridedBatched(Handle* handle, int transa, int transb, int m, int n, int k, const double* alpha,
                                 double* A, int lda, long long strideA, double* B, int ldb, long long strideB,
                                 const double* beta, double* C, int ldc, long long strideC, int batchCount) {
    ENTER_WITH(handle);
    REQUIRE(batchCount > 0 && (batchCount == 1 || strideC >= (long long)ldc * n) && !on_device(alpha, 1));
    for (int batch = 0; batch < batchCount; batch++) {
        const View a = by_columns(A + batch * strideA, transa, m, k, lda);
        const View b = by_columns(B + batch * strideB, transb, k, n, ldb);
        const View c = by_columns(C + batch * strideC, PLAIN, m, n, ldc);
        REQUIRE(!c.overlaps(a) && !c.overlaps(b));
        for (int col = 0; col < n; col++) {
            for (int row = 0; row < m; row++) {
                double sum = 0;
                for (int term = 0; term < k; term++) sum += a(row, term) * b(term, col);
                c(row, col) = *alpha * sum + (*beta == 0 ? 0 : *beta * c(row, col));
            }
        }
    }
    return 0;
}

EXPORT cublasDgemm_v2(Handle* handle, int transa, int transb, int m, int n, int k, const double* alpha, double* A,
                      int lda, double* B, int ldb, const double* beta, double* C, int ldc) {
    if (must_fail(__func__)) return EXECUTION_FAILED;
    return cublasDgemmStridedBatched(handle, transa, transb, m, n, k, alpha, A, lda, 0, B, ldb, 0, beta, C, ldc, 0, 1);
}

// The other triangle is left as it is.
EXPORT cublasDsyrk_v2(Handle* handle, int uplo, int trans, int n, int k, const double* alpha, double* A, int lda,
                      const double* beta, double* C, int ldc) {
    ENTER_WITH(handle);
    const View a = by_columns(A, trans, n, k, lda), c = by_columns(C, uplo == LOWER ? PLAIN : TRANSPOSED, n, n, ldc);
    REQUIRE(!c.overlaps(a) && !on_device(alpha, 1));
    for (int col = 0; col < n; col++) {
        for (int row = col; row < n; row++) {
            double sum = 0;
            for (int term = 0; term < k; term++) sum += a(row, term) * a(col, term);
            c(row, col) = *alpha * sum + (*beta == 0 ? 0 : *beta * c(row, col));
        }
    }
    return 0;
}

EXPORT cusparseCreateCsr(Csr** matrix, long rows, long cols, long nnz, int* offsets, int* columns, double* values,
                         int offsets_type, int columns_type, int base, int value_type) {
    ENTER(EXECUTION_FAILED);
    REQUIRE(offsets_type == INDEX_32 && columns_type == INDEX_32 && base == 0 && value_type == DOUBLE);
    REQUIRE(on_device(offsets, (rows + 1) * sizeof(int)) && on_device(columns, nnz * sizeof(int)));
    REQUIRE(on_device(values, nnz * sizeof(double)) && offsets[0] == 0 && offsets[rows] == nnz);
    for (long at = 0; at < nnz; at++) REQUIRE(columns[at] >= 0 && columns[at] < cols);
    return *matrix = new Csr{rows, cols, offsets, columns, values}, 0;
}

EXPORT cusparseCreateDnMat(View** matrix, long rows, long cols, long ld, double* values, int value_type, int order) {
    ENTER(EXECUTION_FAILED);
    REQUIRE(value_type == DOUBLE);
    return *matrix = new View(by_columns(values, order == BY_ROWS ? TRANSPOSED : PLAIN, rows, cols, ld)), 0;
}

EXPORT cusparseCreateDnVec(View** vector, long size, double* values, int value_type) {
    return cusparseCreateDnMat(vector, size, 1, 1, values, value_type, BY_ROWS);
}

EXPORT cusparseDestroySpMat(Csr* matrix) { return delete matrix, 0; }
EXPORT cusparseDestroyDnMat(View* matrix) { return delete matrix, 0; }
EXPORT cusparseDestroyDnVec(View* vector) { return delete vector, 0; }

EXPORT cusparseSpMV_bufferSize(Handle*, int, double*, Csr* a, View*, double*, View*, int, int, size_t* bytes) {
    return *bytes = sparse_workspace(a), 0;
}

EXPORT cusparseSpMM_bufferSize(Handle*, int, int, double*, Csr* a, View*, double*, View*, int, int, size_t* bytes) {
    return *bytes = sparse_workspace(a), 0;
}

EXPORT cusparseSpMV(Handle* handle, int opA, double* alpha, Csr* a, View* x, double* beta, View* y, int compute_type,
                    int algorithm, void* workspace) {
    ENTER_WITH(handle);
    REQUIRE(opA == PLAIN && compute_type == DOUBLE && algorithm == SPMV_CSR_ALG2 && x->cols == 1);
    return sparse_product(*alpha, a, *x, *beta, *y, workspace), 0;
}

EXPORT cusparseSpMM(Handle* handle, int opA, int opB, double* alpha, Csr* a, View* b, double* beta, View* c,
                    int compute_type, int algorithm, void* workspace) {
    ENTER_WITH(handle);
    REQUIRE(opA == PLAIN && opB == PLAIN && compute_type == DOUBLE && algorithm == SPMM_CSR_ALG2);
    REQUIRE(b->cols <= MOST_DENSE_COLUMNS);
    return sparse_product(*alpha, a, *b, *beta, *c, workspace), 0;
}

EXPORT cusolverDnDgetrf_bufferSize(Handle*, int, int n, double*, int, int* cells) { return *cells = dense_workspace(n), 0; }
EXPORT cusolverDnDpotrf_bufferSize(Handle*, int, int n, double*, int, int* cells) { return *cells = dense_workspace(n), 0; }

EXPORT cusolverDnDgetrf(Handle* handle, int m, int n, double* A, int lda, double* workspace, int* pivots, int* info) {
    ENTER_WITH(handle);
    REQUIRE(m == n && on_device(pivots, n * sizeof(int)) && on_device(info, sizeof(int)));
    use_workspace(workspace, dense_workspace(n) * sizeof(double));
    const View a = by_columns(A, PLAIN, m, n, lda);
    *info = 0;
    for (int step = 0; step < n; step++) {
        int pivot = step;
        for (int row = step; row < n; row++) pivot = fabs(a(row, step)) > fabs(a(pivot, step)) ? row : pivot;
        pivots[step] = pivot + 1;
        swap_rows(a, step, pivot);
        if (a(step, step) == 0) return *info = step + 1, 0;
        for (int row = step + 1; row < n; row++) {
            a(row, step) /= a(step, step);
            for (int col = step + 1; col < n; col++) a(row, col) -= a(row, step) * a(step, col);
        }
    }
    return 0;
}

EXPORT cusolverDnDgetrs(Handle* handle, int trans, int n, int nrhs, double* A, int lda, const int* pivots, double* B,
                        int ldb, int* info) {
    ENTER_WITH(handle);
    REQUIRE(on_device(pivots, n * sizeof(int)) && on_device(info, sizeof(int)));
    const View a = by_columns(A, trans, n, n, lda), b = by_columns(B, PLAIN, n, nrhs, ldb);
    for (int row = 0; trans == PLAIN && row < n; row++) swap_rows(b, row, pivots[row] - 1);
    solve_triangle(a, true, trans == PLAIN, b);
    solve_triangle(a, false, trans != PLAIN, b);
    for (int row = n - 1; trans != PLAIN && row >= 0; row--) swap_rows(b, row, pivots[row] - 1);
    return *info = 0;
}

// The other triangle is left as it is.
EXPORT cusolverDnDpotrf(Handle* handle, int uplo, int n, double* A, int lda, double* workspace, int cells, int* info) {
    ENTER_WITH(handle);
    REQUIRE(cells >= dense_workspace(n) && on_device(info, sizeof(int)));
    use_workspace(workspace, cells * sizeof(double));
    const View a = by_columns(A, uplo == LOWER ? PLAIN : TRANSPOSED, n, n, lda);
    for (int col = 0; col < n; col++) {
        for (int row = col; row < n; row++) {
            for (int k = 0; k < col; k++) a(row, col) -= a(row, k) * a(col, k);
            if (row == col && !(a(row, col) > 0)) return *info = col + 1, 0;
            a(row, col) = row == col ? sqrt(a(row, col)) : a(row, col) / a(col, col);
        }
    }
    return *info = 0;
}
