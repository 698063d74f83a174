# Stand-ins for the core, into a float of up to 8 bits. They let the processor's floats do its variable shift.

cdef enum Source:
    FROM_FLOAT32
    FROM_BFLOAT16
    FROM_FLOAT16

ctypedef struct Narrowing:
    Lanes32 smallest_normal, rescale, first_code
    Floats offset
    int mantissa_bits


cdef inline Lanes32 load_bits(const char* x, size_t number, Source source) noexcept nogil:
    cdef Lanes32 bits
    if source == FROM_FLOAT16:
        widen_float16(x + number * VECTOR_BYTES // 2, <char*>&bits)
        return bits
    cdef int size = 4 if source == FROM_FLOAT32 else 2
    return reinterpret[Lanes32, Floats](load_floats(x + number * VECTOR_BYTES // 4 * size, size))


cdef inline Floats steps_by_adder(Lanes32 magnitude, const Narrowing* how) noexcept nogil:
    """As in scaling.h. The sum's low half counts steps, and its high half binades."""
    cdef Lanes32 binade = greater[Lanes32](magnitude & all[Lanes32](FLOAT_INFINITY), how.smallest_normal)
    return exact_product_plus(reinterpret[Floats, Lanes32](binade), how.offset, reinterpret[Floats, Lanes32](magnitude))


cdef inline Lanes32 code_by_chance(Lanes32 magnitude, Lanes32 random, const Narrowing* how) noexcept nogil:
    """In steps, with 24 bits of fraction. Those carry if they exceed the top 24 random bits."""
    cdef Lanes32 binade = greater[Lanes32](magnitude & all[Lanes32](FLOAT_INFINITY), how.smallest_normal)
    cdef Lanes32 steps = to_int32(reinterpret[Floats, Lanes32](magnitude - binade + how.rescale), True)
    return (steps + (~random >> 8) >> 24) + (binade >> 23 - how.mantissa_bits) - how.first_code


cdef inline Lanes8 top_bits_above(const Lanes32* magnitudes, uint32_t limit) noexcept nogil:
    cdef Lanes32 most = all[Lanes32](limit)
    return top_bits(most - magnitudes[0], most - magnitudes[1], most - magnitudes[2], most - magnitudes[3])


cdef inline bint narrow_by(
    const Stage* stage, const char* x, char* result, size_t n, const Random* random, Source source, bint is_usual
) noexcept nogil:
    cdef const Rule* rule = &stage.rule
    cdef int m = stage.mantissa_bits, field = (rule.normal_base >> rule.exponent_shift) + 1, k
    field += 112 if source == FROM_FLOAT16 else 0
    # The offset's low half takes away the binades below the format's.
    cdef uint32_t offset = 150 - m << 23 | -(field + 23 - m << m) & 0xFFFF
    cdef Narrowing how = Narrowing(
        all[Lanes32](field << 23), all[Lanes32](127 + 24 + m << 23), all[Lanes32](field << m),
        repeat(reinterpret[float, uint32_t](offset)), m,
    )
    cdef Lanes8 limit = all[Lanes8](rule.limit[0]), sign_bit = all[Lanes8](rule.sign_bit), code, tops, signs
    cdef Lanes8 for_infinity = all[Lanes8](rule.for_infinity), for_nan = all[Lanes8](rule.for_nan)
    cdef Ints ordinary = all[Ints](FLOAT_INFINITY - (not rule.infinity_overflows))
    cdef bint signs_zero = is_usual or not rule.least_signed
    cdef Lanes32[4] bits, magnitudes, codes
    cdef Lanes32 widest = all[Lanes32](0)
    cdef Draws draws
    cdef size_t i
    if random:
        draws = start_draws(random)
    for i in range(n // VECTOR_BYTES):
        for k in range(4):
            bits[k] = load_bits(x + i * VECTOR_BYTES * (4 if source == FROM_FLOAT32 else 2), k, source)
            magnitudes[k] = without_sign(bits[k])
            if random:
                codes[k] = code_by_chance(magnitudes[k], draw(&draws), &how)
        if random:
            code = packed_unsigned(packed(codes[0], codes[1]), packed(codes[2], codes[3]))
        else:
            code = packed_unsigned(
                halves_added(steps_by_adder(magnitudes[0], &how), steps_by_adder(magnitudes[1], &how), 7 - m),
                halves_added(steps_by_adder(magnitudes[2], &how), steps_by_adder(magnitudes[3], &how), 7 - m),
            )
        tops, code = top_bits(bits[0], bits[1], bits[2], bits[3]), lesser(code, limit)
        signs = if_top_bit(tops, sign_bit, all[Lanes8](0))
        code = with_top_bit(code, tops) if is_usual else code | signs if signs_zero else unless_zero(code, code | signs)
        if unlikely(may_exceed(magnitudes, tops, ordinary)):
            for k in range(4):
                magnitudes[k] = bits[k] & all[Lanes32](0x7FFFFFFF)
                widest = greater[Lanes32](widest, magnitudes[k])
            if not is_usual:
                code = if_top_bit(top_bits_above(magnitudes, FLOAT_INFINITY - 1), for_infinity | signs, code)
            code = if_top_bit(top_bits_above(magnitudes, FLOAT_INFINITY), for_nan, code)
        store(result + i * VECTOR_BYTES, in_order(code))
    return stage.rejects and any_above(widest, FLOAT_INFINITY)


cdef inline bint narrow_from(
    const Stage* stage, const char* x, char* result, size_t n, const Random* random, Source source
) noexcept nogil:
    if is_usual_rule(&stage.rule) and stage.rule.sign_bit == 128:
        return narrow_by(stage, x, result, n, random, source, True)
    return narrow_by(stage, x, result, n, random, source, False)


cdef bint narrow_by_floats(
    const Stage* stage, const char* x, char* result, size_t n, const Random* random
) noexcept nogil:
    cdef Random own
    if stage.action == ROUND_RANDOMLY:
        own = random[0]
        return narrow_from(stage, x, result, n, &own, FROM_FLOAT32)
    if stage.source_size == 4:
        return narrow_from(stage, x, result, n, NULL, FROM_FLOAT32)
    if HAS_FLOAT16 and stage.rule.exponent_shift == 11:
        return narrow_from(stage, x, result, n, NULL, FROM_FLOAT16)
    return narrow_from(stage, x, result, n, NULL, FROM_BFLOAT16)


cdef void nearest_powers(const char* x, char* result, size_t n) noexcept nogil:
    """A tie goes up. Less one, zero is beyond Inf as negative values are, and all those give NaN."""
    cdef Lanes32[4] codes
    cdef Lanes32 below
    cdef size_t i, k
    for i in range(n // VECTOR_BYTES):
        for k in range(4):
            below = load[Lanes32](x + (4 * i + k) * VECTOR_BYTES) - all[Lanes32](1)
            below = lesser(below, all[Lanes32](FLOAT_INFINITY))
            # Between the first two codes, which are subnormal, the tie lies further on.
            codes[k] = lesser(below + all[Lanes32](0x400001) >> 23, below + all[Lanes32](0x200001) >> 23 << 8)
        store_narrowed(result + i * VECTOR_BYTES, codes, 1)
