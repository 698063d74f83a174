"""From a row of ggml's types to the constants of its loops, and what its search tries."""

from libc.math cimport INFINITY, nextafterf

from dtypes._fast.plan.ggml cimport *
from dtypes._fast.plan.scaling cimport Grid

import itertools

from dtypes._formats.ggml import Field

cdef dict KINDS = {
    "float16": HALVES, "float32": SINGLES, "float8_e8m0fnu": POWERS, "float8_e4m3fn": MINIFLOATS, None: TWO_LEVELS
}
cdef dict RULES = {"half_up": HALF_UP, "half_away": HALF_AWAY, "nearest_entry": NEAREST_ENTRY}


def steps(first, last, count):
    return [first + (last - first) * i / (count - 1) for i in range(count)]


def reaches(*values):
    return [(value, 0) for value in values]


def ranges(highest, beyond):
    """Each end of a group's range falls so many steps beyond the last code."""
    return [(highest + below + above, -below) for below, above in itertools.product(beyond, repeat=2)]


# The grids to fit, without importance and with.
FITS = {
    "q8_0": (reaches(*steps(-128.3, -120, 10)),) * 2,
    "q4_0": (reaches(*steps(-9, -6.6, 9), 7.2), reaches(*steps(-10.5, -6, 14), 6.8, 7.4)),
    "q5_0": (reaches(*steps(-17, -13.5, 11), 15.1), reaches(*steps(-18.5, -12.5, 16), 14.5, 15.1)),
    "q3_k": (reaches(*steps(-4.8, -2.9, 7), 3.1), reaches(*steps(-5.6, -2.7, 10), 2.8, 3.4)),
    "q6_k": (reaches(*steps(-32.5, -28, 10)), reaches(*steps(-33, -27, 13))),
    "iq4_nl": (
        reaches(*steps(-150, -95, 12), *steps(100, 128, 6)), reaches(*steps(-170, -90, 17), *steps(90, 145, 11))
    ),
    "q2_k": (ranges(3, (-0.1, 0.25, 0.6)), ranges(3, (-0.15, 0.15, 0.5, 1))),
    "q4_k": (ranges(15, (-0.3, 0.05, 0.45)), ranges(15, steps(-0.7, 0.6, 4))),
    "q5_k": (ranges(31, (-0.75, -0.25, 0.25)), ranges(31, steps(-0.9, 0.6, 4))),
    "q4_1": (ranges(15, (-0.3, 0.05, 0.45)), ranges(15, steps(-0.8, 0.7, 6))),
    "q5_1": (ranges(31, (-0.75, -0.25, 0.25)), ranges(31, steps(-1.1, 0.7, 6))),
}
FITS["iq4_xs"] = FITS["iq4_nl"]
# What to store: the fitted numbers alone, unless they are coarse. Then also others, by their codes or a factor.
NEIGHBOURS = {
    "q2_k": [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)],
    "ggml_mxfp4": [(0.5, 0), (2, 0)],
    "ggml_nvfp4": [(factor, 0) for factor in (0.86, 0.93, 1.07, 1.15, 1.24, 1.33, 1.43, 1.54, 1.65)],
    **dict.fromkeys(("q3_k", "q4_k", "q5_k", "iq4_xs"), [(0, 0), (-1, 0), (1, 0)]),
}


cdef int set_integers(Integers* integers, numbers, row, bint are_elements) except -1:
    cdef Picker* picker
    count = row.values if are_elements else row.values // row.group
    integers.flip, integers.zero = numbers.flip, numbers.zero
    integers.lowest, integers.highest = min(numbers.values), max(numbers.values)
    integers.count = len({field.place for field in numbers.fields})
    for level in range(integers.count):
        picker = &integers.fields[level]
        fields = [field for field in numbers.fields if bool(field.place) == level]
        for slot in range(SLOTS if are_elements else 1):
            found = {}
            for lane, field in itertools.product(range(min(SLOT, count)), fields):
                block, number = divmod(slot * SLOT + lane, count)
                if number in field.numbers:
                    found[lane] = field, *divmod(8 * block * row.nbytes + field.position(number), 8)
            picker.starts[slot] = min([byte for _, byte, _ in found.values()])
            for lane, (field, byte, shift) in found.items():
                picker.order[lane] = 0x80800080 | byte - picker.starts[slot] << 8
                picker.factors[slot][lane] = 1 << 8 - shift + field.place
                picker.masks[lane] = (1 << field.width) - 1 << field.place
    return 0


cdef int set_pieces(BlockType* type, row) except -1:
    groups = row.values // row.group
    parts = [(0, row.values, row.elements.fields), (SCALE_ROW, groups, row.scales.fields)]
    if row.offsets:
        parts.append((OFFSET_ROW, groups, row.offsets.fields))
    if row.outer is not None:
        parts.append((OUTER_ROW, type.float_count, [Field(row.outer, 16)]))
    pieces = sorted([
        (8 * block * row.nbytes + field.position(number), first + block * count + number, field)
        for block in range(SPAN // row.values)
        for first, count, fields in parts for field in fields for number in field.numbers if number < count
    ])
    type.span_bytes = SPAN // row.values * row.nbytes
    if type.span_bytes > 4 * MOST_WORDS or len(pieces) > 3 * SPAN:
        raise RuntimeError("A block type has more bits than there is room for. This is a fault in dtypes.")
    for index, (position, number, field) in enumerate(pieces):
        type.pieces[index] = Piece(number, (1 << field.width) - 1, field.place, position % 32)
        type.word_ends[position // 32] = index + 1
    return 0


cdef int set_floats(BlockType* type, row, scale_type) except -1:
    type.scale_kind, type.float_bytes = KINDS[row.scales.type], scale_type.itemsize
    if row.outer is None:
        type.floats_at, type.float_count = row.scales.fields[0].offset, row.values // row.group
    else:
        type.floats_at, type.float_count = row.outer, 1
    type.float_count += type.has_offsets
    for byte in range(256):
        # To ggml, this E4M3 has no sign, and its one NaN is zero.
        exponent, mantissa = byte >> 3 & 15, byte & 7
        minifloat = (mantissa + 8 * bool(exponent)) * 2.0 ** (max(exponent, 1) - 10) * (byte != 0x7F)
        type.scale_of_byte[byte] = 2.0 ** (byte - 128) if type.scale_kind == POWERS else minifloat
    type.grid = Grid(scale_type.max, 128 - scale_type.bias << 23, 23 - scale_type.mantissa_bits)
    type.largest_float = scale_type.max * (1 + scale_type.eps / 4)
    return 0


cdef GgmlConstants ggml_constants(scheme, Codebook* codebook, bint searches):
    cdef GgmlConstants constants = GgmlConstants.__new__(GgmlConstants)
    cdef BlockType* type = <BlockType*>((<size_t>constants.room + 63) // 64 * 64)
    constants.type = type
    row = scheme.ggml
    type.values, type.nbytes, type.group, type.has_offsets = row.values, row.nbytes, row.group, bool(row.offsets)
    set_floats(type, row, scheme.scale_type)
    set_integers(&type.elements, row.elements, row, True)
    if row.outer is not None:
        set_integers(&type.scales, row.scales, row, False)
        set_integers(&type.offsets, row.offsets or row.scales, row, False)
    if row.elements.entries:
        type.entries = codebook
        for node in range(16):  # a tie goes toward zero
            if codebook.thresholds[node] < 0:
                codebook.thresholds[node] = nextafterf(codebook.thresholds[node], -INFINITY)
    if not row.rule:
        return constants

    set_pieces(type, row)
    type.rule, type.reach = RULES.get(row.rule, SEARCH), row.reach
    type.searches = searches or type.rule == SEARCH
    neighbours = NEIGHBOURS.get(scheme.name, [(1 if row.outer is None else 0, 0)])
    for side, fits in enumerate(FITS.get(scheme.name, ([], []))):
        type.tries[side].fits, type.tries[side].neighbours = len(fits), len(neighbours)
        for index, (reach, shift) in enumerate(fits):
            type.tries[side].fit[index] = Fit(reach, shift)
        for index, (scale, offset) in enumerate(neighbours):
            type.tries[side].neighbour[index] = Neighbour(scale, offset)
    return constants
