int parity(int n) { return n ? (n & 1) ^ parity(n >> 1) : 0; }
