#include "fusefs/cache/sqlite_database.h"

#include <sqlite3.h>

namespace xlfs {

Result<std::unique_ptr<SqliteDatabase>> SqliteDatabase::open(const std::string& path) {
  sqlite3* handle = nullptr;
  const int status =
      sqlite3_open_v2(path.c_str(), &handle,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  std::unique_ptr<SqliteDatabase> database(new SqliteDatabase(Connection(handle, sqlite3_close)));
  if (status != SQLITE_OK) return database->last_error();
  return database;
}

Result<void> SqliteDatabase::script(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return last_error();
  }
  return {};
}

Result<std::optional<int64_t>> SqliteDatabase::number(const char* sql, Arguments arguments) {
  const Statement row = XLFS_TRY(first_row(sql, arguments));
  if (!row) return std::nullopt;
  return static_cast<int64_t>(sqlite3_column_int64(row.get(), 0));
}

Result<std::optional<std::string>> SqliteDatabase::bytes(const char* sql, Arguments arguments) {
  const Statement row = XLFS_TRY(first_row(sql, arguments));
  if (!row) return std::nullopt;
  const auto* data = static_cast<const char*>(sqlite3_column_blob(row.get(), 0));
  if (data == nullptr) return std::string();
  return std::string(data, static_cast<size_t>(sqlite3_column_bytes(row.get(), 0)));
}

Result<SqliteDatabase::Statement> SqliteDatabase::first_row(const char* sql, Arguments arguments) {
  auto compiled = statements_.find(sql);
  if (compiled == statements_.end()) {
    sqlite3_stmt* handle = nullptr;
    if (sqlite3_prepare_v2(connection_.get(), sql, -1, &handle, nullptr) != SQLITE_OK) {
      return last_error();
    }
    compiled = statements_.emplace(sql, Statement(handle, sqlite3_finalize)).first;
  }

  Statement running(compiled->second.get(), sqlite3_reset);
  int position = 0;
  for (const Argument& argument : arguments) {
    const auto* blob = std::get_if<std::string_view>(&argument);
    const int status =
        blob != nullptr
            ? sqlite3_bind_blob64(running.get(), ++position, blob->data(), blob->size(), nullptr)
            : sqlite3_bind_int64(running.get(), ++position, std::get<int64_t>(argument));
    if (status != SQLITE_OK) return last_error();
  }
  const int status = sqlite3_step(running.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) return last_error();
  if (status == SQLITE_DONE) running.reset();
  return running;
}

Error SqliteDatabase::last_error() const {
  const int code = sqlite3_errcode(connection_.get());
  // Our statements are valid, so SQLITE_ERROR and SQLITE_CONSTRAINT mean that a table is damaged.
  const bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR ||
                       code == SQLITE_CONSTRAINT;
  return Error(damaged ? ErrorCode::kCorrupt : ErrorCode::kIo, sqlite3_errmsg(connection_.get()));
}

}  // namespace xlfs
