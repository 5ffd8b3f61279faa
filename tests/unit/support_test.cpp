#include "catch.h"
#include "support/text.h"
#include "support/units.h"

namespace sea {

TEST_CASE("any name is shown as valid UTF-8 on one line") {
  CHECK(printable("sub-01/données 😀.nii") == "sub-01/données 😀.nii");
  CHECK(printable("a\nb\x1b[0m\x7f\\") == R"(a\x0ab\x1b[0m\x7f\x5c)");
  CHECK(printable(std::string(1, '\0')) == R"(\x00)");
  CHECK(printable("caf\xe9") == R"(caf\xe9)");
  CHECK(printable("\xe2\x82") == R"(\xe2\x82)");                  // cut short
  CHECK(printable("\xc0\xaf") == R"(\xc0\xaf)");                  // overlong
  CHECK(printable("\xc2\x9b") == R"(\xc2\x9b)");                  // a terminal's control character
  CHECK(printable("\xed\xa0\x80") == R"(\xed\xa0\x80)");          // a surrogate
  CHECK(printable("\xf4\x90\x80\x80") == R"(\xf4\x90\x80\x80)");  // beyond Unicode
}

TEST_CASE("a shell word is quoted only as much as it needs") {
  CHECK(shell_word("/dev/shm/sea-1.2:a") == "/dev/shm/sea-1.2:a");
  CHECK(shell_word("") == "''");
  CHECK(shell_word("my $HOME*") == "'my $HOME*'");
  CHECK(shell_word("it's") == R"($'it\'s')");
  CHECK(shell_word("a\nb\\\xff") == R"($'a\x0ab\x5c\xff')");
}

TEST_CASE("counts have separators and the right number") {
  CHECK(counted(0, "file") == "0 files");
  CHECK(counted(1, "file") == "1 file");
  CHECK(counted(999, "file") == "999 files");
  CHECK(counted(1234567, "file") == "1,234,567 files");
  CHECK(counted(1, "directory", "directories") == "1 directory");
  CHECK(counted(100000, "directory", "directories") == "100,000 directories");
}

TEST_CASE("sizes are read in powers of 1024, however they are spelt") {
  CHECK(parse_size("512").value_or(0) == 512);
  CHECK(parse_size("256K").value_or(0) == 256 * 1024);
  CHECK(parse_size(".5m").value_or(0) == 512 * 1024);
  CHECK(parse_size(" 1.5 GiB ").value_or(0) == uint64_t{3} << 29);
  CHECK(parse_size("2gb").value_or(0) == uint64_t{2} << 30);
  CHECK(parse_size("1P").value_or(0) == uint64_t{1} << 50);
  for (const char* text : {"", "G", ".", "-1G", "1,5G", "1e3", "1X", "1GG", "inf", "nan", "99999P"}) {
    INFO(text);
    CHECK_FALSE(parse_size(text).has_value());
  }
}

TEST_CASE("durations need a unit, unless they are zero") {
  CHECK(parse_duration("0").value_or(-1) == 0);
  CHECK(parse_duration("250ms").value_or(0) == 250 * kMillisecond);
  CHECK(parse_duration("5S").value_or(0) == 5 * kSecond);
  CHECK(parse_duration("1.5 min").value_or(0) == 90 * kSecond);
  CHECK(parse_duration("2 hours").value_or(0) == 7200 * kSecond);
  for (const char* text : {"", "5", "s", "-1s", "1,5s", "1m30s", "5 parsecs", "99999999999h"}) {
    INFO(text);
    CHECK_FALSE(parse_duration(text).has_value());
  }
}

TEST_CASE("sizes and durations are shown in a unit that suits them") {
  CHECK(format_size(0) == "0 B");
  CHECK(format_size(1023) == "1023 B");
  CHECK(format_size(1536) == "1.5 KiB");
  CHECK(format_size(uint64_t{200} << 20) == "200 MiB");
  CHECK(format_size(UINT64_MAX) == "16.0 EiB");
  CHECK(format_duration(250 * kMillisecond) == "250 ms");
  CHECK(format_duration(1500 * kMillisecond) == "1.5 s");
  CHECK(format_duration(192 * kSecond) == "3.2 min");
  CHECK(format_duration(600 * kSecond) == "10 min");
  CHECK(format_duration(9000 * kSecond) == "2.5 h");
}

}  // namespace sea
