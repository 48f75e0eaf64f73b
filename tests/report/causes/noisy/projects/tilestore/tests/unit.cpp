#include <gtest/gtest.h>

#include "tilestore.h"
using namespace tiles;

TEST(Tile, Count) { EXPECT_EQ(tile_count(3), 64); }
TEST(Tile, PixelBytes) { EXPECT_EQ(pixel_bytes("rgba8"), 4); }
TEST(Tile, UnknownFormatIsAnError) { EXPECT_EQ(pixel_bytes("cmyk"), 0); }
TEST(Tile, Depth) { EXPECT_EQ(depth("gray8"), 8); }
TEST(Tile, Checksum) { EXPECT_TRUE(checksum("123456789", 9) == 0xcbf43926); }
TEST(Tile, AsyncRead) { GTEST_SKIP() << "io_uring is not available"; }
TEST(Header, Accepts) { EXPECT_TRUE(valid({0x454c4954, 1, 1})); }
TEST(Header, FailsOnBadMagic) { EXPECT_FALSE(valid({0xdeadbeef, 1, 1})); }
TEST(Cache, RejectsZero) { EXPECT_THROW(Cache(0), std::invalid_argument); }
TEST(Cache, Evicts) {
  Cache cache(2);
  for (int key = 1; key <= 3; ++key) cache.put(key);
  EXPECT_FALSE(cache.has(1));
  EXPECT_EQ(cache.oldest(), 2);
}
TEST(CacheDeathTest, OldestOfEmpty) { EXPECT_DEATH(Cache(1).oldest(), "empty"); }
