int printf(const char *, ...);
int gcd(int, int), power(int, int), digits(int), with_bit(int, int), parity(int);

int main(void) {
    printf("%d %d %d %d\n", gcd(84, 36), digits(power(7, 5)), with_bit(5, 1), parity(11));
    return 0;
}
