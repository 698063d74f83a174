# The sums of an error report.

cdef enum:
    SUMS = 16  # partial sums, the same number for every instruction set so that they round alike


cdef void compare(
    Errors* errors, const double* x, const double* y, const float* scales, double low, double high, size_t n
) noexcept nogil:
    """x is clipped outside `low` to `high` times its scale. n is at most TILE."""
    cdef double[TILE] signal, noise
    cdef double[SUMS] signals, noises
    cdef uint64_t largest = reinterpret[uint64_t, double](errors.max_error), clipped = 0, flushed = 0
    cdef double error
    cdef bint finite, same
    cdef size_t i, lane, padded = (n + SUMS - 1) // SUMS * SUMS
    for i in range(n):
        finite, same = fabs(x[i]) < INFINITY, (x[i] == y[i]) | ((x[i] != x[i]) & (y[i] != y[i]))
        error = fabs(x[i] - y[i])
        error = 0 if same else error if error == error else INFINITY
        signal[i], noise[i] = x[i] * x[i] if finite else 0, error * error
        largest = max(largest, reinterpret[uint64_t, double](error))
        clipped += finite & ((x[i] < low * scales[i]) | (x[i] > high * scales[i]))
        flushed += finite & (x[i] != 0) & (y[i] == 0)
    for i in range(n, padded):
        signal[i] = noise[i] = 0
    for lane in range(SUMS):
        signals[lane] = noises[lane] = 0
    for i in range(padded // SUMS):
        for lane in range(SUMS):
            signals[lane] += signal[i * SUMS + lane]
            noises[lane] += noise[i * SUMS + lane]
    for lane in range(SUMS):
        errors.signal += signals[lane]
        errors.noise += noises[lane]
    errors.max_error = reinterpret[double, uint64_t](largest)
    errors.clipped += clipped
    errors.flushed += flushed
