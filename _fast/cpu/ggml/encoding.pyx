"""Quantises into ggml's blocks on the CPU, a batch at a time."""

from libc.string cimport memcpy, memset

from dtypes._fast.cpu.ggml.decoding cimport DecoderScratch, Writer, open_writer, write_batch
from dtypes._fast.cpu.isa cimport ggml_loops
from dtypes._fast.cpu.loops.ggml_interface cimport GGML_BATCH, Lanes
from dtypes._fast.cpu.threads cimport run_tasks
from dtypes._fast.cpu.values cimport Values, open_scalable, read_values, values_buffer_size
from dtypes._fast.plan.ggml cimport BlockType

ctypedef struct Job:
    const BlockType* type
    Values x, importance
    size_t count, chunk
    size_t importance_at  # its buffer's offset
    bint is_weighted
    char* codes  # NULL for a round trip
    Writer writer
    size_t searched  # the chunk that was rejected
    Py_ssize_t* overflow  # where to say which value's block, or NULL

ctypedef struct Scratch:
    Lanes lanes
    char[2][4 * GGML_BATCH] padded
    DecoderScratch decoder
    char[64] values  # and on, as far as they need


cdef inline const char* whole_vectors(const char* x, size_t n, size_t size, char* room) noexcept nogil:
    if n == GGML_BATCH:
        return x
    memset(room + n * size, 0, (GGML_BATCH - n) * size)
    return <char*>memcpy(room, x, n * size)


cdef bint encode_chunk(const void* erased, size_t number, char* memory) noexcept nogil:
    cdef const Job* job = <const Job*>erased
    cdef const BlockType* type = job.type
    cdef Scratch* scratch = <Scratch*>memory
    cdef size_t start = (job.searched + number) * job.chunk, count = min(job.chunk, job.count - start)
    cdef size_t done = 0, n
    cdef size_t x_size = job.x.plan.result_size, weight_size = job.importance.plan.result_size if job.is_weighted else 0
    cdef const char* x = read_values(&job.x, start, count, scratch.values)
    cdef const char* weights = NULL
    cdef char* codes
    cdef char* blocks
    cdef Py_ssize_t beyond
    if job.is_weighted:
        weights = read_values(&job.importance, start, count, scratch.values + job.importance_at)
    while n := min(<size_t>GGML_BATCH, count - done):
        codes = job.codes + (start + done) // type.values * type.nbytes if job.codes else NULL
        # What a batch spills, the next one overwrites.
        blocks = codes if codes and done + 2 * GGML_BATCH <= count else &scratch.decoder.blocks[0]
        beyond = ggml_loops.encode(
            type, whole_vectors(x + done * x_size, n, x_size, scratch.padded[0]), x_size,
            whole_vectors(weights + done * weight_size, n, weight_size, scratch.padded[1]) if weights else NULL,
            weight_size, n, &scratch.lanes, blocks,
        )
        if beyond >= 0:
            if job.overflow:
                job.overflow[0] = start + done + beyond
            return True
        if not codes:
            write_batch(&job.writer, blocks, start + done, n, &scratch.decoder)
        elif blocks != codes:
            memcpy(codes, blocks, n // type.values * type.nbytes)
        done += n
    return False


cdef bint quantize(const Quantization* call, View x, View importance, Parts q) except -1:
    cdef Job job
    job.type, job.count, job.is_weighted = call.ggml, x.count(), importance is not None
    job.searched, job.overflow = 0, <Py_ssize_t*>NULL
    if not job.count:
        return False
    open_scalable(&job.x, x, NULL)
    job.chunk = max(job.x.chunk // GGML_BATCH, <size_t>1) * GGML_BATCH
    cdef size_t size = values_buffer_size(&job.x, min(job.chunk, job.count))
    if job.is_weighted:
        open_scalable(&job.importance, importance, NULL)
        job.importance_at = size
        size += values_buffer_size(&job.importance, min(job.chunk, job.count))
    job.codes = <char*>NULL if q.codes is None else q.codes.data
    if q.codes is None:
        open_writer(&job.writer, job.type, None, q.values, call.limit)

    cdef size_t traffic = job.count * (48 if job.type.searches else 8)
    cdef size_t chunks = (job.count - 1) // job.chunk + 1
    cdef Py_ssize_t rejected = run_tasks(encode_chunk, &job, chunks, traffic, sizeof(Scratch) + size)
    if rejected >= 0:
        job.searched, job.overflow = rejected, &q.overflow
        run_tasks(encode_chunk, &job, 1, 0, sizeof(Scratch) + size)
    return rejected >= 0
