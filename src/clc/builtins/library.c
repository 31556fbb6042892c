#include "clc/builtins/library.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Linker.h>
#include <string.h>

#include "base/diag.h"
#include "clc/module.h"
#include "clprogram/abi.h"

typedef struct {
    LLVMValueRef function;
    const char *symbol;
} Entry;

struct Library {
    Job *job;
    LLVMModuleRef program, module;
    LIST(Entry) entries;
};

// What a function is called once it is chosen, since the program may use its name for another type.
#define CHOSEN_PREFIX "builtin."

Library *library_open(Job *job, LLVMModuleRef program, const BuiltinOptions *options)
{
    Library *library = job_make(job, Library, .job = job, .program = program);
    const char *path =
        job_format(job, "%s/builtins-%s.bc", options->folder, options->cuda ? "cuda" : "cpu");
    LLVMMemoryBufferRef buffer;
    char *message = NULL;
    if (LLVMCreateMemoryBufferWithContentsOfFile(path, &buffer, &message) ||
        LLVMGetBitcodeModuleInContext2(LLVMGetModuleContext(program), buffer, &library->module)) {
        LLVMDisposeMessage(message);
        diag_abandon(job, STATUS_DEVICE, "no-builtins",
                     "cannot read the built-in functions in %s; install Systolix again", path);
    }
    LLVMSetTarget(library->module, LLVMGetTarget(program));
    LLVMSetDataLayout(library->module, LLVMGetDataLayoutStr(program));

    each_function (function, library->module) {
        if (LLVMIsDeclaration(function) || LLVMGetLinkage(function) != LLVMExternalLinkage)
            continue;
        // The linker takes a link-once function if the program declares its name. An overload
        // stays hidden until it is chosen, since another may be serving in its place.
        bool is_overload = value_name_starts(function, "_Z");
        LLVMSetLinkage(function, is_overload ? LLVMInternalLinkage : LLVMLinkOnceODRLinkage);
        list_push(job, &library->entries, {function, value_name(function)});
    }
    return library;
}

// Has the program declare a function, and returns its name there.
static const char *choose(Library *library, Entry *entry)
{
    const char *name = job_format(library->job, CHOSEN_PREFIX "%s", entry->symbol);
    if (!LLVMGetNamedFunction(library->program, name)) {
        entry->symbol = name + strlen(CHOSEN_PREFIX);
        LLVMSetValueName2(entry->function, name, strlen(name));
        LLVMSetLinkage(entry->function, LLVMLinkOnceODRLinkage);
        LLVMAddFunction(library->program, name, LLVMGlobalGetValueType(entry->function));
    }
    return name;
}

static const char *find_exactly(Library *library, const Signature *wanted)
{
    const char *start = job_format(library->job, "_Z%zu%s", strlen(wanted->name), wanted->name);
    size_t length = strlen(start);
    list_each (entry, &library->entries) {
        Signature signature;
        if (strncmp(entry->symbol, start, length) == 0 &&
            signature_parse(entry->symbol, &signature) && signature_equal(&signature, wanted))
            return choose(library, entry);
    }
    return NULL;
}

bool has_second_result(const Signature *signature)
{
    const ParameterType *last = &signature->parameters[signature->count ? signature->count - 1 : 0];
    return last->is_pointer && last->kind != NUMBER_NONE;
}

// A copy cares only for the size of its elements.
static void reduce_to_size(ParameterType *type)
{
    int bits = type->bits * (type->lanes == 3 ? 4 : type->lanes);
    type->kind = NUMBER_UNSIGNED;
    type->bits = bits < 64 ? bits : 64;
    type->lanes = type->bits ? bits / type->bits : 1;
}

// Removes the differences between overloads that the library leaves out.
static Signature simplified(Signature signature, bool floats_for_halves, bool scalars)
{
    const char *name = signature.name;
    if (take_word(&name, "async_work_group_")) {
        reduce_to_size(&signature.parameters[0]);
        reduce_to_size(&signature.parameters[1]);
    }
    if (has_second_result(&signature))
        signature.parameters[signature.count - 1].space = CLC_SPACE_GENERIC;
    for (ParameterType *type = signature.parameters; type < signature.parameters + signature.count;
         type++) {
        if (floats_for_halves && type->kind == NUMBER_FLOAT && type->bits == 16)
            type->bits = 32;
        if (scalars)
            type->lanes = 1;
    }
    return signature;
}

Match library_find(Library *library, const Signature *signature)
{
    int lanes = 1;
    for (int i = 0; i < signature->count; i++)
        if (signature->parameters[i].lanes > lanes)
            lanes = signature->parameters[i].lanes;

    Match tries[] = {{NULL, false, 1}, {NULL, true, 1}, {NULL, false, lanes}, {NULL, true, lanes}};
    for (Match *match = tries; match < tries + COUNT_OF(tries); match++) {
        Signature wanted = simplified(*signature, match->takes_floats, match->lanes > 1);
        match->symbol = find_exactly(library, &wanted);
        if (match->symbol)
            return *match;
    }
    return (Match){0};
}

void library_link(Library *library)
{
    if (LLVMLinkModules2(library->program, library->module))
        diag_bug(library->job, "the built-in functions could not be linked");
    // No program can spell this linkage.
    each_function (function, library->program)
        if (LLVMGetLinkage(function) == LLVMLinkOnceODRLinkage) {
            LLVMSetLinkage(function, LLVMInternalLinkage);
            LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                                             "target-features", strlen("target-features"));
        }
}
