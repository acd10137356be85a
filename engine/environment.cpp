#include "engine/environment.hpp"

#include <boost/uuid/uuid_io.hpp>

namespace millrace {

std::string random_uuid(environment& env) {
  boost::uuids::uuid id{};
  env.fill_random({id.begin(), id.end()});
  id.data[6] = (id.data[6] & 0x0f) | 0x40;  // The version and variant bits of RFC 9562.
  id.data[8] = (id.data[8] & 0x3f) | 0x80;
  return to_string(id);
}

}  // namespace millrace
