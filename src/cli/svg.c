// Draws a picture as SVG.

#include "cli/svg.h"

#include <math.h>
#include <string.h>

#include "base/file.h"

// Okabe and Ito's palette, without its yellow and black.
const char *svg_colour(int number)
{
    static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73",
                                          "#cc79a7", "#e69f00", "#56b4e9"};
    return colours[(size_t)number % COUNT_OF(colours)];
}

void svg_line(Text *svg, Spot from, Spot to, const char *colour, double width)
{
    text_printf(svg,
                "<line x1='%.1f' y1='%.1f' x2='%.1f' y2='%.1f' stroke='%s' stroke-width='%.1f'/>\n",
                from.x, from.y, to.x, to.y, colour, width);
}

void svg_arrow(Text *svg, Spot from, Spot to, const char *colour)
{
    double length = hypot(to.x - from.x, to.y - from.y);
    Spot along = {(to.x - from.x) / length, (to.y - from.y) / length};
    Spot neck = {to.x - 8 * along.x, to.y - 8 * along.y};
    svg_line(svg, from, neck, colour, 1.8);
    text_printf(svg, "<polygon points='%.1f,%.1f %.1f,%.1f %.1f,%.1f' fill='%s'/>\n", to.x, to.y,
                neck.x - 4 * along.y, neck.y + 4 * along.x, neck.x + 4 * along.y,
                neck.y - 4 * along.x, colour);
}

void svg_box(Text *svg, Spot centre, Spot size, const char *colour)
{
    text_printf(svg,
                "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' rx='5' fill='" SVG_PALE
                "' stroke='%s' stroke-width='1.4'/>\n",
                centre.x - size.x / 2, centre.y - size.y / 2, size.x, size.y, colour);
}

void svg_circle(Text *svg, Spot centre, double radius, const char *colour, bool is_filled)
{
    text_printf(svg,
                "<circle cx='%.1f' cy='%.1f' r='%.1f' fill='%s' stroke='%s' stroke-width='1.8'/>\n",
                centre.x, centre.y, radius, is_filled ? colour : "none", colour);
}

void svg_label(Text *svg, Spot at, Anchor anchor, int size, const char *colour, const char *words)
{
    static const char *const anchors[] = {"start", "middle", "end"};
    text_printf(svg, "<text x='%.1f' y='%.1f' text-anchor='%s' font-size='%d' fill='%s'>", at.x,
                at.y + 0.35 * size, anchors[anchor], size, colour);
    for (const char *c = words; *c;) {
        uint32_t code;
        int length = text_decode(c, &code);
        if (!length || code < ' ' || code == 0xFFFE ||
            code == 0xFFFF) // XML has no way to say these
            text_printf(svg, " ");
        else if (strchr("<>&", *c))
            text_printf(svg, "&#%d;", *c);
        else
            text_append(svg, c, (size_t)length);
        c += length ? length : 1;
    }
    text_printf(svg, "</text>\n");
}

void svg_save(Job *job, const Text *svg, Spot size, const char *path)
{
    const char *whole = job_format(job,
                                   "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' "
                                   "height='%.0f' font-family='sans-serif'>\n"
                                   "<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n",
                                   size.x, size.y, text_string(svg));
    PendingFile *file = file_begin(job, path);
    file_append(job, file, whole, strlen(whole));
    file_commit(job, &file, 1);
}
