#include "peersync/metrics/scrape.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "engine/base/text.h"

namespace xlfs::metrics {
namespace {

using std::chrono::nanoseconds;

constexpr std::string_view kOwnGroup = "/xlfs/";
// Those of MinIO's bounds that LatencyCounts has too.
constexpr std::array<nanoseconds, 6> kDistributionBounds = {50ms, 100ms, 500ms, 1s, 5s, 10s};

std::string format_number(double value) {
  std::array<char, 400> text{};
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed).ptr};
}

void write_label(std::string& out, std::string_view name, std::string_view value) {
  out += concat(out.back() == '{' ? "" : ",", name, "=\"");
  for (const char c : printable(value)) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

// Many of MinIO's names have a suffix that Prometheus reserves for another type, or lack the one
// that theirs needs. Declaring no type keeps such a name valid, and changes no query.
std::string_view type_that_fits(std::string_view name, std::string_view type) {
  if (type == "counter") return name.ends_with("_total") ? type : "untyped";
  const bool is_reserved = name.ends_with("_total") || name.ends_with("_count");
  return type == "gauge" && is_reserved ? "untyped" : type;
}

uint64_t count_up_to(const LatencyCounts& counts, nanoseconds bound) {
  uint64_t total = 0;
  for (size_t i = 0; i < LatencyCounts::kBounds.size() && LatencyCounts::kBounds[i] <= bound; ++i) {
    total += counts.ranges[i];
  }
  return total;
}

Labels with_bound(Labels labels, std::optional<nanoseconds> bound) {
  labels.emplace_back(
      "le", bound ? format_number(std::chrono::duration<double>(*bound).count()) : "+Inf");
  return labels;
}

}  // namespace

Name own(std::string_view name) {
  return {kCluster, concat("xlfs_", name), concat(kOwnGroup, name)};
}

std::string Scrape::chosen_name(const Name& name, const Labels& labels) const {
  if (!is_v3()) return (name.pages & selection_.page) != 0 ? name.v2 : "";
  if (!name.v3.starts_with(selection_.path + '/')) return "";
  if (name.v3.starts_with("/bucket/") &&
      !contains(labels, Labels::value_type("bucket", selection_.bucket))) {
    return "";
  }
  if (name.v3.starts_with(kOwnGroup)) return name.v2;
  std::string joined = "minio" + name.v3;
  std::ranges::replace_if(
      joined, [](char c) { return c == '/' || c == '-'; }, '_');
  return joined;
}

std::string& Scrape::family(const std::string& name, std::string_view type, std::string_view help) {
  std::string& text = families_[name];
  if (text.empty()) {
    text = concat("# HELP ", name, ' ', help, "\n# TYPE ", name, ' ', type_that_fits(name, type),
                  '\n');
  }
  return text;
}

void Scrape::write_sample(std::string& out, std::string_view name, const Labels& labels,
                          double value) const {
  const bool names_server =
      name.starts_with("minio_") && !(is_v3() && name.starts_with("minio_cluster_"));
  out += name;
  if (names_server || !labels.empty()) {
    out += '{';
    for (const auto& [label, text] : labels) write_label(out, label, text);
    if (names_server) write_label(out, "server", server_);
    out += '}';
  }
  out += concat(' ', format_number(value), '\n');
}

void Scrape::add(const Name& name, std::string_view type, std::string_view help, double value,
                 const Labels& labels) {
  const std::string chosen = chosen_name(name, labels);
  if (!chosen.empty()) write_sample(family(chosen, type, help), chosen, labels, value);
}

void Scrape::histogram(const Name& name, std::string_view help, const LatencyCounts& counts,
                       nanoseconds least, nanoseconds most, const Labels& labels) {
  const std::string chosen = chosen_name(name, labels);
  if (chosen.empty()) return;
  std::string& out = family(chosen, "histogram", help);
  // Every third bound is 1 or 3 times a power of ten.
  for (size_t i = 0; i < LatencyCounts::kBounds.size(); i += 3) {
    const nanoseconds bound = LatencyCounts::kBounds[i];
    if (bound < least || bound > most) continue;
    write_sample(out, chosen + "_bucket", with_bound(labels, bound),
                 number(count_up_to(counts, bound)));
  }
  write_sample(out, chosen + "_bucket", with_bound(labels, {}), number(counts.count()));
  write_sample(out, chosen + "_sum", labels, counts.sum.count());
  write_sample(out, chosen + "_count", labels, number(counts.count()));
}

void Scrape::distribution(const Name& name, std::string_view help, const LatencyCounts& counts,
                          const Labels& labels) {
  for (const nanoseconds bound : kDistributionBounds) {
    add(name, "untyped", help, number(count_up_to(counts, bound)), with_bound(labels, bound));
  }
  add(name, "untyped", help, number(counts.count()), with_bound(labels, {}));
}

std::string Scrape::text() const {
  std::string all;
  for (const auto& [name, text] : families_) all += text;
  return all;
}

}  // namespace xlfs::metrics
