int with_bit(int flags, int bit) { return flags |= 1 << bit; }
