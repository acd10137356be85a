#include "app/commands/create.hpp"

#include <algorithm>
#include <cstdio>
#include <list>

#include <fmt/format.h>
#include <unistd.h>

#include "app/input/infer.hpp"
#include "config/config.hpp"
#include "config/files.hpp"
#include "engine/on_exit.hpp"
#include "engine/text.hpp"

namespace millrace::app {
namespace {

namespace fs = std::filesystem;

// For people to read: whatever is short stays on one line.
std::string laid_out(const json::value& value, std::size_t indent = 0) {
  constexpr std::size_t widest = 60;
  auto compact = to_json(value);
  if (!value.is_structured() || (indent > 0 && compact.size() <= widest)) return compact;
  std::vector<std::string> lines;
  if (value.is_array())
    for (const auto& element : value.get_array()) lines.push_back(laid_out(element, indent + 2));
  else
    for (const auto& [name, member] : value.get_object())
      lines.push_back(to_json(json::value(name)) + ": " + laid_out(member, indent + 2));
  const auto margin = "\n" + std::string(indent, ' ');
  return fmt::format("{}{}  {}{}{}", compact.front(), margin, fmt::join(lines, "," + margin + "  "),
                     margin, compact.back());
}

// A file's new contents, written beside it in advance so that replacing it cannot fail for lack of
// space.
class staged_file {
public:
  staged_file(const fs::path& file, const json::value& contents)
      : file_{is_missing(file) ? file : fs::canonical(file)},
        draft_{fmt::format("{}.{}.new", file_.string(), getpid())} {
    if (!is_missing(file_) && access(file_.c_str(), W_OK) != 0)
      throw file_error("write", file.string());
    const auto text = laid_out(contents) + '\n';
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> out{std::fopen(draft_.c_str(), "we"),
                                                              std::fclose};
    if (!out || std::fwrite(text.data(), 1, text.size(), out.get()) != text.size() ||
        std::fflush(out.get()) != 0 || fsync(fileno(out.get())) != 0) {
      const on_exit discard{[&] { std::remove(draft_.c_str()); }};
      throw file_error("write", file.string());
    }
    if (!is_missing(file_)) fs::permissions(draft_, fs::status(file_).permissions());
  }

  staged_file(const staged_file&) = delete;
  ~staged_file() { std::remove(draft_.c_str()); }

  void publish() const {
    if (std::rename(draft_.c_str(), file_.c_str()) != 0) throw file_error("write", file_.string());
  }

private:
  fs::path file_;
  fs::path draft_;
};

// The project's settings or, with no config, those of the one that will be written.
config settings_of(const project& files) {
  if (!is_missing(files.config_file)) return load_config(files.config_file, files.database);
  const auto folder = files.config_file.parent_path();
  config settings{.file = files.config_file, .model_file = new_model_file(files)};
  settings.model = is_missing(*settings.model_file) ? json::object{{"$model", "0.1"}}
                                                    : read_json_file(*settings.model_file);
  settings.store.path = files.database.value_or(folder / database_member(files));
  return settings;
}

bool declares(const json::value& model, const std::string& name) {
  return model.is_object() &&
         std::ranges::any_of(std::array{"collections", "entities"}, [&](const char* part) {
           const auto* names = model.get_object().if_contains(part);
           return names != nullptr && names->is_object() && names->get_object().contains(name);
         });
}

json::object& collections_of(config& settings) {
  auto* model = settings.model.if_object();
  auto* collections =
      model != nullptr && model->contains("$model")
          ? model->emplace("collections", json::object_kind).first->value().if_object()
          : nullptr;
  if (collections == nullptr)
    throw error{
        errc::bad_model,
        settings.model_file.value_or(settings.file).string() +
            R"( is no model with "$model" and "collections"; mend it, or start in another folder)"};
  return *collections;
}

std::list<staged_file> stage(const project& files, const config& settings) {
  std::list<staged_file> staged;
  if (settings.model_file) {
    staged.emplace_back(*settings.model_file, settings.model);
  } else {
    auto whole = read_json_file(settings.file);
    whole.at("model") = settings.model;
    staged.emplace_back(settings.file, whole);
  }
  if (is_missing(settings.file))
    staged.emplace_back(
        settings.file, json::object{{"model", "model.json"}, {"database", database_member(files)}});
  return staged;
}

store open_with(const config& settings) {
  try {
    return store::open(settings.model, settings.store);
  } catch (const error& failure) {
    throw with_file_at_fault(failure, settings);
  }
}

}  // namespace

bool has_collection(const project& files, const std::string& name) {
  return !is_missing(files.config_file) && declares(settings_of(files).model, name);
}

std::vector<std::string> import_new(const project& files, text_input& input,
                                    const import_request& request, output& out) {
  const auto& name = request.collection;
  if (!is_identifier(name))
    throw error{
        errc::bad_model,
        "a collection's name must be letters, digits and underscores, and not start with a digit"};
  // Other imports may add to the model while a pipe is slow, so it is read once the input is whole.
  input.preview([] {});
  auto settings = settings_of(files);
  auto& collections = collections_of(settings);
  // The first pass finds every fault in the file, before anything is touched.
  inference found;
  if (!declares(settings.model, name)) {
    found = infer_schema(input, request.file);
    collections[name] = {{"key", nullptr},
                         {"identity", found.has_text_keys ? "uuid" : "integer"},
                         {"schema", found.schema}};
    found.notes.push_back(
        fmt::format("added {} to {}", name, settings.model_file.value_or(settings.file).string()));
  }
  if (is_missing(settings.file)) found.notes.push_back("wrote " + settings.file.string());

  const auto staged = stage(files, settings);
  bool keeps_database = !is_missing(settings.store.path);
  const on_exit clean_up{[&] {
    for (const auto* suffix : {"", "-wal", "-shm", "-turn", "-mark", "-bell"})
      if (!keeps_database) std::remove((settings.store.path.string() + suffix).c_str());
  }};
  const auto publish = [&] {
    keeps_database = true;
    for (const auto& file : staged) file.publish();
  };
  auto db = open_with(settings);
  if (request.batch) publish();  // Earlier batches stay after a failure, and need their model.
  auto notes = import_documents(db, input, request, out);
  if (!request.batch) publish();
  db.close();
  std::ranges::move(found.notes, std::back_inserter(notes));
  return notes;
}

}  // namespace millrace::app
