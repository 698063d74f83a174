set(FAST_DIR ${CMAKE_CURRENT_SOURCE_DIR})

# Cython finds dtypes._fast.*.pxd by package path, so the build tree links this folder there.
set(PACKAGE_ROOT ${CMAKE_BINARY_DIR}/package)
file(MAKE_DIRECTORY ${PACKAGE_ROOT}/dtypes)
file(CREATE_LINK ${FAST_DIR} ${PACKAGE_ROOT}/dtypes/_fast SYMBOLIC)

set(CYTHON_DIRECTIVES
    language_level=3,boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False)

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

add_cython_module(format format.pyx)
add_cython_module(lookup lookup.pyx)

install(DIRECTORY include DESTINATION dtypes)
