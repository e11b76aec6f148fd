pkg_check_modules(FUSEFS_DEPS REQUIRED IMPORTED_TARGET fuse3 sqlite3)

xlfs_library(xlfs_fusefs)
target_link_libraries(xlfs_fusefs PUBLIC xlfs_engine PRIVATE PkgConfig::FUSEFS_DEPS)
