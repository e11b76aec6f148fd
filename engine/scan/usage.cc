#include "engine/scan/usage.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"
#include "engine/meta/replication_marks.h"

namespace xlfs {
namespace {

constexpr std::string_view kUsageStateName = "usage";
constexpr uint64_t kUsageStateVersion = 1;

std::string encode(const Usage& usage) {
  Encoder out;
  out.number(kUsageStateVersion).time(usage.counted_at).number(usage.buckets.size());
  for (const auto& [name, bucket] : usage.buckets) {
    out.bytes(name).number(bucket.objects).number(bucket.current_bytes).number(bucket.versions);
    out.number(bucket.total_bytes).number(bucket.delete_markers);
  }
  return out.take();
}

std::optional<Usage> decode(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kUsageStateVersion) return std::nullopt;
  Usage usage{in.time()};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    BucketUsage& bucket = usage.buckets[in.string()];
    bucket = {in.number(), in.number(), in.number(), in.number(), in.number()};
  }
  return in.ok() ? std::optional(std::move(usage)) : std::nullopt;
}

}  // namespace

BucketUsage Usage::total() const {
  BucketUsage sum;
  for (const auto& [name, bucket] : buckets) {
    sum = {sum.objects + bucket.objects, sum.current_bytes + bucket.current_bytes,
           sum.versions + bucket.versions, sum.total_bytes + bucket.total_bytes,
           sum.delete_markers + bucket.delete_markers};
  }
  return sum;
}

UsageVisitor::UsageVisitor(LocalStore& store, const Clock& clock, const Logger& logger)
    : store_(store), clock_(clock), logger_(logger) {
  if (const auto stored = store_.load_state(kUsageStateName)) counted_ = decode(*stored);
}

std::optional<Usage> UsageVisitor::usage() {
  const std::lock_guard lock(mutex_);
  return counted_;
}

std::optional<uint64_t> UsageVisitor::object_count() {
  const std::lock_guard lock(mutex_);
  return counted_ ? std::optional(counted_->total().objects) : std::nullopt;
}

void UsageVisitor::begin_cycle(bool resumed) {
  counting_ = resumed ? std::nullopt : std::optional(Usage());
}

void UsageVisitor::visit(std::string_view bucket, std::string_view key,
                         std::span<const ObjectVersion> versions) {
  if (!counting_ || key.ends_with('/') || key.starts_with(keys::kRecordPrefix)) return;
  BucketUsage& usage = counting_->buckets[std::string(bucket)];
  bool is_current = true;
  for (const ObjectVersion& version : versions) {
    if (marks::is_hidden(version)) continue;
    ++(version.delete_marker ? usage.delete_markers : usage.versions);
    usage.total_bytes += version.size_bytes;
    if (std::exchange(is_current, false) && !version.delete_marker) {
      ++usage.objects;
      usage.current_bytes += version.size_bytes;
    }
  }
}

void UsageVisitor::end_cycle() {
  if (!counting_) return;
  counting_->counted_at = clock_.now();
  const std::optional<Usage> before = usage();
  // An unchanged count is not written, so that idle disks can rest.
  if (!before || before->buckets != counting_->buckets) {
    const Result<void> saved = store_.save_state(kUsageStateName, encode(*counting_));
    if (!saved) logger_.debug("cannot save the usage: " + saved.error().message);
  }
  const std::lock_guard lock(mutex_);
  counted_ = std::exchange(counting_, std::nullopt);
}

}  // namespace xlfs
