#include "engine/catalog/admission.hpp"

namespace millrace {

bool admission::admit(sqlite::connection& db, std::string_view kind, const definition& wanted) {
  if (!catalog{db}.is_replaced(kind, wanted)) return true;
  replaced_.emplace_back(kind, wanted);
  if (policy_ == if_replaced::leave_out) return false;
  catalog{db}.reinstate(kind, wanted);
  return true;
}

}  // namespace millrace
