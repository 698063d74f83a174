# From values to ggml's bytes, with a span to a lane. Each row of values becomes a row of codes.

cdef inline Lanes32 to_lanes(const char* x, size_t size, float* rows) noexcept nogil:
    """Returns the largest bits but for the sign, shifted up."""
    cdef Lanes32 largest = all[Lanes32](0)
    cdef size_t lanes = VECTOR_BYTES // 4, i, k
    cdef Floats[16] square
    for i in range(SPAN // lanes):
        for k in range(lanes):
            square[k] = load_floats(x + (k * SPAN + i * lanes) * size, size)
            largest = greater(reinterpret[Lanes32, Floats](square[k]) << 1, largest)
            prefetch(<uintptr_t>x + (SPAN + i * lanes + k) * lanes * size)  # the next call's, in order
        transpose(square)
        for k in range(lanes):
            store(rows + (i * lanes + k) * lanes, square[k])
    return largest


cdef bint fill_rows(const char* x, int size, float* rows) noexcept nogil:
    """Returns whether all are finite."""
    return not any_above((to_lanes(x, 2, rows) if size == 2 else to_lanes(x, 4, rows)) >> 1, FLOAT_INFINITY - 1)


cdef inline void pack_blocks(const BlockType* type, const float* rows, char* blocks) noexcept nogil:
    """The last words go first, as a span's spill over into the next."""
    cdef size_t lanes = VECTOR_BYTES // 4, nbytes = type.span_bytes, words = (nbytes + 3) // 4, part, first, k, i
    cdef Floats[16] square
    cdef Lanes32 word, code
    cdef Piece piece
    for part in reversed(range((words + lanes - 1) // lanes)):
        first = part * lanes
        for k in range(lanes):
            word = all[Lanes32](0)
            if first + k < words:
                for i in range(type.word_ends[first + k - 1] if first + k else 0, type.word_ends[first + k]):
                    piece = type.pieces[i]
                    code = load[Lanes32](rows + piece.row * lanes)
                    word = word | (code >> piece.right & all[Lanes32](piece.mask)) << piece.left
            square[k] = reinterpret[Floats, Lanes32](word)
        transpose(square)
        for k in range(lanes):
            store(blocks + k * nbytes + 4 * first, square[k])


cdef inline void set_row(float* rows, size_t number, Lanes32 codes) noexcept nogil:
    store(rows + number * (VECTOR_BYTES // 4), codes)


cdef inline Lanes32 integer_code(Floats integer, const Integers* integers) noexcept nogil:
    """In the low bits."""
    return reinterpret[Lanes32, Floats](integer + repeat(WHOLE + integers.zero)) ^ all[Lanes32](integers.flip)


cdef inline Lanes32 float_code(Floats stored, const BlockType* type) noexcept nogil:
    cdef Lanes32 bits = reinterpret[Lanes32, Floats](stored)
    if type.scale_kind == POWERS:
        return (bits >> 23) + lesser(bits, all[Lanes32](1))
    return nearest_code(stored, type.grid) & all[Lanes32](0x7FFF) | bits >> 31 << 15


cdef inline Extent extent_of(Group group) noexcept nogil:
    """Of equals, the first counts, as in ggml."""
    cdef Floats low = row_of(group.values, 0), high = low, zero = repeat(0), x, y, extreme
    cdef size_t i
    for i in range(group.size // 2):  # by pairs, to halve the chain
        x, y = row_of(group.values, 2 * i), row_of(group.values, 2 * i + 1)
        low, high = lesser(lesser(y, x), low), greater(greater(y, x), high)
    if group.shape == AFFINE:
        low = lesser(low, zero) if group.type.scale_kind == TWO_LEVELS else low
        return Extent(low, high, high - low)
    extreme = if_less(high, zero - low, low, high) + zero
    if group.type.reach > 0:
        return Extent(low, high, magnitude(extreme))
    if any_above(reinterpret[Lanes32, Floats](if_less(zero, magnitude(low + high), zero, magnitude(high))), 0):
        extreme = zero
        for i in range(group.size):
            x = row_of(group.values, i)
            extreme = if_less(magnitude(extreme), magnitude(x), x, extreme)
    return Extent(low, high, extreme)


cdef inline void round_plainly(Group group, Floats scale, Floats low) noexcept nogil:
    """As ggml does, by the scale before it is stored."""
    cdef Integers* elements = <Integers*>&group.type.elements
    cdef Floats factor = inverse(scale), half = repeat(elements.zero + <float>0.5), x
    cdef Lanes32 highest = all[Lanes32](<uint32_t>(elements.highest + elements.zero))
    cdef size_t i
    if group.type.rule == HALF_AWAY:
        for i in range(group.size):
            x = row_of(group.values, i) * factor
            set_row(group.values, i, to_int32(x + with_sign_of(repeat(0.5 - 2.0**-25), x), True))
    else:
        for i in range(group.size):
            x = row_of(group.values, i)
            x = (x - low if group.shape == AFFINE else x) * factor
            set_row(group.values, i, lesser(truncated(x + half), highest))


cdef inline void round_to_nearest(Group group, Floats scale, Floats offset) noexcept nogil:
    cdef Integers* elements = <Integers*>&group.type.elements
    cdef float lowest = elements.lowest, highest = elements.highest
    cdef Floats factor = inverse(scale), whole = repeat(WHOLE + elements.zero), x
    cdef Lanes32 flip = all[Lanes32](elements.flip)
    cdef size_t i
    scale = if_less(repeat(0), magnitude(scale), scale, repeat(FLOAT_MAX))
    for i in range(group.size):
        x = row_of(group.values, i)
        if group.shape == ENTRIES:  # a reciprocal would move values across ties
            set_row(group.values, i, nearest_entry(x / scale, group.type.entries[0], 4))
        else:
            x = within((x - offset if group.shape == AFFINE else x) * factor, lowest, highest)
            set_row(group.values, i, reinterpret[Lanes32, Floats](x + whole) ^ flip)


cdef inline Fitted fit_group(Group group, Extent extent, const Tries* tries) noexcept nogil:
    if group.is_weighted:
        normalise_weights(group)
    return fit_affine(group, extent, tries) if group.shape == AFFINE else fit_symmetric(group, extent, tries)


cdef inline Group group_at(Group first, size_t number) noexcept nogil:
    first.values += number * first.size * (VECTOR_BYTES // 4)
    first.weights += number * first.size * (VECTOR_BYTES // 4)
    return first


cdef inline Floats encode_one_level(Group first, const Tries* tries) noexcept nogil:
    """Returns the largest float that the plain rule would store, like the next. Each group notes the largest so far."""
    cdef const BlockType* type = first.type
    cdef Floats largest = repeat(0), scale
    cdef Choice choice = Choice(largest, largest, largest, largest, largest)
    cdef Fitted fitted
    cdef size_t number
    for number in range(SPAN // type.group):
        group = group_at(first, number)
        extent = extent_of(group)
        scale = extent.reached / repeat(type.reach)
        choice.scale = stored_float(scale, type)
        if type.scale_kind == MINIFLOATS:  # whose least value is large enough for real weights to round below it
            choice.scale = if_less(repeat(0), scale, greater(choice.scale, repeat(2.0**-9)), scale)
        choice.offset = stored_float(extent.low, type) if first.shape == AFFINE else repeat(0)
        largest = greater(magnitude(scale), largest)
        if first.shape == AFFINE:
            largest = greater(largest, magnitude(extent.low))
        set_row(first.values, LARGEST_ROW + number, reinterpret[Lanes32, Floats](largest))
        if type.searches:
            fitted = fit_group(group, extent, tries)
            fitted.scale = fitted.scale if tries.fits else choice.scale
            choice = choose_floats(group, choice, fitted, tries)
        if type.searches or first.shape == ENTRIES:
            round_to_nearest(group, choice.scale, choice.offset)
        else:
            round_plainly(group, scale, extent.low)
        set_row(first.values, SCALE_ROW + number, float_code(choice.scale, type))
        set_row(first.values, OFFSET_ROW + number, float_code(choice.offset, type))
    return largest


cdef inline Floats outer_for(Floats extreme, float code, const BlockType* type) noexcept nogil:
    """Among float16's subnormals it is rounded up, so that the extreme stays in reach."""
    extreme = extreme / repeat(code)
    return stored_float(extreme + with_sign_of(repeat(2.0**-25), extreme), type)


cdef inline Floats encode_two_levels(Group first, const Tries* tries) noexcept nogil:
    cdef const BlockType* type = first.type
    cdef float top = type.scales.highest if first.shape == AFFINE else type.scales.lowest
    cdef Floats largest = repeat(0), extreme = largest, lowest = largest
    cdef Fitted[SLOTS] fitted
    cdef size_t number
    for number in range(SPAN // type.group):
        group = group_at(first, number)
        extent = extent_of(group)
        largest = greater(magnitude(extent.reached * repeat(1 / (type.reach * top))), largest)
        if first.shape == AFFINE:
            largest = greater(extent.low * repeat(-1 / top), largest)
        set_row(first.values, LARGEST_ROW + number, reinterpret[Lanes32, Floats](largest))
        fitted[number] = fit_group(group, extent, tries)
        extreme = if_less(magnitude(extreme), magnitude(fitted[number].scale), fitted[number].scale, extreme)
        lowest = lesser(fitted[number].offset, lowest)
    cdef Floats outer_scale = outer_for(extreme, top, type), outer_offset = outer_for(magnitude(lowest), top, type)
    set_row(first.values, OUTER_ROW, float_code(outer_scale, type))
    set_row(first.values, OUTER_ROW + 1, float_code(outer_offset, type))
    for number in range(SPAN // type.group):
        group = group_at(first, number)
        choice = choose_integers(group, fitted[number], outer_scale, outer_offset, tries)
        round_to_nearest(group, choice.scale, choice.offset)
        set_row(first.values, SCALE_ROW + number, integer_code(choice.scale_code, &type.scales))
        set_row(first.values, OFFSET_ROW + number, integer_code(choice.offset_code, &type.offsets))
    return largest


cdef inline Floats encode_as(const BlockType* type, Lanes* lanes, Shape shape, bint is_weighted) noexcept nogil:
    cdef Group first = Group(type, &lanes.rows[0], &lanes.weights[0], type.group // SLOT * SLOT, shape, is_weighted)
    if type.scale_kind == TWO_LEVELS:
        return encode_two_levels(first, &type.tries[is_weighted])
    return encode_one_level(first, &type.tries[is_weighted])


cdef inline Floats encode_lanes(const BlockType* type, Lanes* lanes, bint is_weighted) noexcept nogil:
    if type.entries:
        return encode_as(type, lanes, ENTRIES, is_weighted)
    if type.has_offsets:
        return encode_as(type, lanes, AFFINE, is_weighted)
    return encode_as(type, lanes, SYMMETRIC, is_weighted)


cdef Py_ssize_t encode_blocks(
    const BlockType* type, const char* x, int x_size, const char* weights, int weight_size, size_t count, Lanes* lanes,
    char* blocks,
) noexcept nogil:
    cdef size_t width = VECTOR_BYTES // 4, part, first, lane, number
    cdef Floats largest
    for part in range((count + width * SPAN - 1) // (width * SPAN)):
        first = part * width * SPAN
        if not fill_rows(x + first * x_size, x_size, lanes.rows):
            return first
        if weights:
            fill_rows(weights + first * weight_size, weight_size, lanes.weights)
        largest = encode_lanes(type, lanes, True) if weights else encode_lanes(type, lanes, False)
        if any_above(reinterpret[Lanes32, Floats](largest), reinterpret[uint32_t, float](type.largest_float)):
            for lane in range(width):
                for number in range(SPAN // type.group):
                    if lanes.rows[(LARGEST_ROW + number) * width + lane] > type.largest_float:
                        return first + lane * SPAN + number * type.group // type.values * type.values
        pack_blocks(type, lanes.rows, blocks + part * width * type.span_bytes)
    return -1
