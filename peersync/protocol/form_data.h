#pragma once

#include <memory>

#include "peersync/http/message.h"

namespace xlfs {

constexpr std::string_view kFormDataType = "multipart/form-data";

// By their names, in lower case.
using FormFields = std::map<std::string, std::string, std::less<>>;

// A body that a browser posts: some fields, and then one named "file", whose bytes this reads. It
// reports their end only once the whole form has come.
class FormReader : public http::BodyReader {
 public:
  // Reads the fields, which may have 64 KiB in all. The body must outlive the reader.
  static Result<std::unique_ptr<FormReader>> open(http::BodyReader& body,
                                                  std::string_view content_type);

  const FormFields& fields() const { return fields_; }
  // Without any directory.
  const std::string& file_name() const { return file_name_; }
  // How much of the body came before the file.
  uint64_t head_bytes() const { return head_bytes_; }

  Result<size_t> read(std::span<char> out) override;

 private:
  struct PartHead {
    std::string name;
    std::string file_name;
  };

  FormReader(http::BodyReader& body, std::string delimiter)
      : body_(body), delimiter_(std::move(delimiter)) {}

  Result<void> fill();
  // Takes the text up to `mark`, and the mark.
  Result<std::string> take_until(std::string_view mark);
  // Call this after a delimiter. Gives nothing at the end of the form.
  Result<std::optional<PartHead>> take_head();
  Result<void> finish();

  http::BodyReader& body_;
  const std::string delimiter_;
  // What has been read but not taken. The first delimiter has no line break of its own.
  std::string buffer_ = "\r\n";
  // How much take_until() has taken.
  uint64_t taken_bytes_ = 0;
  uint64_t head_bytes_ = 0;
  // So many bytes at the start of `buffer_` are known to be the file's.
  size_t ready_bytes_ = 0;
  bool has_ended_ = false;
  FormFields fields_;
  std::string file_name_;
};

}  // namespace xlfs
