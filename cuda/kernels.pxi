# The declarations of kernels.h, and of what we use of the CUDA runtime.

cdef extern from "cuda_runtime_api.h" nogil:
    ctypedef enum cudaError_t:
        cudaSuccess
        cudaErrorInsufficientDriver
        cudaErrorNoDevice
        cudaErrorNoKernelImageForDevice

    enum cudaDeviceAttr:
        cudaDevAttrComputeCapabilityMajor
        cudaDevAttrGlobalMemoryBusWidth
        cudaDevAttrMemoryClockRate

    enum cudaMemcpyKind:
        cudaMemcpyDeviceToHost

    enum cudaStreamCaptureStatus:
        cudaStreamCaptureStatusNone

    ctypedef void* cudaStream_t
    const int CUDART_VERSION

    const char* cudaGetErrorName(cudaError_t)
    const char* cudaGetErrorString(cudaError_t)
    cudaError_t cudaGetDeviceCount(int*)
    cudaError_t cudaSetDevice(int)
    cudaError_t cudaDeviceGetAttribute(int*, cudaDeviceAttr, int device)
    cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus*)
    cudaError_t cudaStreamSynchronize(cudaStream_t)
    cudaError_t cudaMemsetAsync(void*, int, size_t, cudaStream_t)
    cudaError_t cudaMemcpyAsync(void*, const void*, size_t, cudaMemcpyKind, cudaStream_t)


cdef extern from "kernels.h" namespace "dtypes" nogil:
    ctypedef struct Divisor "dtypes::Divisor<uint64_t>":
        pass

    Divisor divisor(uint64_t)

    enum:
        MAX_AXES
        MAILBOXES
        REPORT_PARTS

    ctypedef struct Array:
        char* data
        int itemsize, ndim
        bint aligned
        int packed_bits
        uint64_t row_length
        Divisor[MAX_AXES] shape
        int64_t[MAX_AXES] strides

    ctypedef struct Program:
        int count
        int[2] scales_at
        uint64_t key, offset
        Stage[MAX_STAGES] stages

    ctypedef struct Extent:
        uint32_t above, below

    ctypedef struct Findings:
        int64_t first_rejected
        Extent extent

    ctypedef struct Mailbox:
        Findings findings
        Errors[REPORT_PARTS] parts

    ctypedef struct ConversionJob:
        Program program
        Array x, out
        uint64_t count
        Mailbox* mailbox

    ctypedef struct Scales:
        Array array, zero_points
        char* global_scale "global"
        Blocks blocks
        SchemeRule rule
        Codebook codebook
        bint one_scale, global_divides
        float limit

    ctypedef struct ComparisonJob:
        ConversionJob x, approximation
        Scales scales
        double low, high

    cudaError_t find_mailboxes(Mailbox**)
    void complete_scales(Scales&, const Format&)
    cudaError_t launch_conversion(ConversionJob&, cudaStream_t)
    cudaError_t launch_scan(const ConversionJob&, bint both_sides, cudaStream_t)
    cudaError_t launch_tensor_scales(const Scales&, uint64_t, const Mailbox*, uint32_t amax, cudaStream_t)
    cudaError_t launch_quantize(ConversionJob&, const Scales&, cudaStream_t)
    cudaError_t launch_stored(ConversionJob&, const Scales&, cudaStream_t)
    cudaError_t launch_comparison(const ComparisonJob&, cudaStream_t)
