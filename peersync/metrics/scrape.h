#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/histogram.h"

// Prometheus metrics on MinIO's routes. xlfs-monitoring(7) lists them.
//
// Each request makes a Scrape, and the collectors in collectors.h report every metric of the site
// to it. A metric has a Name for each of MinIO's two metrics APIs, versions 2 and 3. The Scrape
// keeps only the metrics that the request's route selects. Nothing is kept between requests.
namespace xlfs::metrics {

// The pages of /minio/v2/metrics/, as bits.
enum Page : unsigned { kNoPage = 0, kCluster = 1, kNode = 2, kBucket = 4, kResource = 8 };

// What a metric is called, and where it is served.
struct Name {
  unsigned pages = kNoPage;
  std::string v2;
  // The path below /minio/metrics/v3, and then the rest of the name: "/scanner/objects_scanned" is
  // minio_scanner_objects_scanned. Empty if version 3 does not serve the metric.
  std::string v3;
};

// Names a metric that MinIO lacks. It is served as xlfs_NAME, on the cluster page and under /xlfs.
Name own(std::string_view name);

using Labels = std::vector<std::pair<std::string_view, std::string>>;

// What one request asks for.
struct Selection {
  // kNoPage for version 3.
  Page page = kNoPage;
  // For version 3, this is "" for all metrics, or a path such as "/cluster/health".
  std::string path;
  // Set only for the paths below /bucket.
  std::string bucket;
};

// Writes the selected metrics in Prometheus's text format. For one thread at a time.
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
  // A value that is not known gets no series, so that it cannot be taken for 0.
  template <typename Value>
  void gauge(const Name& name, std::string_view help, const std::optional<Value>& value,
             const Labels& labels = {}) {
    if (value) gauge(name, help, *value, labels);
  }
  // Writes a histogram in seconds, with the bounds from `least` to `most` that start with 1 or 3.
  void histogram(const Name& name, std::string_view help, const LatencyCounts& counts,
                 std::chrono::nanoseconds least, std::chrono::nanoseconds most,
                 const Labels& labels = {});
  // Writes a histogram in MinIO's form, which has only the buckets, under the bare name.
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

  // The name to write, or "" if the request did not ask for the metric.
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
