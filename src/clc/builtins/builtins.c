#include "clc/builtins/builtins.h"

#include <stdio.h>
#include <string.h>

#include "clc/builtins/expand.h"
#include "clc/builtins/library.h"
#include "clc/builtins/widen.h"

// A function that the program declares, and that the library serves.
typedef struct {
    LLVMValueRef function;
    Signature signature;
    Match match;
} Overload;

// Replaces the call, if it is of a family that becomes instructions.
static void expand_call(LLVMBuilderRef builder, LLVMValueRef instruction,
                        const Signature *signature, bool cuda)
{
    static bool (*const families[])(Call *) = {
        expand_conversion, expand_vector_access, expand_relational, expand_shuffle,
        expand_atomic,     expand_fence,         expand_small_power};
    Call call = {builder, signature, .result_type = LLVMTypeOf(instruction), .cuda = cuda};
    for (int i = 0; i < signature->count; i++)
        call.arguments[i] = LLVMGetOperand(instruction, (unsigned)i);
    build_before(builder, instruction);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (families[i](&call)) {
            if (call.result)
                LLVMReplaceAllUsesWith(instruction, call.result);
            LLVMInstructionEraseFromParent(instruction);
            return;
        }
}

// Names the faster function that the options allow in place of this one, if there is any.
static void relax(Signature *signature, const BuiltinOptions *options)
{
    static const char *const native[] = {"cos",  "exp",  "exp2", "exp10", "log",
                                         "log2", "powr", "sin",  "tan"};
    if (signature->parameters[0].kind != NUMBER_FLOAT || signature->parameters[0].bits != 32)
        return;
    if (strcmp(signature->name, "sqrt") == 0 && !options->correct_float_sqrt)
        snprintf(signature->name, sizeof signature->name, "approximate_sqrt");
    // The cpu's native functions save too little to give up their range for.
    for (size_t i = 0; i < COUNT_OF(native) && options->relaxed_math && options->cuda; i++)
        if (strcmp(signature->name, native[i]) == 0)
            snprintf(signature->name, sizeof signature->name, "native_%s", native[i]);
}

// The type that the match has in place of a parameter's, or of what that points to.
static LLVMTypeRef matched_type(LLVMContextRef context, const ParameterType *type, Match match)
{
    if (type->kind != NUMBER_FLOAT)
        return LLVMIntTypeInContext(context, (unsigned)type->bits);
    return float_of_width(context, match.takes_floats && type->bits == 16 ? 32 : type->bits);
}

static LLVMValueRef build_retyped(LLVMBuilderRef b, LLVMValueRef value, LLVMTypeRef lane)
{
    LLVMTypeRef type = with_lanes(lane, lanes_of(LLVMTypeOf(value)));
    return LLVMTypeOf(value) == type ? value : LLVMBuildFPCast(b, value, type, "");
}

static void define_overload(Job *job, LLVMBuilderRef b, const Overload *overload)
{
    LLVMValueRef function = overload->function, arguments[MAX_PARAMETERS];
    LLVMContextRef context = LLVMGetValueContext(function);
    const ParameterType *types = overload->signature.parameters;
    bool has_second = has_second_result(&overload->signature);
    unsigned count = (unsigned)overload->signature.count - has_second;
    Application application = {
        .function = LLVMGetNamedFunction(LLVMGetGlobalParent(function), overload->match.symbol),
        .arguments = arguments,
        .count = count,
        .second_type = has_second ? matched_type(context, &types[count], overload->match) : NULL,
        .lanes = overload->match.lanes,
    };

    function_begin_body(b, function);
    for (unsigned i = 0; i < count; i++)
        arguments[i] = build_retyped(b, LLVMGetParam(function, i),
                                     LLVMTypeOf(LLVMGetParam(application.function, i)));
    Results results = widen_apply(job, b, &application);
    if (has_second) {
        LLVMTypeRef stored = matched_type(context, &types[count], (Match){0});
        LLVMBuildStore(b, build_retyped(b, results.second, stored), LLVMGetParam(function, count));
    }
    LLVMTypeRef result = LLVMGetReturnType(LLVMGlobalGetValueType(function));
    if (LLVMGetTypeKind(result) == LLVMVoidTypeKind)
        LLVMBuildRetVoid(b);
    else
        LLVMBuildRet(b, build_retyped(b, results.first, result));
}

static void dispose_builder(void *builder)
{
    LLVMDisposeBuilder(builder);
}

void builtins_link(Job *job, LLVMModuleRef module, const BuiltinOptions *options)
{
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(LLVMGetModuleContext(module));
    job_defer(job, dispose_builder, builder);
    Library *library = library_open(job, module, options);

    LIST(Overload) overloads = {0};
    each_function (function, module) {
        Overload overload = {.function = function};
        if (!LLVMIsDeclaration(function) ||
            !signature_parse(value_name(function), &overload.signature) ||
            LLVMCountParams(function) != (unsigned)overload.signature.count)
            continue;
        Values calls = value_users(job, function);
        list_each (call, &calls)
            if (LLVMIsACallInst(*call))
                expand_call(builder, *call, &overload.signature, options->cuda);
        if (!LLVMGetFirstUse(function)) {
            LLVMDeleteFunction(function);
            continue;
        }
        relax(&overload.signature, options);
        overload.match = library_find(library, &overload.signature);
        if (overload.match.symbol)
            list_push(job, &overloads, overload);
    }
    library_link(library);
    list_each (overload, &overloads)
        define_overload(job, builder, overload);
}
