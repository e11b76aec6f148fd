#include "engine/commit/usage_rows.h"

#include "engine/api/bucket_settings.h"
#include "engine/drive/checked_file.h"

namespace xlfs {
namespace {

constexpr std::string_view kBaseKind = "ROWS";
constexpr std::string_view kDifferenceKind = "ROWD";
// A new base is made when the difference has this many rows, and this share of all.
constexpr size_t kLeastRowsForBase = 1024;
constexpr size_t kRowsPerChangedRow = 16;

UsageRow first_row_of(std::string_view directory) {
  return {std::string(directory), 0, 0};
}

}  // namespace

void UsageRows::add(const UsageTable& change, int sign) {
  // This comes first, since an account that is made now starts from the table.
  for (const auto& [row, amount] : change.rows) {
    for (Account* account : accounts_over(row.directory, row.uid, row.gid))
      account->use.used.add(amount, sign);
  }
  table_.add(change, sign);
  since_base_.add(change, sign);
}

void UsageRows::remove_bucket(const std::string& name) {
  UsageTable all;
  if (const auto totals = table_.buckets.find(name); totals != table_.buckets.end())
    all.buckets.insert(*totals);
  visit(name + '/',
        [&all](const UsageRow& row, const UsageAmount& amount) { all.rows.emplace(row, amount); });
  add(all, -1);
}

void UsageRows::visit(std::string_view directory, const StoreUsage::RowVisitor& visit) const {
  for (auto next = table_.rows.lower_bound(first_row_of(directory));
       next != table_.rows.end() && next->first.directory.starts_with(directory); ++next)
    visit(next->first, next->second);
}

UsageRows::Accounts& UsageRows::accounts() {
  if (const uint64_t now = buckets_.generation(); std::exchange(generation_, now) == now)
    return accounts_;
  std::map<std::string, std::string> documents;
  for (const BucketPtr& bucket : buckets_.all()) {
    const BucketInfo& info = bucket->metadata.info;
    if (!info.document(settings::kQuotas).empty())
      documents[info.name] = info.document(settings::kQuotas);
  }
  if (std::exchange(documents_, documents) == documents) return accounts_;
  Accounts before = std::exchange(accounts_, {});
  for (const auto& [bucket, document] : documents) {
    // The status reports quotas that cannot be read.
    const Result<Quotas> quotas = decode_quotas(bucket, document);
    if (!quotas) continue;
    for (const auto& [scope, limits] : *quotas) {
      const auto known = before.find(scope);
      Account& account = accounts_[scope] =
          known != before.end() ? known->second : Account{{scope}};
      account.use.limits = limits;
      if (known != before.end()) continue;
      visit(scope.directory, [&account](const UsageRow& row, const UsageAmount& amount) {
        if (account.use.scope.covers(row.directory, row.uid, row.gid)) account.use.used.add(amount);
      });
    }
  }
  return accounts_;
}

std::vector<UsageRows::Account*> UsageRows::accounts_over(std::string_view directory, uint32_t uid,
                                                          uint32_t gid) {
  using enum QuotaScope::Of;
  std::vector<Account*> found;
  if (accounts().empty()) return found;
  QuotaScope scope;
  for (size_t end = directory.find('/'); end != directory.npos;
       end = directory.find('/', end + 1)) {
    scope.directory = directory.substr(0, end + 1);
    for (const auto& [of, id] : {std::pair(kAll, 0U), {kUser, uid}, {kGroup, gid}}) {
      scope.of = of;
      scope.id = id;
      if (const auto account = accounts_.find(scope); account != accounts_.end())
        found.push_back(&account->second);
    }
  }
  return found;
}

UsageRows::Saved UsageRows::save() {
  if (!base_ || since_base_.rows.size() >
                    std::max(kLeastRowsForBase, table_.rows.size() / kRowsPerChangedRow)) {
    Encoder out;
    table_.encode(out);
    base_ = std::make_shared<const std::string>(wrap_checked(kBaseKind, out.str()));
    base_id_ = Uuid::random();
    since_base_ = {};
  }
  Encoder out;
  since_base_.encode(out.bytes(base_id_.bytes()));
  return {base_id_, base_, wrap_checked(kDifferenceKind, out.str())};
}

Result<void> UsageRows::load(std::string_view difference,
                             const std::function<Result<std::string>(const Uuid&)>& read_base) {
  Decoder in(XLFS_TRY(unwrap_checked(kDifferenceKind, difference)));
  const Uuid id = in.uuid();
  UsageTable since_base = UsageTable::decode(in);
  const auto base = std::make_shared<const std::string>(XLFS_TRY(read_base(id)));
  Decoder whole(XLFS_TRY(unwrap_checked(kBaseKind, *base)));
  UsageTable table = UsageTable::decode(whole);
  if (!in.ok() || !whole.ok()) return Error(ErrorCode::kCorrupt, "a file of usage is malformed");
  table.add(since_base);
  std::tie(table_, since_base_, base_id_, base_) =
      std::tuple(std::move(table), std::move(since_base), id, base);
  return {};
}

}  // namespace xlfs
