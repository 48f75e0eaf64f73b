#pragma once
#include <cstddef>
#include <cstdint>
#include <vector>

namespace tiles {
struct Header {
  uint32_t magic;
  uint16_t zoom;
  uint16_t format;
};
static_assert(sizeof(Header) == 8, "the header is part of the file format");

int tile_count(int zoom);
int parent(int index);
int pixel_bytes(const char* format);
[[deprecated("use pixel_bytes")]] int depth(const char* format);
uint32_t checksum(const char* data, size_t size);
bool valid(const Header& header);

class Cache {
 public:
  explicit Cache(int capacity);
  void put(int key);
  bool has(int key) const;
  int oldest() const;
  size_t size() const { return keys_.size(); }

 private:
  std::vector<int> keys_;
  int capacity_;
};
}  // namespace tiles
