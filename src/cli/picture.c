// Draws a plan: for each part its array of elements with their links, and each tensor's stream.

#include "cli/picture.h"

#include <math.h>
#include <stdlib.h>

#include "cli/svg.h"
#include "lang/directive_syntax.h"
#include "schedule/sketch.h"

enum {
    WIDTH = 980,
    MARGIN = 30,
    SHOWN = 4, // elements along an axis
    PITCH = 104,
    SIDE = 56, // of an element
    ARRAY_LEFT = 110,
    LEGEND_LEFT = 560,
    LINE = 24,
    STREAM_PITCH = 58,
    LETTER = 8, // about as wide as one is
};

typedef struct {
    Text svg;
    double top; // of what is drawn next
    double width;
} Page;

static const char *describe_link(Job *job, const Sketch *sketch, const Link *link)
{
    long long first = link->step[0], second = link->step[1], delay = link->delay;
    if (!first && !second)
        return job_format(job, "%s stays in its element, delay %lld", link->tensor, delay);
    const char *step = sketch->axis_count == 2 ? job_format(job, "(%lld, %lld)", first, second)
                                               : job_format(job, "%lld", first);
    return delay ? job_format(job, "%s moves by %s, delay %lld", link->tensor, step, delay)
                 : job_format(job, "%s moves by %s within the step", link->tensor, step);
}

static Spot centre_of(const Page *page, int64_t row, int64_t column)
{
    return (Spot){ARRAY_LEFT + (double)column * PITCH,
                  page->top + SIDE / 2.0 + (double)row * PITCH};
}

// Links that run side by side are set apart by `shift`.
static void draw_link(Page *page, Spot from, Spot to, double shift, const char *colour)
{
    double longer = fmax(fabs(to.x - from.x), fabs(to.y - from.y));
    Spot along = {(to.x - from.x) / longer, (to.y - from.y) / longer};
    Spot out = {along.x * SIDE / 2, along.y * SIDE / 2},
         aside = {fabs(along.y) * shift, fabs(along.x) * shift * (along.x * along.y > 0 ? -1 : 1)};
    svg_arrow(&page->svg, (Spot){from.x + out.x + aside.x, from.y + out.y + aside.y},
              (Spot){to.x - out.x + aside.x, to.y - out.y + aside.y}, colour);
}

static void draw_links(Page *page, const Sketch *sketch, int rows, int columns, int row, int column)
{
    Spot here = centre_of(page, row, column);
    for (int i = 0; i < sketch->links.count; i++) {
        const Link *link = &sketch->links.items[i];
        int alike = 0, place = 0;
        for (int j = 0; j < sketch->links.count; j++) {
            const Link *other = &sketch->links.items[j];
            bool is_alike = llabs(other->step[0]) == llabs(link->step[0]) &&
                            llabs(other->step[1]) == llabs(link->step[1]);
            alike += is_alike;
            place += is_alike && j < i;
        }
        double shift = (place - (alike - 1) / 2.0) * fmin(12, (SIDE - 10.0) / alike);
        int64_t down = sketch->axis_count == 2 ? link->step[0] : 0,
                across = link->step[sketch->axis_count == 2];
        if (!down && !across)
            svg_circle(&page->svg, (Spot){here.x + shift, here.y}, 5, svg_colour(i), false);
        else if (row + down >= 0 && row + down < rows && column + across >= 0 &&
                 column + across < columns)
            draw_link(page, here, centre_of(page, row + down, column + across), shift,
                      svg_colour(i));
    }
}

static int count_shown(const ArrayAxis *axis)
{
    return !axis->name ? 1 : axis->extent && axis->extent < SHOWN ? (int)axis->extent : SHOWN;
}

static void draw_array(Page *page, const Sketch *sketch)
{
    Job *job = page->svg.job;
    const ArrayAxis *across = &sketch->axes[sketch->axis_count == 2],
                    *down = &sketch->axes[sketch->axis_count != 2];
    int rows = count_shown(down), columns = count_shown(across);
    for (int cell = 0; cell < rows * columns; cell++)
        svg_box(&page->svg, centre_of(page, cell / columns, cell % columns), (Spot){SIDE, SIDE},
                SVG_INK);
    for (int cell = 0; cell < rows * columns; cell++)
        draw_links(page, sketch, rows, columns, cell / columns, cell % columns);

    double y = page->top + LINE / 2.0;
    for (const ArrayAxis *axis = sketch->axes; axis < sketch->axes + sketch->axis_count;
         axis++, y += LINE)
        svg_label(&page->svg, (Spot){LEGEND_LEFT, y}, FROM_LEFT, 14, SVG_INK,
                  job_format(job, "%s: %s, %s elements", axis == across ? "across" : "down",
                             axis->name,
                             axis->extent ? job_format(job, "%lld", (long long)axis->extent)
                                          : "any number of"));
    for (int i = 0; i < sketch->links.count; i++)
        svg_label(&page->svg, (Spot){LEGEND_LEFT, y += LINE}, FROM_LEFT, 14, svg_colour(i),
                  describe_link(job, sketch, &sketch->links.items[i]));
    page->top = fmax(page->top + (rows - 1) * PITCH + SIDE, y) + 2 * LINE;
}

static const char *describe_stage(Job *job, const Stage *stage)
{
    Text text = text_new(job);
    if (stage->kind == STAGE_FIFO)
        text_printf(&text, "%lld deep", (long long)stage->depth);
    if (stage->scope.text)
        text_printf(&text, "holds one %s", stage->scope.text);
    list_each (loop, &stage->out)
        text_printf(&text, "%s%s",
                    loop > stage->out.items ? ", "
                    : text.length           ? "; out "
                                            : "out ",
                    loop->text);
    return text_string(&text);
}

// Returns where the next box of the stream starts.
static double draw_stop(Page *page, double left, const char *name, const char *detail,
                        bool is_first)
{
    double width = LETTER * fmax((double)strlen(name), 0.85 * (double)strlen(detail)) + 24,
           y = page->top + 20;
    if (!is_first)
        svg_arrow(&page->svg, (Spot){left - 28, y}, (Spot){left, y}, SVG_INK);
    svg_box(&page->svg, (Spot){left + width / 2, y}, (Spot){width, 42}, SVG_FAINT);
    svg_label(&page->svg, (Spot){left + width / 2, *detail ? y - 8 : y}, CENTRED, 14, SVG_INK,
              name);
    svg_label(&page->svg, (Spot){left + width / 2, y + 10}, CENTRED, 11, SVG_INK, detail);
    page->width = fmax(page->width, left + width + MARGIN);
    return left + width + 28;
}

static void draw_stream(Page *page, const Directive *stream)
{
    bool reads = stream->kind == DIRECTIVE_READ;
    double left =
        draw_stop(page, ARRAY_LEFT - SIDE / 2.0, reads ? stream->subject.text : "array", "", true);
    list_each (stage, &stream->stages)
        left = draw_stop(page, left, stage_keywords[stage->kind],
                         describe_stage(page->svg.job, stage), false);
    draw_stop(page, left, reads ? "array" : stream->subject.text, "", false);
    page->top += STREAM_PITCH;
}

void picture_write(Job *job, const Plan *plan, const char *path)
{
    Page page = {.svg = text_new(job), .top = MARGIN, .width = WIDTH};
    list_each (part, &plan->parts) {
        svg_label(&page.svg, (Spot){MARGIN, page.top}, FROM_LEFT, 18, SVG_INK,
                  plan->parts.count == 1 ? plan->kernel->name
                                         : job_format(job, "%s, part %d", plan->kernel->name,
                                                      (int)(part - plan->parts.items) + 1));
        page.top += 1.5 * LINE;
        Sketch sketch = sketch_array(job, part);
        draw_array(&page, &sketch);
        list_each (d, &part->directives)
            if (d->kind == DIRECTIVE_READ || d->kind == DIRECTIVE_WRITE)
                draw_stream(&page, d);
        page.top += LINE;
    }
    svg_save(job, &page.svg, (Spot){page.width, page.top}, path);
}
