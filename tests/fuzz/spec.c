// Any bytes as a .ure file, through the lexer, the parser and the type checker.

#include "fuzz.h"
#include "lang/expr.h"
#include "lang/module.h"

static void parse(Job *job, void *input)
{
    const Bytes *text = input;
    const Module *module = module_parse(
        job, &(ModuleSource){.name = "fuzz.ure", .text = text->data, .text_bytes = text->count});
    Text printed = text_new(job);
    list_each (kernel, &module->kernels)
        kernel_print(&printed, *kernel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return try_input(parse, data, size);
}
