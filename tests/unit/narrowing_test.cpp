#include "uring_flusher/encode/narrowing.h"

#include <bit>

#include "catch.h"

namespace sea::test {
namespace {

uint16_t half_of(float value) { return mover::half_from(std::bit_cast<uint32_t>(value)); }

TEST_CASE("a float rounds to the nearest half, and a tie to the even one") {
  CHECK(half_of(1.0F) == 0x3c00);
  CHECK(half_of(-0.0F) == 0x8000);
  CHECK(half_of(1.0F + 0x1p-11F) == 0x3c00);
  CHECK(half_of(1.0F + 0x3p-11F) == 0x3c02);
  CHECK(half_of(65519.99F) == 0x7bff);
  CHECK(half_of(65520.0F) == 0x7c00);
  CHECK(half_of(0x1p-25F) == 0);
  CHECK(half_of(0x1.000002p-25F) == 1);
  CHECK(half_of(0x1.ffep-15F) == 0x400);
  CHECK(mover::half_from(0x7f800001) == 0x7c01);  // still not a number
}

}  // namespace
}  // namespace sea::test
