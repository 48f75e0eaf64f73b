#include <cassert>
#include <cstdio>
#include <stdexcept>

#include "tilestore.h"

namespace tiles {
Cache::Cache(int capacity) : capacity_(capacity) {
  if (capacity < 1) throw std::invalid_argument("cache capacity must be positive");
}
void Cache::put(int key) {
  if (keys_.size() >= capacity_) {
    fprintf(stderr, "[tilestore] [warning] cache full, evicting tile %d\n", keys_.front());
    keys_.erase(keys_.begin());
  }
  keys_.push_back(key);
}
bool Cache::has(int key) const {
  for (int i = 0; i < keys_.size(); ++i)
    if (keys_[i] == key) return true;
  return false;
}
int Cache::oldest() const {
  assert(!keys_.empty());
  return keys_.front();
}
}  // namespace tiles
