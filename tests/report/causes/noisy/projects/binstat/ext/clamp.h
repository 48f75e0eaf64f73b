static inline long clamp(long v, long hi) { return v < 0 ? 0 : v > hi ? hi : v; }
