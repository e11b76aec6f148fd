#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/histogram.h"

// Prometheus metrics on MinIO's routes. xlfs-monitoring(7) lists them.
namespace xlfs::metrics {

// The pages of /minio/v2/metrics/, as bits.
enum Page : unsigned { kNoPage = 0, kCluster = 1, kNode = 2, kBucket = 4, kResource = 8 };

// What a metric is called, and where it is served.
struct Name {
  unsigned pages = kNoPage;
  std::string v2;
  // Its path below /minio/metrics/v3, and then the rest of its name: "/scanner/objects_scanned" is
  // minio_scanner_objects_scanned. Empty if it is not served there.
  std::string v3;
};

// One that MinIO lacks: xlfs_NAME, on the cluster page and under /xlfs.
Name own(std::string_view name);

using Labels = std::vector<std::pair<std::string_view, std::string>>;

// What one request asks for.
struct Selection {
  // kNoPage for version 3.
  Page page = kNoPage;
  // Of version 3: "" for all, or a path such as "/cluster/health".
  std::string path;
  // Set only for the paths below /bucket.
  std::string bucket;
};

// Takes every metric that it is shown, and writes those that were asked for in Prometheus's text
// format. For one thread.
class Scrape {
 public:
  // `server` labels the series that have MinIO's names.
  Scrape(Selection selection, std::string server)
      : selection_(std::move(selection)), server_(std::move(server)) {}

  // MinIO's two versions label some things differently.
  bool is_v3() const { return selection_.page == kNoPage; }

  template <typename Value>
  void gauge(const Name& name, std::string_view help, Value value, const Labels& labels = {}) {
    add(name, "gauge", help, number(value), labels);
  }
  template <typename Value>
  void counter(const Name& name, std::string_view help, Value value, const Labels& labels = {}) {
    add(name, "counter", help, number(value), labels);
  }
  // What is not known gets no series, so that it cannot be taken for 0.
  template <typename Value>
  void gauge(const Name& name, std::string_view help, const std::optional<Value>& value,
             const Labels& labels = {}) {
    if (value) gauge(name, help, *value, labels);
  }
  // In seconds, with the bounds from `least` to `most` that start with 1 or 3.
  void histogram(const Name& name, std::string_view help, const LatencyCounts& counts,
                 std::chrono::nanoseconds least, std::chrono::nanoseconds most,
                 const Labels& labels = {});
  // MinIO's form of one: only its buckets, under the bare name.
  void distribution(const Name& name, std::string_view help, const LatencyCounts& counts,
                    const Labels& labels);

  std::string text() const;

 private:
  template <typename Value>
  static double number(Value value) {
    return static_cast<double>(value);
  }
  template <typename Count, typename Period>
  static double number(std::chrono::duration<Count, Period> time) {
    return std::chrono::duration<double>(time).count();
  }

  // "" unless it was asked for.
  std::string chosen_name(const Name& name, const Labels& labels) const;
  void add(const Name& name, std::string_view type, std::string_view help, double value,
           const Labels& labels);
  // The family's text so far.
  std::string& family(const std::string& name, std::string_view type, std::string_view help);
  void write_sample(std::string& out, std::string_view name, const Labels& labels,
                    double value) const;

  const Selection selection_;
  const std::string server_;
  std::map<std::string, std::string> families_;
};

}  // namespace xlfs::metrics
