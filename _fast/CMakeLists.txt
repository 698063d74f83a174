set(FAST_DIR ${CMAKE_CURRENT_SOURCE_DIR} CACHE INTERNAL "")

# Cython finds dtypes._fast.*.pxd by package path, so the build tree links this folder there.
set(PACKAGE_ROOT ${CMAKE_BINARY_DIR}/package CACHE INTERNAL "")
file(MAKE_DIRECTORY ${PACKAGE_ROOT}/dtypes)
file(CREATE_LINK ${FAST_DIR} ${PACKAGE_ROOT}/dtypes/_fast SYMBOLIC)

set(CYTHON_DIRECTIVES
    language_level=3,boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False CACHE INTERNAL "")

# Builds `source` as the module dtypes._fast.<name>, with any further arguments as compiler flags.
function(add_cython_module name source)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND Python::Interpreter -m cython --cplus --depfile -X ${CYTHON_DIRECTIVES} -I ${PACKAGE_ROOT}
            --module-name dtypes._fast.${name} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${generated}
    DEPENDS ${source}
    DEPFILE ${generated}.dep)
  python_add_library(${name} MODULE WITH_SOABI ${generated})
  target_include_directories(${name} PRIVATE ${FAST_DIR} ${FAST_DIR}/include)
  target_compile_definitions(${name} PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION)
  # A fused multiply-add would change the last bit of scale arithmetic.
  target_compile_options(${name} PRIVATE -ffp-contract=off -fno-trapping-math -fno-strict-aliasing ${ARGN})
  target_link_libraries(${name} PRIVATE Python::NumPy Threads::Threads)
  install(TARGETS ${name} DESTINATION dtypes/_fast)
endfunction()

foreach(name format lookup isa plan tiles threads strides views overlap library keywords backend cpu convert
             dlpack numpy_arrays torch_arrays tables repeats casts values quantizing dequantizing comparing scaled)
  add_cython_module(${name} ${name}.pyx)
endforeach()

# The loops rely on inlining to specialise, whatever the compiler thinks of their size.
function(add_loops isa)
  add_cython_module(loops_${isa} loops/loops.pyx -O3 -Wno-psabi ${ARGN})
  target_compile_definitions(loops_${isa} PRIVATE "CYTHON_INLINE=inline __attribute__((always_inline))")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-march=x86-64-v4 KNOWS_X86_LEVELS)
  if(NOT KNOWS_X86_LEVELS)
    message(FATAL_ERROR "${CMAKE_CXX_COMPILER} does not know -march=x86-64-v4. Name gcc 11, clang 12 or later in CXX.")
  endif()
  add_loops(avx512 -march=x86-64-v4 -mavx512vbmi -mavx512vbmi2 -mprefer-vector-width=512)
  add_loops(avx2 -march=x86-64-v3)
  add_loops(baseline -march=x86-64-v2)
else()
  add_loops(baseline)
endif()

install(DIRECTORY include DESTINATION dtypes)

set(GENERATED_CODES ${CMAKE_CURRENT_BINARY_DIR}/generated/codes.h ${CMAKE_CURRENT_BINARY_DIR}/generated/codes.pxi)
add_custom_command(
  OUTPUT ${GENERATED_CODES}
  COMMAND Python::Interpreter ${FAST_DIR}/generate_codes.py ${CMAKE_CURRENT_BINARY_DIR}/generated
  DEPENDS generate_codes.py ../dtypes/_type_table.py ../dtypes/_code_table.py)
add_custom_target(codes ALL DEPENDS ${GENERATED_CODES})
install(FILES ${GENERATED_CODES} DESTINATION dtypes/include/dtypes)
