# Test code is not what the tests measure, and builds several times faster unoptimised.
add_compile_options(-O0)
add_compile_definitions(DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

add_library(doctest_main OBJECT unit/main.cc)

# Makes `<folder>_tests` from unit/<folder>/ and the shared helpers in support/<folder>/.
function(xlfs_unit_tests folder)
  file(GLOB_RECURSE helpers CONFIGURE_DEPENDS support/${folder}/*.cc)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${folder}/*.cc)
  if(helpers)
    add_library(${folder}_support STATIC ${helpers})
    xlfs_compile_by_folder(${folder}_support)
    target_compile_options(${folder}_support PRIVATE -O1)
    target_link_libraries(${folder}_support PUBLIC xlfs_${folder} ${ARGN})
  else()
    add_library(${folder}_support INTERFACE)
    target_link_libraries(${folder}_support INTERFACE xlfs_${folder} ${ARGN})
  endif()
  add_executable(${folder}_tests ${sources})
  xlfs_compile_by_folder(${folder}_tests)
  target_link_libraries(${folder}_tests PRIVATE doctest_main ${folder}_support)
endfunction()

xlfs_unit_tests(engine)
xlfs_unit_tests(peersync engine_support)
xlfs_unit_tests(catalog engine_support)
xlfs_unit_tests(fusefs engine_support)
# Whole sites, which need two of the libraries.
add_library(xlfs_group INTERFACE)
target_link_libraries(xlfs_group INTERFACE xlfs_fusefs xlfs_peersync)
xlfs_unit_tests(group fusefs_support)

# Libraries that tests preload into the daemon. They are called before a sanitizer has started.
foreach(name crash_points other_isal skewed_clock)
  add_library(${name} MODULE support/${name}.cc)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
endforeach()

add_subdirectory(fuzz)
