#pragma once

#include <optional>
#include <string>
#include <vector>
#include "support/fd.h"

namespace sea {

// The whole of a small file, such as one in /proc, or nothing if it cannot be read.
std::optional<std::string> read_file(const std::string& path);

// A file that a person wrote. Throws Refusal: "`role` PATH: cause; `cure`".
std::string read_source(const std::string& path, size_t most_bytes, const char* role, const char* cure);

// Returns 0 or a negative error number.
int write_all(int fd, std::string_view bytes);

// Fills `bytes` with up to `size` from this offset, and fewer only at the end of the file. The same result.
int read_at(int fd, int64_t offset, int64_t size, std::string& bytes);

// The names in a directory, without "." and "..". Empty if it cannot be read. It stops soon after it has `enough`.
std::vector<std::string> list_directory(const std::string& path, size_t enough = SIZE_MAX);
std::vector<std::string> list_directory(const Fd& directory, size_t enough = SIZE_MAX);

// read_file and list_directory wait a moment for a descriptor. This counts the times that this thread has gone without,
// after which what they gave says nothing about the file.
size_t reads_without_descriptor();

// A symbolic link's target. Empty if it is not one.
std::string read_link(const std::string& path);

}  // namespace sea
