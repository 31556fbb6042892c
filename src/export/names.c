// Keeps a kernel's function from taking a name that C has already. One such as `exp` would compile,
// and then replace the C library's function in the whole program.

#include <ctype.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <gnu/lib-names.h>

#include "export/parts.h"

// The keywords of C and C++, and the words that their headers or nvcc's define.
static const char RESERVED[] =
    "alignas alignof and asm auto bitand bitor bool break case catch char class compl concept "
    "const consteval constexpr constinit continue decltype default delete do double else enum "
    "explicit export extern false float for friend goto if inline int long mutable namespace new "
    "noexcept not nullptr operator or private protected public register requires restrict return "
    "short signed sizeof static struct switch template this throw true try typedef typeid "
    "typename typeof union unsigned using virtual void volatile while xor "
    "alloca assert complex errno fpclassify isfinite isnormal linux main offsetof signbit std unix "
    "EOF FILE INFINITY NAN NULL";
static const char RESERVED_BY_CUDA[] = "dim3 max min norm normcdf rnorm rsqrt saturate";

// Those that exported code includes, itself or through others.
static const char SYSTEM_HEADERS[] =
    "alloca assert complex ctype cuda_runtime dlfcn endian errno features fenv limits locale math "
    "pthread sched signal stdarg stdatomic stdbool stddef stdint stdio stdlib string strings time "
    "unistd wchar";

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

static bool holds_word(const char *text, const char *word)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        if ((at == text || !is_word_byte(at[-1])) && !is_word_byte(at[strlen(word)]))
            return true;
    return false;
}

static bool is_in_c_library(const char *name)
{
    if (fnmatch("int*_t", name + (*name == 'u'), 0) == 0)
        return true;
    void *library = dlopen(LIBM_SO, RTLD_LAZY); // which leads on to libc
    bool is_defined = library && dlsym(library, name);
    if (library)
        dlclose(library);
    return is_defined;
}

static const char *without_comments(Job *job, const char *code)
{
    Text text = text_new(job);
    for (const char *comment; (comment = strstr(code, "//")); code = strchrnul(comment, '\n'))
        text_append(&text, code, (size_t)(comment - code));
    text_printf(&text, "%s", code);
    return text.chars;
}

// Such as `f32` and `f32x4`, which the code defines.
static bool is_kernel_type(const char *name)
{
    for (Scalar scalar = 0; scalar < SCALAR_INDEX; scalar++) {
        size_t length = strlen(scalars[scalar].name);
        if (strncmp(name, scalars[scalar].name, length) == 0 &&
            (!name[length] || fnmatch("x[0-9]*", name + length, 0) == 0))
            return true;
    }
    return false;
}

// What the support defines at file scope is more than one lower-case word.
static bool is_ours(const Export *export, const char *name)
{
    Job *job = export->job;
    if (strncasecmp(name, "sx_", 3) == 0 || strncmp(name, "systolix_", 9) == 0 ||
        is_kernel_type(name) ||
        holds_word(job_format(job, "%1$s_error %1$s_release %1$s_load", export->name), name))
        return true;
    return name[strspn(name, "abcdefghijklmnopqrstuvwxyz")] &&
           holds_word(without_comments(job, export_support(job, export->target)), name);
}

void export_check_name(const Export *export, const char *function, Loc loc)
{
    bool is_reserved = holds_word(RESERVED, function) || (export->target->dialect == DIALECT_CUDA &&
                                                          holds_word(RESERVED_BY_CUDA, function));
    const char *owner = is_reserved                 ? "the compiler"
                        : is_in_c_library(function) ? "the C library"
                        : is_ours(export, function) ? "the exported code"
                                                    : NULL;
    if (!owner)
        return;
    diag_error(export->job, loc, "name-taken", "a function cannot be called '%s': %s has that name",
               function, owner);
    diag_help(export->job, "rename the kernel, or add --prefix my_");
    job_abandon(export->job, STATUS_BAD_SPEC);
}

void export_check_header_name(const Export *export)
{
    if (!holds_word(SYSTEM_HEADERS, export->name))
        return;
    diag_error(export->job, NO_LOC, "name-taken",
               "%s.h would hide the system's header of that name", export->name);
    diag_help(export->job, "choose another with --name, or add --prefix my_");
    job_abandon(export->job, STATUS_BAD_ARGUMENT);
}
