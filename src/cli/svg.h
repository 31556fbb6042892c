// Draws a picture as SVG. Coordinates are in pixels, from the top left.

#pragma once

#include "base/text.h"

#define SVG_INK "#1f2933"
#define SVG_FAINT "#9aa5b1"
#define SVG_PALE "#f0f4f8"

typedef struct {
    double x, y;
} Spot;

typedef enum { FROM_LEFT, CENTRED, FROM_RIGHT } Anchor;

// Colours that stay apart for most eyes, in turn.
const char *svg_colour(int number);

void svg_line(Text *svg, Spot from, Spot to, const char *colour, double width);
void svg_arrow(Text *svg, Spot from, Spot to, const char *colour);
void svg_box(Text *svg, Spot centre, Spot size, const char *colour);
void svg_circle(Text *svg, Spot centre, double radius, const char *colour, bool is_filled);
// The words may be anything: they stay text.
void svg_label(Text *svg, Spot at, Anchor anchor, int size, const char *colour, const char *words);

void svg_save(Job *job, const Text *svg, Spot size, const char *path);
