#pragma once

#include "catalog/warehouse/warehouse.h"
#include "engine/api/write_guard.h"

namespace xlfs::catalog {

// A site's warehouses, and who may write to their buckets. Thread-safe.
class Warehouses : public WriteGuard, public ChangeListener {
 public:
  // The context must outlive this object. `on_change` says that a replica has something to look at,
  // and runs on the committing thread.
  Warehouses(Context& context, std::function<void()> on_change)
      : context_(context), on_change_(std::move(on_change)) {}
  ~Warehouses() override { detach(); }

  Context& context() const { return context_; }
  // Finds the warehouses among the buckets, and guards and watches the store until detach(), which
  // saves their pointers.
  Result<void> attach();
  void detach();

  // Null for a bucket that is not a warehouse.
  std::shared_ptr<Warehouse> find(std::string_view name) const;
  Result<std::shared_ptr<Warehouse>> get(std::string_view name) const;
  // Sorted by name.
  std::vector<std::shared_ptr<Warehouse>> all() const;

  Result<BatchId> create(const std::string& name, bool adopt_bucket);
  // The warehouse must have no namespace.
  Result<BatchId> remove(std::string_view name, bool keep_bucket);

  // Whether a peer is to be sent this bucket's objects.
  bool sends(std::string_view bucket) const;
  // Fails with kBusy if a peer must wait before it deletes a key, or removes that version of it.
  Result<void> admit_removal(std::string_view bucket, std::string_view key,
                             std::optional<VersionId> removed);

  Result<void> admit(const WriteIntent& intent) override;
  void on_commit(const CommittedBatch& batch) override;

 private:
  Result<void> refresh(const std::string& bucket);

  Context& context_;
  const std::function<void()> on_change_;
  bool is_attached_ = false;
  // Taken in this order. The first is held while a warehouse is created or removed.
  std::mutex change_mutex_;
  std::mutex refresh_mutex_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Warehouse>, std::less<>> warehouses_;
};

}  // namespace xlfs::catalog
