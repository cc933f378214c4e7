int power(int base, int n) { return n ? base * power(base, n - 1) : 1; }
