#pragma once

#include <set>

#include "engine/meta/usage_table.h"
#include "engine/read/bucket_table.h"

namespace xlfs {

// A site's whole usage, what each quota covers of it, and what has to be saved. Not thread-safe.
class UsageRows {
 public:
  // The table must outlive this object.
  explicit UsageRows(const BucketTable& buckets) : buckets_(buckets) {}

  const UsageTable& table() const { return table_; }
  void add(const UsageTable& change, int sign = 1);
  void remove_bucket(const std::string& name);
  void visit(std::string_view directory, const StoreUsage::RowVisitor& visit) const;

  // A quota, and what the batches that are being committed will add to it.
  struct Account {
    QuotaUse use;
    UsageAmount reserved;
  };
  using Accounts = std::map<QuotaScope, Account>;
  // Follows the buckets' settings.
  Accounts& accounts();
  std::vector<Account*> accounts_over(std::string_view directory, uint32_t uid, uint32_t gid);

  // The table as two files: a base, which is seldom written anew, and the difference from it.
  struct Saved {
    Uuid base_id;
    std::shared_ptr<const std::string> base;
    std::string difference;
  };
  Saved save();
  // `read_base` gives the bytes of the base with an id.
  Result<void> load(std::string_view difference,
                    const std::function<Result<std::string>(const Uuid&)>& read_base);

 private:
  const BucketTable& buckets_;
  UsageTable table_;
  UsageTable since_base_;
  Uuid base_id_;
  std::shared_ptr<const std::string> base_;
  Accounts accounts_;
  // The buckets' generation, and their documents, from which the accounts were made.
  uint64_t generation_ = 0;
  std::map<std::string, std::string> documents_;
};

}  // namespace xlfs
