cmake_minimum_required(VERSION 3.20)
project(dtypes LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Threads REQUIRED)

option(DTYPES_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
if(DTYPES_SANITIZE)
  set(SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${SANITIZERS};-g1;-fno-omit-frame-pointer>")
  add_link_options(${SANITIZERS})
endif()

add_subdirectory(_fast)
add_subdirectory(cuda)
