#pragma once

#include "engine/store/local_store.h"

namespace xlfs {

// Changes to what LocalStore::load_state reads, made all together or not at all.
class StateBatch {
 public:
  StateBatch(LocalStore& store, const Clock& clock) : store_(store), clock_(clock) {}

  void save(std::string_view name, std::string bytes);
  void remove(std::string_view name);
  // Adds any other change to the system bucket that must be committed with these.
  void add(Operation operation) { batch_.operations.push_back(std::move(operation)); }
  // As Batch::is_urgent.
  void hurry() { batch_.is_urgent = true; }
  Result<void> commit();

 private:
  LocalStore& store_;
  const Clock& clock_;
  Batch batch_{Writer::kInternal};
};

// What follows `prefix` in each name that starts with it.
Result<std::vector<std::string>> state_names(LocalStore& store, std::string_view prefix);

}  // namespace xlfs
