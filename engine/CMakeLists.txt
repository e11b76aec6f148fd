find_package(spdlog REQUIRED)
pkg_check_modules(ENGINE_DEPS REQUIRED IMPORTED_TARGET libisal libxxhash libzstd pugixml)
find_library(HIGHWAYHASH highwayhash REQUIRED)

xlfs_library(xlfs_engine)
target_link_libraries(xlfs_engine
  PUBLIC Threads::Threads
  PRIVATE spdlog::spdlog OpenSSL::Crypto PkgConfig::ENGINE_DEPS ${HIGHWAYHASH})
