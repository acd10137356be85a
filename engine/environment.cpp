#include "engine/environment.hpp"

#include <utility>

#include <boost/uuid/uuid_io.hpp>

#include "engine/posix_file_system.hpp"

namespace millrace {
namespace {

thread_local environment* simulated_caller = nullptr;

}  // namespace

environment* environment::of_simulated_caller() {
  return simulated_caller;
}

environment* environment::set_simulated_caller(environment* next) {
  return std::exchange(simulated_caller, next);
}

std::shared_ptr<file_system> temporary_files() {
  if (simulated_caller == nullptr) return make_posix_file_system();
  return {simulated_caller->shared_from_this(), &simulated_caller->files()};
}

std::string random_uuid(environment& env) {
  boost::uuids::uuid id{};
  env.fill_random({id.begin(), id.end()});
  id.data[6] = (id.data[6] & 0x0f) | 0x40;  // The version and variant bits of RFC 9562.
  id.data[8] = (id.data[8] & 0x3f) | 0x80;
  return to_string(id);
}

}  // namespace millrace
