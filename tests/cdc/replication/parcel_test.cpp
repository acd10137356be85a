#include "cdc/replication/parcel.hpp"

#include "tests/support/support.hpp"

using namespace millrace;
using namespace millrace::replica;

namespace {

const place earlier{"store", 2, 3, 40, 5};
const place later{"store", 2, 3, 41, 6};

std::vector<std::string> parcels_of(const std::optional<place>& after, const std::string& lines) {
  shipment whole{"east", after, later};
  whole.lines.append(lines);
  whole.lines.rewind();
  std::vector<std::string> all;
  for (bool is_last = false; !is_last;)
    all.push_back(write_parcel(whole, all.size(), min_parcel_bytes, is_last));
  return all;
}

}  // namespace

TEST_CASE("parcel: a shipment of any size is cut into pieces that fit, and join up again") {
  const auto after = GENERATE(std::optional<place>{}, std::optional{earlier});
  std::string lines;
  for (int line = 0; lines.size() < 3 * min_parcel_bytes; ++line) {
    const auto parcels = parcels_of(after, lines);
    std::string joined;
    for (std::size_t part = 0; part < parcels.size(); ++part) {
      REQUIRE(parcels[part].size() <= min_parcel_bytes);
      const auto read = read_parcel(parcels[part]);
      REQUIRE(read.source == "east");
      REQUIRE(read.after == after);
      REQUIRE(read.through == later);
      REQUIRE(read.part == part);
      REQUIRE(read.is_last == (part + 1 == parcels.size()));
      joined += read.piece;
    }
    REQUIRE(joined == lines);
    lines += std::to_string(line) + '\n';
  }
}

TEST_CASE("parcel: a message with a bad header is refused, and a later format is told apart") {
  const auto good = parcels_of(earlier, "").at(0);
  for (std::size_t size = 0; size < good.size(); ++size)
    REQUIRE(CODE_OF(read_parcel(good.substr(0, size))) == "MR2004");

  const auto with = [&](std::string_view member, const json::value& value) {
    auto header = parse_json(good);
    header.as_object()[member] = value;
    return to_json(header) + '\n';
  };
  CHECK(read_parcel(with("addedLater", 1)).through == later);
  CHECK(CODE_OF(read_parcel(with("source", "a.b"))) == "MR2004");
  CHECK(CODE_OF(read_parcel(with("through", nullptr))) == "MR2004");
  CHECK(CODE_OF(read_parcel(with("part", -1))) == "MR2004");
  CHECK(CODE_OF(read_parcel(with("format", 2))) == "MR0002");
}
