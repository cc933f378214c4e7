#include <stdio.h>
#include <string.h>

int main(void) {
    char word[8];
    strcpy(word, "swarm");
    word[0] = word[1];
    printf("%s %d\n", word, (int)strlen(word));
    printf("%d %d\n", strcmp(word, "wwarm"), strcmp("ant", "bee") < 0);
    return 0;
}
