/* Calls the digit classifier as a library of its own. libdigits.h is written by `tilewright compile`. */
#include "libdigits.h"

#include <stdio.h>

enum { SIDE = 8, BRIGHTEST = 16 };

static const char *const drawing[SIDE] = {"  ####  ", " #   ## ", "     ## ", "   ###  ",
                                          "     ## ", "      # ", " #   ## ", "  ####  "};

int main(void) {
  uint8_t image[SIDE][SIDE];
  for (int y = 0; y < SIDE; y++)
    for (int x = 0; x < SIDE; x++) image[y][x] = drawing[y][x] == '#' ? BRIGHTEST : 0;

  int64_t digit;
  float confidence;
  const tw_tensor input = {.data = image, .dtype = TW_UINT8, .rank = 3, .shape = {1, SIDE, SIDE}};
  tw_tensor outputs[] = {{.data = &digit, .capacity = sizeof digit},
                         {.data = &confidence, .capacity = sizeof confidence}};
  if (digits_infer(&input, 1, outputs, 2) != TW_OK) {
    fprintf(stderr, "%s\n", digits_error());
    return 1;
  }

  for (int y = 0; y < SIDE; y++) puts(drawing[y]);
  printf("is a %d (%.0f%% sure, on %s)\n", (int)digit, 100 * confidence, digits_device());
  return 0;
}
