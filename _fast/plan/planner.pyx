"""Chooses the stages of a conversion: the fewest and narrowest that still round only once."""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from dtypes._fast.types.format cimport Kind, is_ieee, low_bits, max_code, min_exponent
from dtypes._fast.types.rule cimport Carrier, Target, can_carry, can_decode, make_decoder, make_rule
from dtypes._fast.plan.stages cimport *

cdef Carrier HALF = Carrier(5, 10), BRAIN = Carrier(8, 7), SINGLE = Carrier(8, 23), DOUBLE = Carrier(11, 52)
cdef Format FLOAT64 = Format(Kind.floating, 64, 8, True, 11, 52, 1023, True, True, True, True)
cdef Format E4M3 = Format(Kind.floating, 8, 1, True, 4, 3, 7, False, True, True, True)
cdef Format E8M0 = Format(Kind.floating, 8, 1, False, 8, 0, 127, False, True, False, False)
cdef Format E5M2 = Format(Kind.floating, 8, 1, True, 5, 2, 15, True, True, True, True)


cdef Options default_options() noexcept nogil:
    return Options(Rounding.nearest_even, Saturation.none, KEEP_NAN, 0, 0)


cdef inline bint is_default(Options options) noexcept nogil:
    return (
        options.rounding == Rounding.nearest_even
        and options.saturation == Saturation.none
        and options.nan == KEEP_NAN
    )


cdef inline bint is_carrier(const Format* f, Carrier carrier) noexcept nogil:
    return f.mantissa_bits == carrier.mantissa_bits and has_exponent_of(f, carrier)


cdef inline bint has_exponent_of(const Format* f, Carrier carrier) noexcept nogil:
    cdef int bits = carrier.exponent_bits
    return f.exponent_bits == bits and f.bias == (1 << bits - 1) - 1 and is_ieee(f[0])


cdef inline int size_of(Carrier carrier) noexcept nogil:
    return (1 + carrier.exponent_bits + carrier.mantissa_bits) // 8


cdef inline int64_t lowest_integer(const Format* f) noexcept nogil:
    return <int64_t>~max_code(f[0]) if f.is_signed else 0


cdef inline uint64_t largest_as_double_bits(const Format* f) noexcept nogil:
    cdef double largest = max_code(f[0]) + f.is_signed
    cdef uint64_t bits
    if f.kind == Kind.floating:
        return (max_code(f[0]) << 52 - f.mantissa_bits) + (<uint64_t>(1023 - f.bias) << 52)
    memcpy(&bits, &largest, 8)
    return bits


cdef bint holds_all(const Format* wide, const Format* narrow) noexcept nogil:
    """Whether `wide` has every value of `narrow`, Inf, NaN and -0 included."""
    cdef bint is_float = narrow.kind == Kind.floating
    if narrow.is_signed and not wide.is_signed:
        return False
    if wide.kind != Kind.floating:
        return not is_float and max_code(narrow[0]) <= max_code(wide[0])
    cdef int precision = narrow.mantissa_bits + 1 if is_float else narrow.bits - narrow.is_signed
    cdef int finest = min_exponent(narrow[0]) - narrow.mantissa_bits if is_float else 0
    return (
        precision <= wide.mantissa_bits + 1
        and finest >= min_exponent(wide[0]) - wide.mantissa_bits
        and largest_as_double_bits(narrow) <= largest_as_double_bits(wide)
        and narrow.has_inf <= wide.has_inf
        and narrow.has_nan <= wide.has_nan
        and narrow.has_zero <= wide.has_zero
        and narrow.has_negative_zero <= wide.has_negative_zero
    )


cdef void start_plan(Plan* plan, Abilities abilities, int source_size) noexcept nogil:
    plan.abilities, plan.count, plan.source_size, plan.result_size = abilities, 0, source_size, source_size
    plan.is_random = plan.rejects = False
    plan.key = plan.offset = 0


cdef Stage* add(Plan* plan, Action action, int result_size, bint source_signed=False) except NULL:
    if plan.count == MAX_STAGES:
        raise RuntimeError("A plan needs more stages than it has room for. This is a fault in dtypes.")
    cdef Stage* stage = &plan.stages[plan.count]
    stage.action, stage.source_size, stage.result_size = action, plan.result_size, result_size
    stage.source_signed, stage.rejects, stage.loading, stage.shortcut = source_signed, False, PLAIN, NO_SHORTCUT
    plan.count += 1
    plan.result_size = result_size
    return stage


cdef Stage* add_range(Plan* plan, Action action, const Format* source, const Format* target) except NULL:
    cdef Stage* stage = add(plan, action, 1 if action == CHECK_RANGE else target.itemsize, source.is_signed)
    stage.lowest = max(lowest_integer(source), lowest_integer(target))
    stage.highest = min(max_code(source[0]), max_code(target[0]))
    stage.code_mask = low_bits(target.bits)
    return stage


cdef int add_standard_integer(Plan* plan, const Format* source) except -1:
    """Make an integer fill its item. Any non-zero byte is a true bool."""
    if source.kind == Kind.boolean:
        add_range(plan, CLAMP, source, source)
    elif source.bits < 8 * source.itemsize:
        add_range(plan, EXTEND, source, source)


cdef int add_code_check(Plan* plan, const Format* stored, const Format* source) except -1:
    """From integers of type `stored` to codes of `source`, rejecting any that is no code."""
    cdef Format codes = Format(Kind.integer, source.bits, source.itemsize, False, 0, 0, 0, 0, 0, 0, True)
    if stored.is_signed or stored.bits != codes.bits or stored.itemsize != codes.itemsize:
        add_standard_integer(plan, stored)
        add_range(plan, CLAMP, stored, &codes).rejects = True
        plan.rejects = True


cdef Shortcut shortcut_for(
    Abilities abilities, Action action, Loading loading, Carrier carrier, const Format* target, Options options
) noexcept nogil:
    cdef bint saturates = options.saturation != Saturation.none
    cdef bint from_single = carrier.mantissa_bits == SINGLE.mantissa_bits
    # Tables are the quicker only where they need not fold their source first.
    cdef bint prefers_tables = abilities.looks_up and loading == PLAIN and fits_tables(target)
    if abilities.narrow_lanes and fits_floats(target) and goes_by_floats(abilities, action, carrier, options):
        if not (prefers_tables and carrier.mantissa_bits == BRAIN.mantissa_bits):
            return BY_FLOATS
    if action == ROUND_RANDOMLY and abilities.narrow_lanes and from_single:
        return TOP_HALF if is_carrier(target, BRAIN) and not saturates else NO_SHORTCUT
    if action != ROUND:
        return NO_SHORTCUT
    if abilities.looks_up and carrier.mantissa_bits == BRAIN.mantissa_bits and fits_tables(target):
        return BY_TABLES
    if abilities.converts_to_fp8 and from_single and options.rounding == Rounding.nearest_even:
        if is_carrier(target, BRAIN) and not saturates:
            return TO_BFLOAT16
        if options.saturation != Saturation.finite and (is_same(target, &E4M3) or is_same(target, &E5M2)):
            return TO_E5M2 if target.has_inf else TO_E4M3
        if fits_floats(target) and target.exponent_bits > 1 and target.has_negative_zero:
            return BY_FLOATS
        if target.kind == Kind.integer and target.bits <= 16:
            return BY_FLOATS
    return NO_SHORTCUT


cdef inline bint fits_floats(const Format* f) noexcept nogil:
    """A tie needs a mantissa bit to go to even, and all must stay normal in float32 when it is scaled to steps."""
    cdef bint is_small = f.kind == Kind.floating and f.bits <= 8 and f.is_signed and f.has_zero
    return is_small and 1 <= f.mantissa_bits <= 5 and f.exponent_bits <= 6 and -90 < min_exponent(f[0]) < 20


cdef inline bint goes_by_floats(Abilities abilities, Action action, Carrier carrier, Options options) noexcept nogil:
    if action == ROUND_RANDOMLY:
        return carrier.mantissa_bits == SINGLE.mantissa_bits
    if action != ROUND or options.rounding != Rounding.nearest_even:
        return False
    if carrier.mantissa_bits == HALF.mantissa_bits:
        return abilities.converts_float16
    return carrier.mantissa_bits == BRAIN.mantissa_bits


cdef inline bint fits_tables(const Format* f) noexcept nogil:
    """`NarrowingTables` count 64 binades of bfloat16, from a normal one below the format's subnormals."""
    cdef int lowest_exponent = 127 + min_exponent(f[0]) - SUBNORMAL_BINADES
    cdef bint is_small = f.bits <= 8 and 1 <= f.mantissa_bits <= 3 and 2 <= f.exponent_bits <= 5
    return is_small and f.is_signed and 0 < lowest_exponent < 192


cdef Stage* add_rule(
    Plan* plan, Action action, Loading loading, Carrier carrier, const Format* target, Options options
) except NULL:
    cdef Stage* stage = add(plan, action, 1 if action == CHECK_EXACT else target.itemsize)
    stage.loading, stage.mantissa_bits = loading, target.mantissa_bits
    stage.shortcut = shortcut_for(plan.abilities, action, loading, carrier, target, options)
    stage.rule = make_rule(carrier, target[0], options.rounding, options.saturation)
    if options.nan == NAN_TO_CODE:
        stage.rule.for_nan = options.nan_code
    plan.is_random |= action == ROUND_RANDOMLY
    return stage


cdef Carrier add_widening(Plan* plan, const Format* source, bint to_double) except *:
    """To float32 where that is exact and allowed, else to float64. A 64-bit integer is rounded to odd."""
    cdef Options to_odd = default_options()
    cdef Carrier carrier
    if source.kind != Kind.floating:
        if source.bits == 64:
            to_odd.rounding = Rounding.to_odd
            add_rule(plan, ROUND, INTEGERS, DOUBLE, &FLOAT64, to_odd).source_signed = source.is_signed
            return DOUBLE
        carrier = DOUBLE if to_double or source.bits > 24 else SINGLE
        add(plan, INTEGER_TO_FLOAT, size_of(carrier), source.is_signed)
        return carrier

    if source.bits == 64:
        return DOUBLE
    if is_carrier(source, HALF) and plan.abilities.converts_float16:
        add(plan, WIDEN_FLOAT16, 4)
    elif not is_carrier(source, SINGLE):
        carrier = SINGLE if can_decode(source[0], SINGLE) else DOUBLE
        add(plan, SHIFT_LEFT if has_exponent_of(source, SINGLE) else DECODE, size_of(carrier)).decoder = (
            make_decoder(source[0], carrier)
        )
    if to_double and plan.result_size == 4:
        add(plan, RESIZE_FLOAT, 8)
    return DOUBLE if plan.result_size == 8 else SINGLE


cdef inline bint fits_half_lanes(Carrier half, const Format* target, int spare) noexcept nogil:
    # An integer's grid shrinks to fit any carrier, so can_carry alone would accept too much.
    if target.kind != Kind.floating and target.bits - target.is_signed + spare > half.mantissa_bits:
        return False
    return can_carry(half, target[0], spare)


cdef inline bint fits_folded(const Format* target, Options options) noexcept nogil:
    """Whether it is all the same that float32 makes Inf of the largest values, and zero of the smallest."""
    cdef bint is_nearest = options.rounding in (Rounding.nearest_even, Rounding.nearest_away)
    if not (is_nearest and target.kind == Kind.floating and target.is_signed and target.has_zero):
        return False
    return (
        options.saturation != Saturation.finite and target.mantissa_bits + 2 <= FOLDED_MANTISSA
        and min_exponent(target[0]) - target.mantissa_bits >= -133 and largest_as_double_bits(target) >> 52 < 1023 + 128
    )


cdef Stage* add_rounding(
    Plan* plan, Action action, const Format* source, const Format* target, Options options
) except NULL:
    """Rounding or checking by the core, on the narrowest lanes that keep it exact."""
    cdef bint narrow = plan.abilities.narrow_lanes and action != ROUND_RANDOMLY
    cdef Carrier carrier = Carrier(source.exponent_bits, source.mantissa_bits)
    cdef Stage* stage
    if source.kind != Kind.floating and source.bits == 64 and is_carrier(target, DOUBLE):
        stage = add_rule(plan, action, INTEGERS, DOUBLE, target, options)
        stage.source_signed = source.is_signed
        return stage
    if narrow and (is_carrier(source, HALF) or is_carrier(source, BRAIN)) and fits_half_lanes(carrier, target, 0):
        return add_rule(plan, action, PLAIN, carrier, target, options)

    cdef bint to_double = options.nan == NAN_TO_VALUE or not can_carry(SINGLE, target[0], 0)
    if narrow and source.kind != Kind.floating and source.bits >= 32 and target.mantissa_bits <= 14 and not to_double:
        # Folding leaves 17 bits or more.
        add(plan, INTEGER_TO_FLOAT, 4, source.is_signed).loading = FOLDED
        carrier = SINGLE
    elif narrow and action == ROUND and is_carrier(source, DOUBLE) and not to_double and fits_folded(target, options):
        add(plan, RESIZE_FLOAT, 4).loading = FOLDED
        carrier = SINGLE
    else:
        carrier = add_widening(plan, source, to_double)
    if options.nan == NAN_TO_VALUE:
        add(plan, REPLACE_NAN, 8).replacement = options.nan_value
    cdef Carrier half = Carrier(carrier.exponent_bits, carrier.mantissa_bits - 4 * size_of(carrier))
    if narrow and action == ROUND and size_of(carrier) == 4 and is_carrier(target, BRAIN):
        stage = add_rule(plan, action, HALVES, half, target, options)
        if options.saturation == Saturation.none:
            stage.rule.target = Target.top_bits
        return stage
    if narrow and fits_half_lanes(half, target, 2):
        return add_rule(plan, action, FOLDED, half, target, options)
    return add_rule(plan, action, PLAIN, carrier, target, options)


cdef bint add_hardware_conversion(Plan* plan, const Format* source, const Format* target) except -1:
    """With default keywords, the processor's own conversions round as the core does."""
    if is_carrier(target, SINGLE) or is_carrier(target, DOUBLE):
        if source.kind != Kind.floating:
            add(plan, INTEGER_TO_FLOAT, target.itemsize, source.is_signed)
        elif size_of(add_widening(plan, source, target.bits == 64)) != target.itemsize:
            add(plan, RESIZE_FLOAT, 4)
        return True
    if is_same(target, &E8M0) and is_carrier(source, SINGLE) and plan.abilities.narrow_lanes:
        add(plan, NEAREST_POWER, 1)
        return True
    cdef bint may_fold = plan.abilities.narrow_lanes or not is_carrier(source, DOUBLE)
    if is_carrier(target, HALF) and plan.abilities.converts_float16 and may_fold:
        # An integer that float32 would round is far beyond float16's range.
        if source.kind != Kind.floating:
            add(plan, INTEGER_TO_FLOAT, 4, source.is_signed)
        elif size_of(add_widening(plan, source, False)) == 8:
            add(plan, RESIZE_FLOAT, 4).loading = FOLDED if is_carrier(source, DOUBLE) else PLAIN
        add(plan, NARROW_TO_FLOAT16, 2)
        return True
    return False


cdef bint add_float_to_integer(Plan* plan, const Format* source, const Format* target, Options options) except -1:
    """Where the processor's conversion to int32 or int64 has the mode and the range."""
    cdef int magnitude_bits = target.bits - target.is_signed
    cdef bint truncates = options.rounding == Rounding.toward_zero
    if target.kind == Kind.floating or magnitude_bits == 64 or options.nan != KEEP_NAN:
        return False
    if not (plan.abilities.converts_to_integers and (truncates or options.rounding == Rounding.nearest_even)):
        return False
    add_widening(plan, source, magnitude_bits > 31)
    cdef Stage* stage = add_range(plan, FLOAT_TO_INTEGER, target, target)
    stage.truncates, stage.rejects = truncates, source.has_nan
    plan.rejects |= stage.rejects
    return True


cdef int add_conversion(Plan* plan, const Format* source, const Format* target, Options options) except -1:
    """From items of `source` to codes of `target`. No stage at all means a copy."""
    if not source.has_nan:
        options.nan = KEEP_NAN
    if options.nan != NAN_TO_VALUE and holds_all(target, source):
        options.rounding = Rounding.nearest_even
        if not source.has_inf:
            options.saturation = Saturation.none
        if is_default(options) and source.bits == 8 * source.itemsize and is_same(source, target):
            return 0

    if source.kind != Kind.floating:
        add_standard_integer(plan, source)
        if target.kind != Kind.floating:
            add_range(plan, CLAMP, source, target)
            return 0
    if is_default(options) and add_hardware_conversion(plan, source, target):
        return 0
    if source.kind == Kind.floating and add_float_to_integer(plan, source, target, options):
        return 0
    cdef Action action = ROUND_RANDOMLY if options.rounding == Rounding.stochastic else ROUND
    cdef bint rejects = source.has_nan and not target.has_nan and options.nan == KEEP_NAN
    add_rounding(plan, action, source, target, options).rejects = rejects
    plan.rejects |= rejects


cdef inline bint is_same(const Format* a, const Format* b) noexcept nogil:
    return (
        a.kind == b.kind and a.bits == b.bits and a.mantissa_bits == b.mantissa_bits and a.bias == b.bias
        and holds_all(a, b)
    )


cdef int add_exactness(Plan* plan, const Format* source, const Format* target) except -1:
    if source.kind != Kind.floating:
        add_standard_integer(plan, source)
        if target.kind != Kind.floating:
            add_range(plan, CHECK_RANGE, source, target)
            return 0
    add_rounding(plan, CHECK_EXACT, source, target, default_options())
