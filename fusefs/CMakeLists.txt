pkg_check_modules(FUSEFS_DEPS REQUIRED IMPORTED_TARGET fuse3 sqlite3)

xlfs_library(xlfs_fusefs)
target_link_libraries(xlfs_fusefs PUBLIC xlfs_engine PRIVATE PkgConfig::FUSEFS_DEPS)

# Only the program needs the wire, so the library's tests and fuzzers build without it.
pkg_check_modules(PROGRAM_DEPS REQUIRED IMPORTED_TARGET tomlplusplus)
file(GLOB program_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(xlfs ${program_sources})
xlfs_compile_by_folder(xlfs)
target_compile_definitions(xlfs PRIVATE XLFS_VERSION="${PROJECT_VERSION}")
# Nothing here is on the path of data, and the parser libraries are slow to optimise.
target_compile_options(xlfs PRIVATE -Og)
target_link_libraries(xlfs PRIVATE xlfs_fusefs xlfs_catalog PkgConfig::PROGRAM_DEPS)

# umount(8) runs this name, if it is in /sbin, for every xlfs mount.
file(CREATE_LINK xlfs ${PROJECT_BINARY_DIR}/umount.fuse.xlfs SYMBOLIC)
