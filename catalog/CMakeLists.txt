find_package(BZip2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
pkg_check_modules(CATALOG_DEPS REQUIRED IMPORTED_TARGET zlib snappy libzstd)

xlfs_library(xlfs_catalog)
# No table data passes through here, and the JSON library is slow to optimise.
target_compile_options(xlfs_catalog PRIVATE $<IF:$<BOOL:${XLFS_SANITIZE}>,-O0,-O1>)
target_link_libraries(xlfs_catalog
  PUBLIC xlfs_peersync
  PRIVATE BZip2::BZip2 nlohmann_json::nlohmann_json PkgConfig::CATALOG_DEPS)
