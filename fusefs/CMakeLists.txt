pkg_check_modules(FUSEFS_DEPS REQUIRED IMPORTED_TARGET fuse3 sqlite3)

file(GLOB config_sources CONFIGURE_DEPENDS config/*.cc)
file(GLOB program_sources CONFIGURE_DEPENDS host/*.cc backup/*.cc admin/*.cc daemon/*.cc cli/*.cc)
xlfs_library(xlfs_fusefs ${config_sources} ${program_sources})
target_link_libraries(xlfs_fusefs PUBLIC xlfs_engine PRIVATE PkgConfig::FUSEFS_DEPS)

# Only the program and its config need the wire, so the library's tests build without it.
pkg_check_modules(TOML REQUIRED IMPORTED_TARGET tomlplusplus)
add_library(xlfs_config STATIC ${config_sources})
xlfs_compile_by_folder(xlfs_config)
target_compile_options(xlfs_config PRIVATE -Og)
target_link_libraries(xlfs_config PUBLIC xlfs_peersync PRIVATE PkgConfig::TOML)

pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(LIBMOUNT REQUIRED mount)
add_executable(xlfs ${program_sources})
xlfs_compile_by_folder(xlfs)
target_compile_definitions(xlfs PRIVATE XLFS_VERSION="${PROJECT_VERSION}")
# Nothing here is on the path of data, and the parser libraries are slow to optimise.
target_compile_options(xlfs PRIVATE -Og)
target_link_libraries(xlfs PRIVATE xlfs_config xlfs_fusefs xlfs_catalog PkgConfig::SYSTEMD
                      ${LIBMOUNT_LINK_LIBRARIES})

# A sanitizer brings an allocator of its own.
if(NOT XLFS_SANITIZE)
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET jemalloc)
  target_compile_definitions(xlfs PRIVATE XLFS_JEMALLOC)
  target_link_libraries(xlfs PRIVATE PkgConfig::JEMALLOC)
endif()

# The names that mount(8) and umount(8) look for in /sbin.
set(XLFS_HELPERS mount.xlfs mount.fuse.xlfs umount.xlfs umount.fuse.xlfs)
set(XLFS_HELPERS ${XLFS_HELPERS} PARENT_SCOPE)
foreach(helper IN LISTS XLFS_HELPERS)
  file(CREATE_LINK xlfs ${PROJECT_BINARY_DIR}/${helper} SYMBOLIC)
endforeach()
