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
    cdef Errors one
    cdef size_t i, lane, padded = (n + SUMS - 1) // SUMS * SUMS
    for i in range(n):
        one = errors_of(x[i], y[i], low * scales[i], high * scales[i])
        signal[i], noise[i] = one.signal, one.noise
        largest = max(largest, reinterpret[uint64_t, double](one.max_error))
        clipped, flushed = clipped + one.clipped, flushed + one.flushed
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
