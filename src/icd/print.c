// The host's side of printf: formats the records that a kernel wrote.
//
// A stray store in the kernel could have written anything there, and the format is the user's. So
// every size is checked, and the C library gets only conversions that are put together here.

#include <CL/cl_half.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "icd/program.h"

enum { MAX_DIGITS = 4, MAX_FLAGS = 5 };

// The values of one record.
typedef struct {
    const ClcProgram *program;
    const char *at, *end;
} Values;

typedef struct {
    char prefix[2 * MAX_DIGITS + MAX_FLAGS + 3]; // "%-8.3"
    unsigned integer_bytes;                      // that the length asks for; 0 if there is none
    char letter;
} Conversion;

static const char *string_at(const ClcProgram *program, uint32_t index)
{
    return index < (uint32_t)program->strings.count ? program->strings.items[index] : NULL;
}

static const char *skip(const char *text, const char *set, size_t most)
{
    return text + MIN(strspn(text, set), most);
}

// % flags* width? (. precision?)? (v lanes)? (hh | h | hl | l)? letter
// Returns where it ends, or NULL if that is not its form.
static const char *parse(const char *start, Conversion *conversion)
{
    static const char digits[] = "0123456789";
    static const struct {
        const char *text;
        unsigned bytes;
    } lengths[] = {{"hh", 1}, {"hl", 4}, {"h", 2}, {"ll", 8}, {"l", 8}, {"z", 8}, {"", 0}};
    const char *at = skip(skip(start + 1, "-+ #0", MAX_FLAGS), digits, MAX_DIGITS);
    if (*at == '.')
        at = skip(at + 1, digits, MAX_DIGITS);
    snprintf(conversion->prefix, sizeof conversion->prefix, "%.*s", (int)(at - start), start);
    if (*at == 'v')
        at = skip(at + 1, digits, 2);
    size_t i = 0;
    while (strncmp(at, lengths[i].text, strlen(lengths[i].text)) != 0)
        i++;
    at += strlen(lengths[i].text);
    conversion->integer_bytes = lengths[i].bytes;
    conversion->letter = *at;
    return *at && strchr("diouxXfFeEgGaAcsp", *at) ? at + 1 : NULL;
}

static double real_of(uint64_t bits, unsigned bytes)
{
    union {
        uint64_t bits;
        float single;
        double real;
    } lane = {bits};
    return bytes == 2 ? cl_half_to_float((cl_half)bits) : bytes == 4 ? lane.single : lane.real;
}

static void print_lane(FILE *out, const Conversion *conversion, const Values *values,
                       const ClcPrintValue *value, uint64_t bits)
{
    char format[sizeof conversion->prefix + 3], letter = conversion->letter;
    bool is_integer = strchr("diouxX", letter);
    snprintf(format, sizeof format, "%s%s%c", conversion->prefix, is_integer ? "ll" : "", letter);
    unsigned unused = 64 - 8 * MIN(conversion->integer_bytes ?: 4, value->lane_bytes);
    if (letter == 'd' || letter == 'i')
        fprintf(out, format, (long long)(bits << unused) >> unused);
    else if (is_integer)
        fprintf(out, format, (unsigned long long)(bits << unused) >> unused);
    else if (letter == 'c')
        fprintf(out, format, (int)(unsigned char)bits);
    else if (letter == 's')
        fprintf(out, format, string_at(values->program, value->string) ?: "(null)");
    else if (letter == 'p')
        fprintf(out, format, (void *)(uintptr_t)bits); // NOLINT(performance-no-int-to-ptr)
    else
        fprintf(out, format, real_of(bits, value->lane_bytes));
}

// Returns false if the record has no more values.
static bool print_value(FILE *out, const Conversion *conversion, Values *values)
{
    ClcPrintValue value;
    if ((size_t)(values->end - values->at) < sizeof value)
        return false;
    memcpy(&value, values->at, sizeof value);
    const char *lanes = values->at + sizeof value;
    size_t bytes = roundup((size_t)value.lanes * value.lane_bytes, 8);
    if (value.lane_bytes < 1 || value.lane_bytes > 8 || bytes > (size_t)(values->end - lanes))
        return false;
    values->at = lanes + bytes;
    for (size_t i = 0; i < value.lanes; i++) {
        uint64_t bits = 0;
        memcpy(&bits, lanes + i * value.lane_bytes, value.lane_bytes);
        fputs(i ? "," : "", out);
        print_lane(out, conversion, values, &value, bits);
    }
    return true;
}

// What is no conversion, or has no value, is printed as it stands.
static void print_record(FILE *out, const char *format, Values values)
{
    while (*format) {
        Conversion conversion;
        const char *end = *format == '%' ? parse(format, &conversion) : NULL;
        if (end && print_value(out, &conversion, &values)) {
            format = end;
        } else {
            fputc(*format, out);
            format += strncmp(format, "%%", 2) == 0 ? 2 : 1;
        }
    }
}

void print_records(ClcPrintBuffer *buffer, const ClcProgram *program)
{
    char *start = (char *)(buffer + 1);
    size_t capacity = PRINT_BUFFER_BYTES - sizeof *buffer, used = MIN(buffer->used, capacity);
    if (used == 0)
        return;
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), before = uselocale(plain);
    flockfile(stdout);
    ClcPrintRecord record;
    for (size_t at = 0; used - at >= sizeof record; at += record.bytes) {
        memcpy(&record, start + at, sizeof record);
        const char *format = string_at(program, record.format);
        if (record.bytes < sizeof record || record.bytes > used - at)
            break;
        if (format)
            print_record(stdout, format,
                         (Values){program, start + at + sizeof record, start + at + record.bytes});
    }
    fflush(stdout);
    funlockfile(stdout);
    uselocale(before);
    if (plain)
        freelocale(plain);
    memset(start, 0, used);
    *buffer = (ClcPrintBuffer){.capacity = capacity};
}
