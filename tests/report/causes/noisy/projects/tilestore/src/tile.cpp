#include <zlib.h>

#include <cstdio>
#include <cstring>

#include "tilestore.h"

namespace tiles {
static const struct { const char* name; int bytes; } kFormats[] = {
#include "formats.inc"
};
static int last_error;

int tile_count(int zoom) {
  if (zoom > 15) return -1;
  return 1 << (2 * zoom);
}
int parent(int index) { return (index - 1) / 4; }
int pixel_bytes(const char* format) {
  for (const auto& f : kFormats)
    if (!strcmp(f.name, format)) return f.bytes;
  fprintf(stderr, "[tilestore] [error] unknown pixel format '%s'\n", format);
  return 0;
}
int depth(const char* format) { return 8 * pixel_bytes(format); }
uint32_t checksum(const char* data, size_t size) {
  return crc32(0, reinterpret_cast<const Bytef*>(data), size);
}
bool valid(const Header& header) {
  if (header.magic == 0x454c4954) return true;
  fprintf(stderr, "[tilestore] [error] corrupt header: bad magic 0x%08x\n", header.magic);
  return false;
}
}  // namespace tiles
