# Loops over the blocks of a scaled format. Values are float32, or bfloat16 read as its top half.

ctypedef fused value_t:
    uint16_t
    uint32_t

cdef enum:
    TREE = 4096  # elements reduced at a time


cdef inline value_t magnitude(value_t bits) noexcept nogil:
    return bits & <value_t>(<value_t>-1 >> 1)


cdef inline uint32_t as_float_bits(value_t bits) noexcept nogil:
    return <uint32_t>bits << 32 - 8 * sizeof(value_t)


cdef inline uint32_t largest_of(const value_t* x, size_t n) noexcept nogil:
    """Magnitudes order as their bits do, with NaN above Inf."""
    cdef value_t largest = 0
    cdef size_t i
    for i in range(n):
        largest = max(largest, magnitude(x[i]))
    return as_float_bits(largest)


cdef inline void halve(const value_t* x, value_t* larger, size_t pairs) noexcept nogil:
    cdef size_t i
    for i in range(pairs):
        larger[i] = max(magnitude(x[2 * i]), magnitude(x[2 * i + 1]))


cdef inline void measure_by_halving(const value_t* x, size_t count, size_t size, uint32_t* amax) noexcept nogil:
    """Many small blocks at once, which spares each its own reduction across a vector."""
    cdef value_t[TREE] levels
    cdef value_t* level = levels
    cdef size_t n = count * size, i
    while n > count:
        n //= 2
        halve(x, level, n)
        x, level = level, level + n
    for i in range(count):
        amax[i] = max(amax[i], as_float_bits(x[i]))


cdef inline void scale_run(
    const Sweep* sweep, Pass what, const value_t* x, size_t n, const float* factors, bint one_factor, float* y
) noexcept nogil:
    cdef size_t step = VECTOR_BYTES // 4, i = 0
    cdef Floats values, factor
    cdef float value
    while i + step <= n:
        values = as_floats(load_items(all[Lanes32](0), <const char*>(x + i), sizeof(value_t)) << 32 - 8 * sizeof(value_t))
        factor = repeat(factors[0]) if one_factor else load[Floats](factors + i)
        if what == TO_ELEMENTS:
            store(y + i, to_element(values, factor, sweep.rule))
        else:
            store(y + i, from_element(values, factor, sweep.limit, sweep.rule))
        i += step
    for i in range(i, n):
        value = reinterpret[float, uint32_t](as_float_bits(x[i]))
        if what == TO_ELEMENTS:
            y[i] = to_element[float](value, factors[0 if one_factor else i], sweep.rule)
        else:
            y[i] = from_element[float](value, factors[0 if one_factor else i], sweep.limit, sweep.rule)


cdef inline void scale_blocks(
    const Sweep* sweep, Pass what, const value_t* x, size_t count, size_t size, const float* factors, float* y
) noexcept nogil:
    cdef size_t i
    for i in range(count):
        scale_run(sweep, what, x + i * size, size, factors + i, True, y + i * size)


cdef inline void sweep_row(
    const Sweep* sweep, Pass what, const value_t* x, size_t n, size_t into_block, uint32_t* table, float* y
) noexcept nogil:
    """Part of one row. `table` is at its first block."""
    cdef size_t size = sweep.blocks.block_columns, i, count, part
    if size == 1 and what == MEASURE:
        for i in range(n):
            table[i] = max(table[i], as_float_bits(magnitude(x[i])))
        return
    if size == 1:
        scale_run(sweep, what, x, n, <float*>table, False, y)
        return
    while n:
        count, part = 1, min(n, size - into_block)
        if (size == 16 or size == 32) and into_block == 0 and n >= 8 * size:
            count = min(n, <size_t>TREE) // 16 >> (size == 32)
            part = count * size
            if what == MEASURE:
                measure_by_halving(x, count, size, table)
            elif size == 16:
                scale_blocks(sweep, what, x, count, 16, <float*>table, y)
            else:
                scale_blocks(sweep, what, x, count, 32, <float*>table, y)
        elif what == MEASURE:
            table[0] = max(table[0], largest_of(x, part))
        else:
            scale_run(sweep, what, x, part, <float*>table, True, y)
        x, n, table, into_block = x + part, n - part, table + count, 0
        if what != MEASURE:
            y += part


cdef inline void sweep_rows(const Sweep* shared, Pass what, const value_t* x, size_t start, size_t n, float* y) noexcept nogil:
    cdef Sweep sweep = shared[0]  # a copy, which stores cannot alias
    cdef Blocks* blocks = &sweep.blocks
    cdef size_t column = start % blocks.columns, row = start // blocks.columns % blocks.rows
    cdef size_t into_band = row % blocks.block_rows, across = column // blocks.block_columns, part
    cdef size_t band = block_of(sweep.blocks, start) - across - sweep.first_block
    cdef size_t into_block = column % blocks.block_columns
    while n:
        part = min(n, blocks.columns - column)
        sweep_row(&sweep, what, x, part, into_block, sweep.table + (band + across), y)
        x, n, row, into_band = x + part, n - part, row + 1, into_band + 1
        column = across = into_block = 0
        if what != MEASURE:
            y += part
        if into_band == blocks.block_rows or row == blocks.rows:
            band, into_band, row = band + blocks.across, 0, 0 if row == blocks.rows else row


cdef void sweep_blocks(
    const Sweep* sweep, Pass what, const char* x, int x_size, size_t start, size_t n, float* y
) noexcept nogil:
    if what == FROM_ELEMENTS:
        sweep_rows(sweep, FROM_ELEMENTS, <const uint32_t*>x, start, n, y)
    elif what == MEASURE and x_size == 2:
        sweep_rows(sweep, MEASURE, <const uint16_t*>x, start, n, y)
    elif what == MEASURE:
        sweep_rows(sweep, MEASURE, <const uint32_t*>x, start, n, y)
    elif x_size == 2:
        sweep_rows(sweep, TO_ELEMENTS, <const uint16_t*>x, start, n, y)
    else:
        sweep_rows(sweep, TO_ELEMENTS, <const uint32_t*>x, start, n, y)


cdef uint32_t largest_magnitude(const char* x, int x_size, size_t n) noexcept nogil:
    return largest_of(<const uint16_t*>x, n) if x_size == 2 else largest_of(<const uint32_t*>x, n)


cdef void choose_scales(const Sweep* sweep, size_t n, uint8_t* mx_codes) noexcept nogil:
    """From largest magnitudes to MX codes and reciprocals, or else to unrounded scales."""
    cdef ScaleRule rule = sweep.rule
    cdef uint32_t* amax = sweep.table
    cdef float* scales = <float*>amax
    cdef float global_scale = sweep.global_scale
    cdef uint32_t code
    cdef size_t i
    if rule.kind == ScaleKind.mx:
        for i in range(n):
            code = mx_scale_code(amax[i], rule)
            mx_codes[i], scales[i] = code, mx_reciprocal(code)
    else:
        for i in range(n):
            scales[i] = unrounded_scale(scales[i], global_scale, rule)


cdef void finish_scales(const Sweep* sweep, size_t n, const uint8_t* mx_codes) noexcept nogil:
    """Fills the table from MX codes, or else multiplies it by the global scale."""
    cdef float* scales = <float*>sweep.table
    cdef float global_scale = sweep.global_scale
    cdef size_t i
    if sweep.rule.kind == ScaleKind.mx:
        for i in range(n):
            scales[i] = mx_scale(mx_codes[i])
    else:
        for i in range(n):
            scales[i] *= global_scale
