#include <stdio.h>
#include <stdlib.h>

int main(void) {
    int *first = malloc(3 * sizeof(int));
    int *second = malloc(sizeof *second);
    first[2] = 40;
    *second = 2;
    printf("%d\n", first[2] + *second);
    free(first);
    free(second);
    return 0;
}
