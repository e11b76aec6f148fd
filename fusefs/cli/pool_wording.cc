#include "fusefs/cli/pool_wording.h"

#include "fusefs/cli/site_client.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

std::string count_drives(const Json& pool) {
  return concat(format_count(pool.at("drives").size(), "drive"),
                pool.at("sets") == 1 ? "" : concat(" in ", pool.at("sets").dump(), " sets"));
}

std::string describe_pool_state(const Json& pool) {
  if (pool.at("state") != "draining") return text(pool.at("state"));
  return concat("draining, ", format_bytes(pool.at("bytes_moved")), " moved");
}

}  // namespace

size_t count_pools_in_use(const Json& pools) {
  return std::count_if(pools.begin(), pools.end(),
                       [](const Json& pool) { return !pool.at("parity").is_null(); });
}

std::string describe_pool(const Json& pool) {
  return concat("Pool ", pool.at("number").dump(), " is ", text(pool.at("state")), ", with ",
                count_drives(pool), " and parity ", pool.at("parity").dump());
}

void print_pools(const Json& pools) {
  std::vector<std::vector<std::string>> rows = {{"POOL", "STATE", "PARITY", "SPACE", "DRIVES"}};
  for (const Json& pool : pools) {
    if (pool.at("drives").empty()) continue;
    const bool is_in_use = !pool.at("parity").is_null();
    rows.push_back({pool.at("number").dump(), describe_pool_state(pool),
                    is_in_use ? pool.at("parity").dump() : "-",
                    is_in_use ? concat(format_bytes(pool.at("free_bytes")), " free of ",
                                       format_bytes(pool.at("total_bytes")))
                              : "-",
                    concat(count_drives(pool), " from ", text(pool.at("drives").front()))});
  }
  print_table(rows);
}

}  // namespace xlfs
