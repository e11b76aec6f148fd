#include "catalog/avro/schema.h"

#include <map>

#include "catalog/json/shape.h"

namespace xlfs::avro {
namespace {

using Kind = Type::Kind;

Error bad_schema(std::string_view why) {
  return Error(ErrorCode::kCorrupt, "its Avro schema ", why);
}

class Compiler {
 public:
  Compiler() {
    for (const auto& [name, size] :
         {std::pair{"null", 0}, {"boolean", 1}, {"float", 4}, {"double", 8}}) {
      names_[name] = add({Kind::kFixed, static_cast<uint64_t>(size)});
    }
    names_["int"] = names_["long"] = add({Kind::kInteger});
    names_["bytes"] = names_["string"] = add({Kind::kBytes});
  }

  Result<Schema> run(const Json& root) {
    schema_.root = XLFS_TRY(compile(root, ""));
    return std::move(schema_);
  }

 private:
  size_t add(Type type) {
    schema_.types.push_back(std::move(type));
    return schema_.types.size() - 1;
  }

  // `space` is the enclosing namespace with its final dot, or empty.
  Result<size_t> compile(const Json& node, const std::string& space) {
    if (node.is_string()) return look_up(node.get<std::string>(), space);
    if (node.is_array()) {
      Type choice{Kind::kUnion};
      for (const Json& branch : node) choice.members.push_back({XLFS_TRY(compile(branch, space))});
      return add(std::move(choice));
    }
    if (!node.is_object()) return bad_schema("has a type that is not one");
    const std::string kind = text_at(node, "type");
    if (kind == "record" || kind == "enum" || kind == "fixed") return define(node, kind, space);
    if (kind != "array" && kind != "map") return compile(member_at(node, "type"), space);
    const bool is_map = kind == "map";
    const size_t values = XLFS_TRY(compile(member_at(node, is_map ? "values" : "items"), space));
    return add({is_map ? Kind::kMap : Kind::kArray, 0, {{values}}});
  }

  Result<size_t> look_up(const std::string& name, const std::string& space) const {
    auto found = names_.find(space + name);
    if (found == names_.end()) found = names_.find(name);
    if (found != names_.end()) return found->second;
    return bad_schema(concat("names the unknown type '", printable(name.substr(0, 64)), "'"));
  }

  Result<size_t> define(const Json& node, std::string_view kind, std::string space) {
    std::string name = text_at(node, "name");
    if (const std::string own = text_at(node, "namespace"); !own.empty()) space = own + '.';
    if (name.find('.') == std::string::npos) name.insert(0, space);
    if (name.size() > 1024) return bad_schema("has a name of over 1024 bytes");
    space = name.substr(0, name.rfind('.') + 1);

    if (kind == "enum") return names_[name] = names_["int"];
    if (kind == "fixed") {
      const Json& size = member_at(node, "size");
      if (!size.is_number_unsigned()) return bad_schema("has a fixed type without a size");
      return names_[name] = add({Kind::kFixed, size.get<uint64_t>()});
    }
    const Json& fields = member_at(node, "fields");
    if (!fields.is_array()) return bad_schema("has a record without fields");
    const size_t record = names_[name] = add({Kind::kRecord});
    for (const Json& field : fields) {
      const size_t type = XLFS_TRY(compile(member_at(field, "type"), space));
      schema_.types[record].members.push_back({type, number_at(field, "field-id")});
    }
    return record;
  }

  Schema schema_;
  std::map<std::string, size_t> names_;
};

}  // namespace

Result<Schema> parse_schema(std::string_view json) {
  const auto root = parse_document(json);
  if (!root) return bad_schema("is not valid JSON");
  return Compiler().run(*root);
}

}  // namespace xlfs::avro
