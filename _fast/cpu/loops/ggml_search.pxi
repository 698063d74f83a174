# The search for a group's scale and offset, with a span to a lane. In units of a step, no sum overflows.
#
#   fit         round to each of a few grids, and fit a scale and an offset to those elements by least squares
#   consider    store the best fit, or a neighbour of it, by its true error

cdef enum Shape:
    SYMMETRIC
    AFFINE
    ENTRIES

ctypedef struct Group:
    const BlockType* type
    float* values
    float* weights
    size_t size
    Shape shape
    bint is_weighted

ctypedef struct Extent:
    Floats low, high
    Floats reached  # what falls on the type's reach: a value, a magnitude, or the range

ctypedef struct Fitted:
    Floats scale, offset, mean_element

ctypedef struct Choice:
    Floats scale, offset, scale_code, offset_code, error


cdef inline Floats row_of(const float* rows, size_t number) noexcept nogil:
    return load[Floats](rows + number * (VECTOR_BYTES // 4))


cdef inline Floats within(Floats x, float low, float high) noexcept nogil:
    """NaN gives `low`."""
    return lesser(greater(x, repeat(low)), repeat(high))


cdef inline Floats magnitude(Floats x) noexcept nogil:
    return reinterpret[Floats, Lanes32](reinterpret[Lanes32, Floats](x) & all[Lanes32](0x7FFFFFFF))


cdef inline Floats with_sign_of(Floats magnitude, Floats x) noexcept nogil:
    cdef Lanes32 sign = reinterpret[Lanes32, Floats](x) & all[Lanes32](0x80000000U)
    return reinterpret[Floats, Lanes32](reinterpret[Lanes32, Floats](magnitude) ^ sign)


cdef inline Floats inverse(Floats x) noexcept nogil:
    """Or zero, where there is none."""
    cdef Floats result = repeat(1) / x
    return if_less(magnitude(result), repeat(FLOAT_MAX), result, repeat(0))


cdef inline Floats nearest_element(Floats steps, Group group, float lowest, float highest) noexcept nogil:
    if group.shape == ENTRIES:
        return nearest_value(steps, group.type.entries[0])
    return round_to_even(within(steps, lowest, highest))


cdef inline void normalise_weights(Group group) noexcept nogil:
    """So that the largest is 1. Zeros alone become ones."""
    cdef Floats largest = repeat(0), factor, blank
    cdef size_t i
    for i in range(group.size):
        largest = greater(row_of(group.weights, i), largest)
    factor = repeat(1) / greater(largest, repeat(2.0**-126))
    blank = if_less(repeat(0), largest, repeat(0), repeat(1))
    for i in range(group.size):
        store(group.weights + i * (VECTOR_BYTES // 4), row_of(group.weights, i) * factor + blank)


cdef inline Floats trusted(Floats stretch) noexcept nogil:
    """A fit to a few heavy values could give any scale, and so spoil its whole block's."""
    return within(stretch, 0.75, 1.33)


cdef inline Fitted fit_symmetric(Group group, Extent extent, const Tries* tries) noexcept nogil:
    cdef float lowest = group.type.elements.lowest, highest = group.type.elements.highest
    cdef Floats zero = repeat(0), unit = inverse(extent.reached), best = zero, step = repeat(1 / group.type.reach)
    cdef Floats factor, steps, element, weighted, squares, products, stretch, gain, own
    cdef size_t i
    cdef int k
    for k in range(tries.fits):
        factor, squares, products = unit * repeat(tries.fit[k].reach), zero, zero
        for i in range(group.size):
            steps = row_of(group.values, i) * factor
            weighted = element = nearest_element(steps, group, lowest, highest)
            if group.is_weighted:
                weighted = element * row_of(group.weights, i)
            squares, products = squares + weighted * element, products + weighted * steps
        stretch, own = trusted(products / squares), repeat(1 / tries.fit[k].reach)
        gain = stretch * (products + products - stretch * squares) * (own * own)
        step, best = if_less(best, gain, stretch * own, step), greater(gain, best)
    return Fitted(step * extent.reached, zero, zero)


cdef inline Fitted fit_affine(Group group, Extent extent, const Tries* tries) noexcept nogil:
    """The values are taken from the low end, and in units of the range."""
    cdef float highest = group.type.elements.highest
    cdef Floats zero = repeat(0), unit = inverse(extent.reached), mass = zero, mean = zero, best = repeat(-FLOAT_MAX)
    cdef Floats factor, shift, steps, element, weighted, total, squares, products, stretch, gain, own, start, excess
    cdef Floats per_mass, mean_element, centre, origin = zero - extent.low * unit
    cdef Fitted fitted = Fitted(repeat(1 / highest), zero, zero)
    cdef size_t i
    cdef int k
    for i in range(group.size):
        weighted = row_of(group.weights, i) if group.is_weighted else repeat(1)
        mass, mean = mass + weighted, mean + weighted * (row_of(group.values, i) - extent.low)
    per_mass = repeat(1) / mass
    mean = mean * per_mass * unit
    for k in range(tries.fits):
        factor, own = unit * repeat(tries.fit[k].reach), repeat(1 / tries.fit[k].reach)
        shift = origin * repeat(tries.fit[k].reach) + repeat(tries.fit[k].shift)  # where zero falls
        total = squares = products = zero
        for i in range(group.size):
            steps = row_of(group.values, i) * factor + shift
            weighted = element = nearest_element(steps, group, 0, highest)
            if group.is_weighted:
                weighted = element * row_of(group.weights, i)
            total, squares, products = total + weighted, squares + weighted * element, products + weighted * steps
        mean_element, centre = total * per_mass, mean * repeat(tries.fit[k].reach) + repeat(tries.fit[k].shift)
        stretch = trusted((products - centre * total) / (squares - mean_element * total))
        start, excess = centre - stretch * mean_element, zero
        if group.type.scale_kind == TWO_LEVELS:  # whose offsets cannot be above zero
            stretch = if_less(shift, start, trusted((products - shift * total) / squares), stretch)
            start = centre - stretch * mean_element
            excess = greater(start - shift, zero)
        products, squares = products - centre * total, squares - mean_element * total
        gain = (stretch * (products + products - stretch * squares) - mass * excess * excess) * (own * own)
        fitted.scale = if_less(best, gain, stretch * own, fitted.scale)
        fitted.offset = if_less(best, gain, (start - repeat(tries.fit[k].shift)) * own, fitted.offset)
        fitted.mean_element, best = if_less(best, gain, mean_element, fitted.mean_element), greater(gain, best)
    return Fitted(fitted.scale * extent.reached, fitted.offset * extent.reached + extent.low, fitted.mean_element)


cdef inline Floats true_error(Group group, Floats scale, Floats offset) noexcept nogil:
    cdef float lowest = group.type.elements.lowest, highest = group.type.elements.highest
    cdef Floats total = repeat(0), factor, steps, error
    cdef size_t i
    scale = if_less(total, magnitude(scale), scale, repeat(2.0**-40))  # as good as zero, in float16
    factor = repeat(1) / scale
    for i in range(group.size):
        steps = row_of(group.values, i)
        steps = (steps - offset if group.shape == AFFINE else steps) * factor
        error = steps - nearest_element(steps, group, lowest, highest)
        total = total + (error * error * row_of(group.weights, i) if group.is_weighted else error * error)
    return total * (scale * scale)


cdef inline void keep_better(Choice* best, Choice other) noexcept nogil:
    """The earlier wins a tie."""
    best.scale = if_less(other.error, best.error, other.scale, best.scale)
    best.offset = if_less(other.error, best.error, other.offset, best.offset)
    best.scale_code = if_less(other.error, best.error, other.scale_code, best.scale_code)
    best.offset_code = if_less(other.error, best.error, other.offset_code, best.offset_code)
    best.error = lesser(other.error, best.error)


cdef inline Floats stored_float(Floats x, const BlockType* type) noexcept nogil:
    """The nearest that the type can store, or for a power of two the one below."""
    if type.scale_kind == POWERS:
        return reinterpret[Floats, Lanes32](reinterpret[Lanes32, Floats](x) & all[Lanes32](FLOAT_INFINITY))
    if type.scale_kind == MINIFLOATS:  # a tie goes up
        x = reinterpret[Floats, Lanes32](reinterpret[Lanes32, Floats](x) | all[Lanes32](1))
    return with_sign_of(nearest_magnitude(magnitude(x), type.grid), x)


cdef inline Choice choose_floats(Group group, Choice plain, Fitted fitted, const Tries* tries) noexcept nogil:
    cdef Choice best = plain, other = plain
    cdef int k
    # The margin is more than rounding could account for.
    best.error = true_error(group, plain.scale, plain.offset) * repeat(1 - 2.0**-11)
    for k in range(tries.neighbours):
        other.scale = stored_float(fitted.scale * repeat(tries.neighbour[k].scale), group.type)
        other.offset = stored_float(fitted.offset, group.type)
        other.error = true_error(group, other.scale, other.offset)
        keep_better(&best, other)
    return best


cdef inline Choice choose_integers(
    Group group, Fitted fitted, Floats outer_scale, Floats outer_offset, const Tries* tries
) noexcept nogil:
    cdef const BlockType* type = group.type
    cdef Floats nearest = nearest_whole(fitted.scale * inverse(outer_scale)), per_offset = inverse(outer_offset), wanted
    cdef Choice best, other
    cdef int k
    other.offset = other.offset_code = other.error = repeat(0)
    for k in range(tries.neighbours):
        other.scale_code = within(nearest + repeat(tries.neighbour[k].scale), type.scales.lowest, type.scales.highest)
        other.scale = other.scale_code * outer_scale
        if group.shape == AFFINE:  # the offset makes up for the change in the scale
            wanted = (other.scale - fitted.scale) * fitted.mean_element - fitted.offset
            wanted = nearest_whole(wanted * per_offset) + repeat(tries.neighbour[k].offset)
            other.offset_code = within(wanted, 0, type.offsets.highest)
            other.offset = repeat(0) - other.offset_code * outer_offset
        if tries.neighbours > 1:
            other.error = true_error(group, other.scale, other.offset)
        if k:
            keep_better(&best, other)
        else:
            best = other
    return best
