cmake_minimum_required(VERSION 3.18)
project(oarlock LANGUAGES CXX)

install(DIRECTORY models/shapes DESTINATION oarlock_service/demo)

# The launch loop and the CPU kernels: one plain shared library, loaded through ctypes.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra -fno-math-errno -fno-strict-aliasing)
find_package(Threads REQUIRED)

set(backends engine/oarlock/backends)
file(GLOB kernel_sources CONFIGURE_DEPENDS ${backends}/cpu/kernels/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "/pool\\.cpp$")
add_library(oarlock SHARED ${backends}/launch.cpp ${backends}/meter.cpp ${backends}/cpu/kernels/pool.cpp)
target_link_libraries(oarlock PRIVATE Threads::Threads)
install(TARGETS oarlock LIBRARY DESTINATION oarlock/backends)

# The kernels are compiled once for each instruction set. They fuse multiplications and additions only where they say
# so, since a sum must not depend on the tile that it falls in.
function(add_kernels instruction_set)
  add_library(${instruction_set} OBJECT ${kernel_sources})
  target_compile_definitions(${instruction_set} PRIVATE OARLOCK_ISA=${instruction_set})
  target_compile_options(${instruction_set} PRIVATE -ffp-contract=off ${ARGN})
  target_link_libraries(oarlock PRIVATE ${instruction_set})
  # Parsing the intrinsics and the standard library would take half of the build. A compiler cache saves more, but
  # cannot serve files that use a precompiled header. GCC forgets the pragmas there that silence its own intrinsics.
  if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${instruction_set} PRIVATE <array> <bit> <cmath> ${backends}/cpu/kernels/simd.h)
    target_compile_options(${instruction_set} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
  endif()
endfunction()

# The portable build comes first: of a library template that several builds instantiate, the linker keeps the first.
add_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
endif()
