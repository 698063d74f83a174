# Random bits, and a shortcut that needs only half of them.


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


cdef inline bint try_on_halves(
    const Stage* stage, const char* source, char* result, size_t n, const uint32_t* random, Target target
) noexcept nogil:
    """Stochastic rounding of float32 by the top 16 random bits. False after a tie, or a NaN to reject."""
    cdef Rule rule = for_top_half(stage.rule)
    cdef bint rejects = stage.rejects and target != Target.top_bits
    cdef Split[Lanes16] halves, at
    cdef Lanes16 bits, draws, nearest = all[Lanes16](0xFFFF), largest = all[Lanes16](0)
    cdef size_t step = VECTOR_BYTES // 2, size = 2 if target == Target.top_bits else 1, i
    rule.target, rule.least_signed, rule.infinity_overflows = target, 0, True
    for i in range(n // step):
        halves = load_halves(nearest, source + 4 * i * step)
        draws = load_halves(nearest, <const char*>(random + i * step)).whole
        at = halves if target == Target.top_bits else locate_halves(halves.whole, rule, True, halves.fraction)
        bits = fold(halves)
        store_items(result + i * step * size, encode_randomly(bits, at, draws, rule), size)
        if rejects:
            largest = greater(largest, bits << 1)
        nearest = lesser(nearest, at.fraction ^ draws)
    # bfloat16 drops only 16 bits, so no later random bit can matter.
    return target == Target.top_bits or not (any_above(~nearest, 0xFFFE) or any_above(largest, rule.infinity))


cdef bint round_randomly_on_halves(
    const Stage* stage, const char* source, char* result, size_t n, const uint32_t* random
) noexcept nogil:
    """Twice the lanes, for the usual targets. One tile in thirty must be done again on whole lanes."""
    cdef const Rule* rule = &stage.rule
    if rule.target != Target.signed_float or not is_usual_rule(rule):
        return False
    if rule.sign_bit == 0x8000 and rule.for_infinity == 0x7F80 and not rule.normal_base and rule.subnormal_shift == 17:
        return try_on_halves(stage, source, result, n, random, Target.top_bits)
    return HAS_LOOKUP and stage.result_size == 1 and try_on_halves(stage, source, result, n, random, Target.signed_float)
