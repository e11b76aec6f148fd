#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "engine/base/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace xlfs {

// One SQLite connection, for one thread at a time. A damaged file gives kCorrupt.
class SqliteDatabase {
 public:
  using Argument = std::variant<int64_t, std::string_view>;
  using Arguments = std::initializer_list<Argument>;

  static Result<std::unique_ptr<SqliteDatabase>> open(const std::string& path);

  // Runs any number of statements, without arguments.
  Result<void> script(const std::string& sql);

  // These run one statement, and give the first column of its first row, if it has one. `sql` must
  // be a literal, because the compiled statement is cached by its address.
  Result<std::optional<int64_t>> number(const char* sql, Arguments arguments = {});
  Result<std::optional<std::string>> bytes(const char* sql, Arguments arguments = {});

 private:
  using Connection = std::unique_ptr<sqlite3, int (*)(sqlite3*)>;
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  explicit SqliteDatabase(Connection connection) : connection_(std::move(connection)) {}

  // Gives the statement at its first row, or null if it has no row. Dropping the result resets it.
  Result<Statement> first_row(const char* sql, Arguments arguments);
  Error last_error() const;

  Connection connection_;
  std::map<const char*, Statement> statements_;
};

}  // namespace xlfs
