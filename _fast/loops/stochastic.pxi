# Stochastic rounding: the random bits, and a shortcut that needs only half of them.


cdef inline Lanes64 first_states(const Random* random) noexcept nogil:
    """Each lane makes the word of a pair of elements, from the pair that holds the first."""
    cdef uint64_t[8] states
    cdef size_t i
    for i in range(VECTOR_BYTES // 8):
        states[i] = random_state(random.key, random.index + 2 * i)
    return load[Lanes64](states)


cdef inline Lanes64 next_states(Lanes64 states) noexcept nogil:
    return states + all[Lanes64](random_state(0, VECTOR_BYTES // 4) - random_state(0, 0))


cdef inline bint try_on_halves(
    const Stage* stage, const char* source, char* result, size_t n, const Random* random, Target target
) noexcept nogil:
    """Rounds float32 on 16-bit lanes, by the top 16 random bits. False after a tie, or a NaN to reject."""
    cdef Rule rule = for_top_half(stage.rule)
    cdef bint rejects = stage.rejects and target != Target.top_bits, is_odd = random.index % 2
    cdef Split[Lanes16] halves, at
    cdef Lanes16 bits, draws, nearest = all[Lanes16](0xFFFF), largest = all[Lanes16](0)
    cdef Lanes64 states = first_states(random), first, second, third = mix(states)
    cdef size_t step = VECTOR_BYTES // 2, size = 2 if target == Target.top_bits else 1, i
    rule.target, rule.least_signed, rule.infinity_overflows = target, 0, True
    for i in range(n // step):
        first, second, states = third, mix(next_states(states)), next_states(next_states(states))
        third = mix(states)
        draws = top_halves(first, second, third, is_odd)
        halves = load_halves(nearest, source + 4 * i * step)
        at = halves if target == Target.top_bits else locate_halves(halves.whole, rule, True, halves.fraction)
        bits = fold(halves)
        store_items(result + i * step * size, encode_randomly(bits, at, draws, rule), size)
        nearest = lesser(nearest, at.fraction ^ draws)
        if rejects:
            largest = greater(largest, bits << 1)
    # bfloat16 drops only 16 bits, so no later random bit can matter.
    return target == Target.top_bits or not (any_above(~nearest, 0xFFFE) or any_above(largest, rule.infinity))


cdef inline bint is_bfloat16(const Rule* rule) noexcept nogil:
    """From float32, and not saturating."""
    return rule.sign_bit == 0x8000 and rule.for_infinity == 0x7F80 and rule.subnormal_shift == 17


cdef bint round_randomly(
    const Stage* stage, const char* source, char* result, size_t n, const Random* random
) noexcept nogil:
    # The usual targets take twice the lanes, and one tile in thirty is done again below.
    if stage.source_size == 4 and stage.rule.target == Target.signed_float and is_usual_rule(&stage.rule):
        if is_bfloat16(&stage.rule) and try_on_halves(stage, source, result, n, random, Target.top_bits):
            return False
        if HAS_LOOKUP and stage.result_size == 1:
            if try_on_halves(stage, source, result, n, random, Target.signed_float):
                return False

    cdef Lanes64 states = first_states(random)
    cdef uint64_t* words = random.words
    cdef size_t lanes = VECTOR_BYTES // 8, i
    for i in range(n // 2 // lanes + 1):
        store(words + i * lanes, mix(states))
        states = next_states(states)
    return round_floats(stage, source, result, n, <uint32_t*>words + random.index % 2)
