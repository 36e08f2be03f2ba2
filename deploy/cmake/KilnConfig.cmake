# find_package(Kiln): finds the `kiln` program, and defines kiln_add_model.
#
#     kiln_add_model(NAME MODEL [SOURCE] [TARGETS TARGET...] [OPTIONS FLAG...] [DEPENDS FILE...])
#
# It makes the static library NAME, with the header NAME.h. Relative paths start from the current
# source folder. KILN_TARGETS and KILN_OPTIONS apply to every model.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Kiln_FOUND FALSE)
  set(Kiln_NOT_FOUND_MESSAGE "kiln_add_model needs CMake 3.20 or later")
  return()
endif()
cmake_policy(VERSION 3.20...3.25)

# The program runs on the build machine, so a cross build's sysroot is not searched.
find_program(
  KILN_EXECUTABLE kiln
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../bin"
  NO_CMAKE_FIND_ROOT_PATH
)
if(NOT KILN_EXECUTABLE)
  set(Kiln_FOUND FALSE)
  set(Kiln_NOT_FOUND_MESSAGE "the program kiln was not found; set KILN_EXECUTABLE to its path")
  return()
endif()

set(KILN_TARGETS "" CACHE STRING "Targets of kiln's models; empty for a portable list")
set(KILN_OPTIONS "" CACHE STRING "Flags of `kiln compile` for every model, as a list")

function(_kiln_portable_targets result)
  string(TOLOWER "${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_SIZEOF_VOID_P}" platform)
  if(platform MATCHES "^linux (x86_64|amd64) 8$")
    set(${result} x86-64 x86-64-v3 x86-64-v4 PARENT_SCOPE)
  elseif(platform MATCHES "^linux (aarch64|arm64) 8$")
    set(${result} aarch64 PARENT_SCOPE)
  else()
    set(${result} generic PARENT_SCOPE)
  endif()
endfunction()

function(kiln_add_model name model)
  cmake_parse_arguments(PARSE_ARGV 2 given "SOURCE" "" "TARGETS;OPTIONS;DEPENDS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "kiln_add_model(${name}): unexpected '${given_UNPARSED_ARGUMENTS}'\n"
                        "  flags of `kiln compile` go after OPTIONS")
  endif()
  if(given_TARGETS)
    set(targets ${given_TARGETS})
  elseif(KILN_TARGETS)
    set(targets ${KILN_TARGETS})
  else()
    _kiln_portable_targets(targets)
  endif()
  list(JOIN targets "," targets)

  # kiln's binaries are for Linux, and `generic` ones for the daemon's own architecture.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/kiln/${name}")
  file(MAKE_DIRECTORY "${folder}")
  if(given_SOURCE OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR targets MATCHES "^(generic$|cortex)")
    set(files "${folder}/${name}.c" "${folder}/${name}_weights.c")
    set(form --emit c -o "${folder}")
    if(NOT CMAKE_C_COMPILER_LOADED)
      message(FATAL_ERROR "kiln_add_model(${name}): this model is built from C source\n"
                          "  add C to the languages of project()")
    endif()
    add_library(${name} STATIC ${files})
  else()
    set(files "${folder}/${name}.a")
    set(form --emit a -o "${files}")
    add_library(${name} STATIC IMPORTED GLOBAL)
    set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${files}")
  endif()
  target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  if(NOT MSVC)
    target_link_libraries(${name} INTERFACE m)
  endif()

  # kiln leaves an unchanged artifact alone, so a stamp records that it is up to date.
  cmake_path(ABSOLUTE_PATH model)
  set(stamp "${folder}/${name}.stamp")
  add_custom_command(
    OUTPUT "${stamp}"
    BYPRODUCTS ${files} "${folder}/${name}.h"
    COMMAND "${KILN_EXECUTABLE}" compile "${model}" ${form} --name ${name} --target ${targets}
            --depfile "${folder}/${name}.d" --depfile-target "${stamp}"
            ${KILN_OPTIONS} ${given_OPTIONS}
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    DEPENDS "${model}" "${KILN_EXECUTABLE}" ${given_DEPENDS}
    DEPFILE "${folder}/${name}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${name}"
    VERBATIM
  )
  add_custom_target(${name}_model ALL DEPENDS "${stamp}")
  add_dependencies(${name} ${name}_model)
endfunction()
