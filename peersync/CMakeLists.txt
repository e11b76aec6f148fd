find_package(Boost 1.74 REQUIRED)
find_package(CURL 7.80 REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
pkg_check_modules(PEERSYNC_DEPS REQUIRED IMPORTED_TARGET pugixml libargon2 libisal libzstd)

xlfs_library(xlfs_peersync)
# Optimising instrumented code takes far longer than it saves in the tests of this library.
if(XLFS_SANITIZE)
  target_compile_options(xlfs_peersync PRIVATE -O0)
endif()
target_link_libraries(xlfs_peersync
  PUBLIC xlfs_engine
  PRIVATE Boost::headers CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto OpenSSL::SSL
          PkgConfig::PEERSYNC_DEPS)
