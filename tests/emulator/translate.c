// From generated CUDA to C. The kernels are C already, given builtins.h. Each asm statement becomes
// the C for its PTX instructions, and each kernel gets an entry that unpacks its arguments.

#include <fnmatch.h>
#include <stdlib.h>

#include "base/diag.h"
#include "base/list.h"
#include "base/text.h"
#include "emulator.h"

// In a meaning, $N is operand N: a list if it has several parts, and 0 if it is absent. $&N lists
// the parts' addresses and $#N counts them. $+N is operand N and all that follow, $%N counts those,
// and $o is the opcode. The first opcode that matches is taken.
static const struct {
    const char *opcode, *meaning;
} instructions[] = {
    {"bra*", "goto $0"},
    {"mov.b64", "$0 = (uint64_t[]){$1, 0}[0] | (uint64_t[]){$1, 0}[1] << 32"},
    {"mov.[bu]32", "$0 = $1"},
    {"selp.*", "$0 = $3 ? $1 : $2"},
    {"setp.ne.*", "$0 = $1 != $2"},
    {"setp.eq.*", "$0 = $1 == $2"},
    {"min.f[36][24]", "$0 = emulate_min($1, $2)"},
    {"max.f[36][24]", "$0 = emulate_max($1, $2)"},
    {"add.s16x2", "$0 = emulate_pair($1, $2, '+')"},
    {"min.s16x2", "$0 = emulate_pair($1, $2, '<')"},
    {"max.s16x2", "$0 = emulate_pair($1, $2, '>')"},
    {"ld.*.gpu.u32", "$0 = *(const volatile uint32_t *)$1"},
    {"st.release.gpu.u32", "*(volatile uint32_t *)$0 = $1"},
    {"cvt.u32.u64", "$0 = (uint32_t)$1"},
    {"cvt.rzi.s32.f32", "$0 = emulate_truncate($1, INT32_MIN, INT32_MAX)"},
    {"cvt.rzi.u32.f32", "$0 = emulate_truncate($1, 0, UINT32_MAX)"},
    {"cvt.f32.f16", "$0 = emulate_widen($1, 5)"},
    {"cvt.rn.f16.f32", "$0 = emulate_narrow($1, 5)"},
    {"cvt.rn.bf16.f32", "$0 = emulate_narrow($1, 8)"},
    {"cvt.rn.f16x2.f32", "$0 = (uint32_t)emulate_narrow($1, 5) << 16 | emulate_narrow($2, 5)"},
    {"cvt.rn.bf16x2.f32", "$0 = (uint32_t)emulate_narrow($1, 8) << 16 | emulate_narrow($2, 8)"},
    {"cvta.to.shared.u64", "$0 = emulate_shared_address((const void *)$1)"},

    {"bar.sync", "emulate_barrier($0, $1, 1)"},
    {"bar.arrive", "emulate_barrier($0, $1, 0)"},
    {"bar.warp.sync", "emulate_warp_sync($0)"},
    {"barrier.cluster.arrive", ""},
    {"barrier.cluster.wait", "emulate_cluster_sync()"},
    {"elect.sync", "$1 = emulate_elect($2)"},
    {"griddepcontrol.wait", "emulate_await_launch()"},

    {"mbarrier.init.*", "emulate_mbarrier_init($0, $1)"},
    {"mbarrier.arrive.expect_tx.*", "emulate_mbarrier_arrive($1, $2)"},
    {"mbarrier.arrive.*", "_Static_assert($%2 == 0, \"no count\"); emulate_mbarrier_arrive($1, 0)"},
    {"mbarrier.t*_wait.parity.*", "$0 = emulate_mbarrier_wait($1, $2)"},
    {"cp.async.bulk.tensor.?d.shared::c*.global*",
     "emulate_tile_load($o, $0, (uint64_t[]){$1}, $#1, $2)"},
    {"cp.async.c[ag].shared.global*", "emulate_copy($0, (const void *)$1, $2, $3)"},
    {"cp.async.mbarrier.arrive.noinc.*", "emulate_copy_arrive($0)"},
    {"cp.async.wait_all", "emulate_copy_wait()"},

    {"wgmma.fence.sync.aligned", "emulate_mma_fence()"},
    {"wgmma.mma_async.*", "emulate_mma($o, (void *[]){$&0}, $#0, (int64_t[]){$+1}, $%1, $#1)"},
    {"wgmma.commit_group.sync.aligned", "emulate_mma_commit()"},
    {"wgmma.wait_group.sync.aligned", "emulate_mma_wait($0)"},
    {"mma.sync.aligned.m*n8k*.row.col.f64.f64.f64.f64",
     "emulate_mma_f64((void *[]){$&0}, $#0, (double[]){$1}, (double[]){$2}, $#2, (double[]){$3})"},
    {"mma.sync.aligned.m16n8k*",
     "emulate_warp_mma($o, (void *[]){$&0}, (void *[]){$&3}, (uint32_t[]){$1, $2})"},
    {"ldmatrix.sync.aligned.m8n8.x4.shared.b16", "emulate_load_words((uint32_t *[]){$&0}, $1)"},

    {"fence.*", ""},
    {"prefetch.*", ""},
    {"nanosleep.*", ""},
    {"setmaxnreg.*", ""},
    {"griddepcontrol.launch_dependents", ""},
};

#define BLANKS " \t\n"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"

typedef LIST(const char *) Strings;
typedef LIST(Strings) Operands;

typedef struct {
    Job *job;
    Text out;
    Strings bindings; // the C expressions of the asm statement's %0, %1, ...
} Translator;

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, BLANKS);
}

static bool take(const char **at, const char *token)
{
    const char *start = skip_blanks(*at);
    bool is_there = strncmp(start, token, strlen(token)) == 0;
    if (is_there)
        *at = start + strlen(token);
    return is_there;
}

static const char *take_span(Job *job, const char **at, size_t length)
{
    *at += length;
    return job_format(job, "%.*s", (int)length, *at - length);
}

static _Noreturn void refuse(Job *job, const char *what, const char *at)
{
    diag_bug(job, "the emulator does not know this %s: %.80s", what, at);
}

// PTX.

// part = "%" digits | number | name
static const char *take_part(Translator *t, const char **at)
{
    bool is_bound = take(at, "%") && !take(at, "%");
    bool is_negative = take(at, "-");
    *at = skip_blanks(*at);
    const char *word = take_span(t->job, at, strspn(*at, WORD));
    bool is_number = word[0] >= '0' && word[0] <= '9';
    if (!word[0] || (is_bound && (!is_number || strtol(word, NULL, 10) >= t->bindings.count)))
        refuse(t->job, "operand", *at - strlen(word));
    if (is_bound)
        return t->bindings.items[strtol(word, NULL, 10)];
    return job_format(t->job, "%s%s%s", is_negative ? "-" : "", is_number ? "" : "ptx_", word);
}

// operand = part | "[" operand {"," operand} "]" | "{" operand {"," operand} "}"
static void take_operand(Translator *t, const char **at, Strings *parts)
{
    const char *closer = take(at, "[") ? "]" : take(at, "{") ? "}" : NULL;
    if (!closer) {
        list_push(t->job, parts, take_part(t, at));
        return;
    }
    do
        take_operand(t, at, parts);
    while (take(at, ","));
    if (!take(at, closer))
        refuse(t->job, "operand", *at);
}

static void print_operands(Translator *t, const Operands *operands, char form, int first)
{
    int end = form == '+' || form == '%' ? operands->count : first + 1, count = 0;
    bool counts = form == '#' || form == '%';
    for (int i = first; i < end && i < operands->count; i++) {
        list_each (part, &operands->items[i]) {
            if (!counts)
                text_printf(&t->out, "%s%s%s", count ? ", " : "", form == '&' ? "&" : "", *part);
            count++;
        }
    }
    if (counts || count == 0)
        text_printf(&t->out, "%d", count);
}

static void print_instruction(Translator *t, const char *opcode, const Operands *operands)
{
    size_t i = 0;
    while (fnmatch(instructions[i].opcode, opcode, 0) != 0)
        if (++i == COUNT_OF(instructions))
            refuse(t->job, "instruction", opcode);
    for (const char *c = instructions[i].meaning; *c; c++) {
        if (*c != '$') {
            text_append(&t->out, c, 1);
        } else if (*++c == 'o') {
            text_printf(&t->out, "\"%s\"", opcode);
        } else {
            char form = strchr("&#+%", *c) ? *c++ : '\0';
            print_operands(t, operands, form, *c - '0');
        }
    }
}

// statement = ".reg" type name {"," name} ";" | ["@" ["!"] name] opcode [operand {"," operand}] ";"
static void translate_statement(Translator *t, const char **at)
{
    if (take(at, ".reg")) {
        bool is_wide = take(at, ".b64") || take(at, ".u64");
        if (!is_wide && !take(at, ".pred") && !take(at, ".b32") && !take(at, ".u32"))
            refuse(t->job, "register type", *at);
        do
            text_printf(&t->out, "uint%d_t %s; ", is_wide ? 64 : 32, take_part(t, at));
        while (take(at, ","));
    } else {
        if (take(at, "@")) {
            const char *negation = take(at, "!") ? "!" : "";
            text_printf(&t->out, "if (%s%s) ", negation, take_part(t, at));
        }
        *at = skip_blanks(*at);
        const char *opcode = take_span(t->job, at, strspn(*at, WORD ".:"));
        Operands operands = {0};
        for (bool has_more = *skip_blanks(*at) != ';'; has_more;) {
            list_push(t->job, &operands, (Strings){0});
            take_operand(t, at, &list_last(&operands));
            has_more = take(at, ",") || take(at, "|");
        }
        text_printf(&t->out, "{ ");
        print_instruction(t, opcode, &operands);
        text_printf(&t->out, "; } ");
    }
    if (!take(at, ";"))
        refuse(t->job, "statement", *at);
}

// ptx = {"{" | "}" | name ":" | statement}
static void translate_ptx(Translator *t, const char *at)
{
    while (*(at = skip_blanks(at))) {
        if (*at == '{' || *at == '}') {
            text_append(&t->out, at++, 1);
        } else if (at[strspn(at, WORD)] == ':') {
            text_printf(&t->out, "%s:; ", take_part(t, &at));
            at++;
        } else {
            translate_statement(t, &at);
        }
    }
}

// CUDA.

// Adjacent literals as one. Their only escapes are blanks.
static const char *take_literals(Job *job, const char **at)
{
    Text text = text_new(job);
    while (take(at, "\"")) {
        for (; **at && **at != '"'; *at += **at == '\\' ? 2 : 1)
            text_append(&text, **at == '\\' ? " " : *at, 1);
        take(at, "\"");
    }
    return text_string(&text);
}

static const char *take_bracketed(Job *job, const char **at)
{
    size_t length = 0;
    *at = skip_blanks(*at);
    for (int depth = 0; (*at)[length] && (depth || !length); length++)
        depth += ((*at)[length] == '(') - ((*at)[length] == ')');
    return take_span(job, at, length);
}

// asm = "asm" ["volatile"] "(" literals {(":" | ",") [literals ["(" expression ")"]]} ")"
static void translate_asm(Translator *t, const char **at)
{
    const char *ptx = take_literals(t->job, at);
    t->bindings.count = 0;
    while (take(at, ":") || take(at, ",")) {
        const char *constraint = take_literals(t->job, at);
        if (*skip_blanks(*at) != '(')
            continue;
        const char *cast = strcmp(constraint, "l") == 0 ? "(uint64_t)" : "";
        list_push(t->job, &t->bindings,
                  job_format(t->job, "%s%s", cast, take_bracketed(t->job, at)));
    }
    if (!take(at, ")"))
        refuse(t->job, "asm statement", *at);
    text_printf(&t->out, "do { ");
    translate_ptx(t, ptx);
    text_printf(&t->out, "} while (0)");
}

static const char *word_ending_at(const char *end)
{
    while (strchr(WORD, end[-1]))
        end--;
    return end;
}

static long attribute_number(const char *heading, const char *attribute)
{
    const char *at = strstr(heading, attribute);
    return at ? strtol(at + strlen(attribute), NULL, 10) : 0;
}

// heading = attributes name "(" [type name {"," type name}], without the closing bracket
static void print_entry(Translator *t, const char *heading)
{
    const char *parameters = strrchr(heading, '('), *start = word_ending_at(parameters);
    const char *name = take_span(t->job, &start, (size_t)(parameters - start));
    text_printf(&t->out, "static void %s_run(void **arguments) { %s(", name, name);
    int index = 0;
    for (const char *at = parameters; *at && at[1]; index++) {
        const char *type = at + 1;
        at = type + strcspn(type, ",");
        text_printf(&t->out, "%s*(%.*s*)arguments[%d]", index ? ", " : "",
                    (int)(word_ending_at(at) - type), type, index);
    }
    text_printf(&t->out, "); }\nconst EmulatedKernel %s_kernel = {\"%s\", %s_run, %ld, %ld};\n",
                name, name, name, attribute_number(heading, "__launch_bounds__("),
                attribute_number(heading, "__cluster_dims__(") ?: 1);
}

const char *translate_cuda(Job *job, const char *source)
{
    Translator t = {.job = job, .out = text_new(job)};
    for (const char *at = source; *at;) {
        size_t length = strspn(at, WORD);
        if (length && (take(&at, "asm(") || take(&at, "asm volatile("))) {
            translate_asm(&t, &at);
        } else if (!length || !take(&at, "extern \"C\"")) {
            text_append(&t.out, at, length ? length : 1);
            at += length ? length : 1;
        }
    }
    for (const char *at = source, *end; (at = strstr(at, "\nSX_KERNEL ")); at = end) {
        if (!(end = strstr(at, ")\n{")))
            refuse(job, "kernel heading", at);
        print_entry(&t, take_span(job, &at, (size_t)(end - at)));
    }
    return text_string(&t.out);
}
