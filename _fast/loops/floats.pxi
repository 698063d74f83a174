# Loops over float lanes: rounding, and decoding.


cdef inline bint is_usual_rule(const Rule* rule) noexcept nogil:
    """A nearest or stochastic mode, into a small format with -0: the case that needs the fewest tests."""
    return rule.is_nearest and rule.infinity_overflows and not rule.least_signed


cdef inline bint round_lanes(
    const Stage* stage, const char* source, char* result, size_t n, const uint32_t* random,
    lanes_t largest, Reading reading, Action action, Target target, int result_size, bint is_usual,
) noexcept nogil:
    """The one rounding loop. Callers pass constants for what the compiler should specialise on."""
    cdef Rule rule = stage.rule
    cdef bint source_signed = stage.source_signed, rejects = stage.rejects and target != Target.top_bits
    cdef lanes_t bits, code
    cdef Split[lanes_t] at
    cdef size_t step = VECTOR_BYTES // (2 if lanes_t is Lanes16 else 4 if lanes_t is Lanes32 else 8)
    cdef size_t i = 0
    rule.target = target
    if is_usual:
        rule.sign_selects, rule.least_signed, rule.infinity_overflows = 0, 0, True
    while i < n:
        if reading == FOLDED or reading == HALVES:
            at = load_halves(largest, source)
            bits = fold(at)
            source += 2 * VECTOR_BYTES
        else:
            bits = load_items(largest, source, VECTOR_BYTES // step)
            source += VECTOR_BYTES

        if reading == HALVES:
            if target != Target.top_bits:
                at.whole = at.whole & repeat_like(bits, 0x7FFF)
        elif reading != INTEGERS:
            at = locate(bits, rule, action == ROUND_RANDOMLY)
        elif lanes_t is Lanes64:
            at = locate_integer(bits, source_signed)

        if action == ROUND:
            code = encode(bits, at, rule)
        elif action == CHECK_EXACT:
            code = holds(bits, at, rule)
        elif lanes_t is not Lanes16:
            code = encode_randomly(bits, at, load_items(bits, <const char*>(random + i), 4), rule)

        store_items(result + i * result_size, code, result_size)
        if rejects:
            largest = greater(largest, bits << 1)
        i += step
    return rejects and any_above(largest, rule.infinity)


cdef inline bint round_by_action(
    const Stage* stage, const char* source, char* result, size_t n, const uint32_t* random,
    lanes_t zero, Reading reading,
) noexcept nogil:
    cdef Target target = stage.rule.target
    cdef int size = stage.result_size
    cdef bint is_small = target == Target.signed_float and size == 1 and lanes_t is not Lanes64
    cdef bint is_usual = is_small and is_usual_rule(&stage.rule)
    if stage.action == CHECK_EXACT:
        return round_lanes(stage, source, result, n, random, zero, reading, CHECK_EXACT, target, 1, False)
    if stage.action == ROUND_RANDOMLY and lanes_t is not Lanes16 and reading != FOLDED:
        if is_usual:
            return round_lanes(stage, source, result, n, random, zero, reading, ROUND_RANDOMLY, target, 1, True)
        return round_lanes(stage, source, result, n, random, zero, reading, ROUND_RANDOMLY, target, size, False)
    if is_usual:
        return round_lanes(stage, source, result, n, random, zero, reading, ROUND, target, 1, True)
    if is_small:
        return round_lanes(stage, source, result, n, random, zero, reading, ROUND, target, 1, False)
    return round_lanes(stage, source, result, n, random, zero, reading, ROUND, target, size, False)


cdef bint round_floats(
    const Stage* stage, const char* source, char* result, size_t n, const uint32_t* random
) noexcept nogil:
    cdef Lanes16 zero = all[Lanes16](0)
    if stage.rule.target == Target.top_bits:
        return round_lanes(stage, source, result, n, random, zero, HALVES, ROUND, Target.top_bits, 2, False)
    if stage.reading == HALVES:
        return round_lanes(stage, source, result, n, random, zero, HALVES, ROUND, Target.signed_float, 2, False)
    if stage.reading == INTEGERS:
        return round_by_action(stage, source, result, n, random, all[Lanes64](0), INTEGERS)
    if stage.reading == FOLDED and stage.source_size == 4:
        return round_by_action(stage, source, result, n, random, zero, FOLDED)
    if stage.reading == FOLDED:
        return round_by_action(stage, source, result, n, random, all[Lanes32](0), FOLDED)
    if stage.source_size == 2:
        return round_by_action(stage, source, result, n, random, zero, PLAIN)
    if stage.source_size == 4:
        return round_by_action(stage, source, result, n, random, all[Lanes32](0), PLAIN)
    return round_by_action(stage, source, result, n, random, all[Lanes64](0), PLAIN)


cdef void draw(uint64_t key, uint64_t index, uint64_t* words, size_t n) noexcept nogil:
    """The random bits of n elements or more, two to a word, from the pair that holds element `index`."""
    cdef size_t count = VECTOR_BYTES // 8, i
    cdef uint64_t[8] first
    for i in range(count):
        first[i] = random_state(key, index + 2 * i)
    cdef Lanes64 state = load[Lanes64](first)
    cdef Lanes64 advance = all[Lanes64](random_state(0, 2 * count) - random_state(0, 0))
    for i in range(n // 2 // count + 1):
        store(words + i * count, mix(state))
        state = state + advance


cdef inline void decode_lanes(
    const Stage* stage, const char* source, char* result, size_t n, lanes_t code, int source_size
) noexcept nogil:
    cdef Decoder decoder = stage.decoder
    cdef size_t result_size = 4 if lanes_t is Lanes32 else 8, step = VECTOR_BYTES // result_size, i
    cdef bint only_shifts = stage.action == SHIFT_LEFT
    if lanes_t is not Lanes16:
        for i in range(n // step):
            code = load_items(code, source + i * step * source_size, source_size)
            store(result + i * VECTOR_BYTES, code << decoder.shift if only_shifts else decode(code, decoder))


cdef void decode_floats(const Stage* stage, const char* source, char* result, size_t n) noexcept nogil:
    if stage.result_size == 8:
        decode_lanes(stage, source, result, n, all[Lanes64](0), stage.source_size)
    elif stage.source_size == 1:
        decode_lanes(stage, source, result, n, all[Lanes32](0), 1)
    elif stage.source_size == 2:
        decode_lanes(stage, source, result, n, all[Lanes32](0), 2)
    else:
        decode_lanes(stage, source, result, n, all[Lanes32](0), 4)


cdef inline bint lanes_to_integers(
    const Stage* stage, const char* source, char* result, size_t n, lanes_t largest, int result_size
) noexcept nogil:
    cdef size_t size = 4 if lanes_t is Lanes32 else 8, step = VECTOR_BYTES // size, i
    cdef int64_t lowest = stage.lowest
    cdef uint64_t highest = stage.highest
    cdef bint truncates = stage.truncates
    cdef lanes_t bits, mask = repeat_like(largest, stage.code_mask)
    if lanes_t is not Lanes16:
        for i in range(n // step):
            bits = load_items(bits, source + i * VECTOR_BYTES, size)
            store_items(result + i * step * result_size, to_integers(bits, truncates, lowest, highest) & mask, result_size)
            largest = greater(largest, bits << 1)
    return stage.rejects and any_above(largest, 0xFF000000ULL if size == 4 else 0xFFEULL << 52)


cdef bint floats_to_integers(const Stage* stage, const char* source, char* result, size_t n) noexcept nogil:
    if stage.source_size == 8:
        return lanes_to_integers(stage, source, result, n, all[Lanes64](0), stage.result_size)
    if stage.result_size == 1:
        return lanes_to_integers(stage, source, result, n, all[Lanes32](0), 1)
    if stage.result_size == 2:
        return lanes_to_integers(stage, source, result, n, all[Lanes32](0), 2)
    return lanes_to_integers(stage, source, result, n, all[Lanes32](0), 4)


cdef void replace_nan(double replacement, const double* source, double* result, size_t n) noexcept nogil:
    cdef size_t i
    for i in range(n):
        result[i] = source[i] if source[i] == source[i] else replacement


cdef void resize_floats(const Stage* stage, const char* source, char* result, size_t n) noexcept nogil:
    cdef size_t i
    if stage.action == WIDEN_FLOAT16:
        for i in range(4 * n // VECTOR_BYTES):
            widen_float16(source + i * VECTOR_BYTES // 2, result + i * VECTOR_BYTES)
    elif stage.action == NARROW_TO_FLOAT16:
        for i in range(4 * n // VECTOR_BYTES):
            narrow_to_float16(source + i * VECTOR_BYTES, result + i * VECTOR_BYTES // 2)
    elif stage.source_size == 4:
        for i in range(n):
            (<double*>result)[i] = (<const float*>source)[i]
    else:
        for i in range(n):
            (<float*>result)[i] = <float>(<const double*>source)[i]
