find_package(BZip2 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
pkg_check_modules(CATALOG_DEPS REQUIRED IMPORTED_TARGET zlib snappy libzstd)

xlfs_library(xlfs_catalog)
# No table data passes through here, and the JSON library is slow to optimise.
if(XLFS_SANITIZE)
  target_compile_options(xlfs_catalog PRIVATE -O0)
else()
  target_compile_options(xlfs_catalog PRIVATE -O1)
endif()
target_link_libraries(xlfs_catalog
  PUBLIC xlfs_peersync
  PRIVATE BZip2::BZip2 nlohmann_json::nlohmann_json PkgConfig::CATALOG_DEPS)
