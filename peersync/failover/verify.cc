#include "peersync/failover/verify.h"

#include <algorithm>
#include <set>

#include "peersync/failover/inventory.h"

namespace xlfs {
namespace {

using Kind = Finding::Kind;
using Findings = std::vector<Finding>;

constexpr int kRereads = 3;

// One site's keys of one bucket, in order.
class Cursor {
 public:
  Cursor(KeyInventory& site, const std::string& bucket) : site_(site), bucket_(bucket) {}

  // Null at the end.
  Result<const KeySummary*> peek() {
    if (next_ == page_.size() && !is_done_) {
      page_ = XLFS_TRY(site_.page(bucket_, page_.empty() ? "" : page_.back().key));
      next_ = 0;
      is_done_ = page_.empty();
    }
    return is_done_ ? nullptr : &page_[next_];
  }
  const KeySummary& take() { return page_[next_++]; }

 private:
  KeyInventory& site_;
  const std::string& bucket_;
  std::vector<KeySummary> page_;
  size_t next_ = 0;
  bool is_done_ = false;
};

bool is_held(const VersionSummary* version) {
  return version != nullptr && !version->is_removed;
}

// Says how two versions differ, or "". Directory markers merge, so each site has its own stamp.
std::string_view mismatch(const VersionSummary* here, const VersionSummary* there, bool is_marker) {
  if (!is_held(here) && !is_held(there)) return {};
  if (!is_held(there)) return there != nullptr ? "removed only on the peer" : "not on the peer";
  if (!is_held(here)) return here != nullptr ? "removed only here" : "only on the peer";
  if (here->delete_marker != there->delete_marker) return "a delete marker on one site only";
  if (!is_marker && here->stamp != there->stamp) return "its time differs";
  if (here->delete_marker) return {};
  if (here->size_bytes != there->size_bytes) return "its size differs";
  if (!is_marker && here->etag != there->etag) return "its ETag differs";
  return here->metadata == there->metadata ? "" : "its metadata differs";
}

std::string_view mismatch_of_bytes(const VersionSummary& here, const VersionSummary& there) {
  if (here.delete_marker) return {};
  if (here.bytes.empty()) return "it cannot be read here";
  if (there.bytes.empty()) return "it cannot be read on the peer";
  return here.bytes == there.bytes ? "" : "its bytes differ";
}

std::optional<VersionId> winner_of(const KeySummary& key) {
  for (const VersionSummary& version : key.versions) {
    if (!version.is_removed) return version.id;
  }
  return std::nullopt;
}

Findings compare(const KeySummary& here, const KeySummary& there, bool deep) {
  std::map<Uuid, std::pair<const VersionSummary*, const VersionSummary*>> pairs;
  for (const VersionSummary& version : here.versions) pairs[version.id].first = &version;
  for (const VersionSummary& version : there.versions) pairs[version.id].second = &version;
  Findings findings;
  for (const auto& [id, pair] : pairs) {
    const auto [ours, theirs] = pair;
    std::string_view reason = mismatch(ours, theirs, here.key.ends_with('/'));
    const bool is_owed = !reason.empty() && ((ours != nullptr && ours->is_owed) ||
                                             (theirs != nullptr && theirs->is_owed));
    if (reason.empty() && deep && is_held(ours)) reason = mismatch_of_bytes(*ours, *theirs);
    if (reason.empty()) continue;
    findings.push_back({.kind = is_owed ? Kind::kOwed : Kind::kDiffers,
                        .version = VersionId{id},
                        .reason = std::string(reason)});
  }
  if (findings.empty() && winner_of(here) != winner_of(there)) {
    findings.push_back({.version = winner_of(here), .reason = "another is current on the peer"});
  }
  return findings;
}

bool any_differs(const Findings& findings) {
  return std::ranges::count(findings, Kind::kDiffers, &Finding::kind) > 0;
}

class Comparison {
 public:
  Comparison(KeyInventory& here, KeyInventory& there, const VerifyOptions& options)
      : here_(here), there_(there), options_(options) {}

  Result<VerifyReport> run() {
    const BucketList ours = XLFS_TRY(here_.buckets());
    const BucketList theirs = XLFS_TRY(there_.buckets());
    std::set<std::string> only_theirs(theirs.names.begin(), theirs.names.end());
    const Kind lone = ours.owes_any || theirs.owes_any ? Kind::kOwed : Kind::kDiffers;
    for (const std::string& bucket : ours.names) {
      if (only_theirs.erase(bucket) == 0) {
        note({.kind = lone, .bucket = bucket, .reason = "not on the peer"});
      } else if (!options_.is_replicated || options_.is_replicated(bucket)) {
        XLFS_TRY(compare_bucket(bucket));
      }
    }
    for (const std::string& bucket : only_theirs) {
      note({.kind = lone, .bucket = bucket, .reason = "only on the peer"});
    }
    return std::move(report_);
  }

 private:
  Result<void> compare_bucket(const std::string& bucket) {
    Cursor ours(here_, bucket);
    Cursor theirs(there_, bucket);
    for (;;) {
      const KeySummary* a = XLFS_TRY(ours.peek());
      const KeySummary* b = XLFS_TRY(theirs.peek());
      if (a == nullptr && b == nullptr) return {};
      const KeySummary none{b == nullptr || (a != nullptr && a->key <= b->key) ? a->key : b->key};
      const KeySummary& here = a != nullptr && a->key == none.key ? ours.take() : none;
      const KeySummary& there = b != nullptr && b->key == none.key ? theirs.take() : none;

      Findings findings = compare(here, there, options_.deep);
      if (any_differs(findings)) findings = XLFS_TRY(reread(bucket, none.key));
      for (Finding& finding : findings) {
        finding.bucket = bucket;
        finding.key = none.key;
        note(std::move(finding));
      }
      ++report_.keys_checked;
      report_.versions_checked += std::max(here.versions.size(), there.versions.size());
      if (options_.progress) options_.progress(report_);
    }
  }

  // A difference counts only if this site's key was the same before and after the peer's was read.
  Result<Findings> reread(const std::string& bucket, const std::string& key) {
    KeySummary before = XLFS_TRY(here_.one(bucket, key));
    for (int round = 0; round < kRereads; ++round) {
      Findings findings = compare(before, XLFS_TRY(there_.one(bucket, key)), options_.deep);
      if (!any_differs(findings)) return findings;
      KeySummary after = XLFS_TRY(here_.one(bucket, key));
      if (compare(before, after, false).empty()) return findings;
      before = std::move(after);
    }
    return Findings{{.kind = Kind::kOwed, .reason = "it keeps changing"}};
  }

  void note(Finding finding) {
    uint64_t& count = finding.kind == Kind::kOwed ? report_.owed : report_.differences;
    if (++count <= VerifyReport::kMaxListed) report_.findings.push_back(std::move(finding));
  }

  KeyInventory& here_;
  KeyInventory& there_;
  const VerifyOptions& options_;
  VerifyReport report_;
};

}  // namespace

Result<VerifyReport> verify(KeyInventory& here, KeyInventory& there, const VerifyOptions& options) {
  return Comparison(here, there, options).run();
}

}  // namespace xlfs
