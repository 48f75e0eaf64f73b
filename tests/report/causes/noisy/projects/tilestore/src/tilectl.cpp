#include <cstdio>
#include <cstring>

#include "tilestore.h"

int main(int argc, char** argv) {
  if (!strcmp(argv[1], "version")) return puts("tilectl 2.3.0") < 0;
  if (!strcmp(argv[1], "inspect")) {
    if (fopen(argv[2], "rb")) return 0;
    perror("tilectl: error: cannot open tile");
    return 1;
  }
  if (!strcmp(argv[1], "pyramid")) {
    tiles::Cache cache(4);
    for (int zoom = 0; zoom <= 20; zoom += 4) {
      printf("zoom %d: %d tiles, %d bits\n", zoom, tiles::tile_count(zoom), tiles::depth("rgb8"));
      cache.put(zoom);
    }
    int steps = 0;
    for (int index = 84; index != 0; index = tiles::parent(index)) ++steps;
    printf("root reached in %d steps\n", steps);
    return 0;
  }
  fprintf(stderr, "tilectl: error: unknown command '%s'\nusage: tilectl version|inspect|pyramid\n", argv[1]);
  return 2;
}
