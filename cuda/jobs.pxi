# From views and plans to the parts of a job.

cdef NativeType FLOAT32 = TYPES["float32"], FLOAT64 = TYPES["float64"]

cdef Abilities abilities = Abilities(False, True, False, True, False)


cdef int set_array(Array* array, View view, Rows rows, size_t count, const int* order=NULL) except -1:
    cdef Walk walk
    cdef uintptr_t address_bits = <uintptr_t>view.data
    cdef int axis
    make_walk(&walk, view, order)
    if walk.ndim > MAX_AXES:
        raise ValueError(f"The array has {walk.ndim} axes that do not merge. Pass a contiguous copy.")
    array.data, array.itemsize, array.ndim = walk.data, walk.itemsize, walk.ndim
    for axis in range(walk.ndim):
        array.shape[axis], array.strides[axis] = divisor(<uint64_t>walk.shape[axis]), walk.strides[axis]
        address_bits |= <uintptr_t>walk.strides[axis]
    array.aligned = address_bits % walk.itemsize == 0
    array.packed_bits, array.row_length = rows.bits, rows.length or count
    return 0


cdef int add_plan(Program* program, const Plan* plan) except -1:
    if program.count + plan.count > MAX_STAGES:
        raise RuntimeError("A program needs more stages than it has room for. This is a fault in dtypes.")
    memcpy(program.stages + program.count, plan.stages, plan.count * sizeof(Stage))
    program.count += plan.count
    if plan.is_random:
        program.key, program.offset = plan.key, plan.offset


cdef int add_cast(Program* program, const Format* source, const Format* target) except -1:
    cdef Plan plan
    plan_cast(&plan, source, target, abilities)
    return add_plan(program, &plan)


cdef int start_job(ConversionJob* job, View x, Rows rows, size_t count, const int* order=NULL) except -1:
    memset(job, 0, sizeof(ConversionJob))
    job.count, job.program.scales_at = count, [-1, -1]
    return set_array(&job.x, x, rows, count, order)


cdef int read_values(ConversionJob* job, View x, NativeType as_type) except -1:
    """Starts a job that reads x as floats. A finite value stays finite."""
    cdef Plan plan
    start_job(job, x, Rows(0, 0), x.count())
    plan_reading(&plan, &x.type.format, &as_type.format, abilities)
    add_plan(&job.program, &plan)
    return 0


cdef int add_elements(Program* program, const Quantization* call) except -1:
    """From a scaled format's codes to what `from_elements` takes."""
    return 0 if call.rule.element == Element.codebook else add_cast(program, call.element, &FLOAT32.format)


cdef int write_values(ConversionJob* job, const Quantization* call, View out) except -1:
    """Ends a job that has come as far as codes."""
    add_elements(&job.program, call)
    job.program.scales_at[1] = job.program.count
    add_cast(&job.program, &FLOAT32.format, &out.type.format)
    return set_array(&job.out, out, Rows(0, 0), job.count)


cdef int set_scales(Scales* scales, const Quantization* call, Parts q) except -1:
    memset(scales, 0, sizeof(Scales))
    set_array(&scales.array, q.scales, Rows(0, 0), q.scales.count())
    if q.global_scale is not None:
        scales.global_scale = q.global_scale.data
    if q.zero_points is not None:
        set_array(&scales.zero_points, q.zero_points, Rows(0, 0), q.zero_points.count())
    scales.global_divides, scales.codebook = q.global_divides, call.codebook[0]
    scales.blocks, scales.rule = call.blocks, call.rule
    scales.one_scale, scales.limit = call.one_scale, call.limit
    complete_scales(scales[0], call.scale[0])
    return 0
