include(GNUInstallDirs)
find_program(LOWDOWN lowdown REQUIRED)

set(manual)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/man/*.md)
foreach(page IN LISTS pages)
  cmake_path(GET page STEM LAST_ONLY name)
  string(REGEX MATCH "[0-9]$" section ${name})
  add_custom_command(OUTPUT ${name} DEPENDS ${page} VERBATIM
    COMMAND ${LOWDOWN} -s -Tman --out-no-smarty -o ${name} ${page})
  list(APPEND manual ${name})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}
          DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endforeach()
set(aliases ${XLFS_HELPERS})
list(REMOVE_ITEM aliases mount.xlfs)
foreach(helper IN LISTS aliases)
  file(CONFIGURE OUTPUT ${helper}.8 CONTENT ".so man8/mount.xlfs.8\n")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${helper}.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
endforeach()
add_custom_target(manual DEPENDS ${manual})
# So that building the program is enough for `cmake --install`.
add_dependencies(xlfs manual)

set(share ${CMAKE_INSTALL_DATADIR})
install(TARGETS xlfs)
install(PROGRAMS quickstart DESTINATION ${share}/xlfs)
install(DIRECTORY monitoring DESTINATION ${share}/xlfs)
install(FILES example.toml DESTINATION ${share}/xlfs)
install(FILES completions/xlfs.bash DESTINATION ${share}/bash-completion/completions RENAME xlfs)
install(FILES completions/xlfs.fish DESTINATION ${share}/fish/vendor_completions.d)

configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)
