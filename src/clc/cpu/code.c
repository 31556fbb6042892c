// Reading and writing LLVM's IR.

#include "clc/cpu/code.h"

#include "base/diag.h"

bool uses_sub_groups(LLVMModuleRef module)
{
    each_function (function, module)
        if (value_name_starts(function, "__sx_sub_group_") && LLVMGetFirstUse(function))
            return true;
    return false;
}

// What has neither AVX-512 nor AVX2 is taken for SSE or NEON.
static Simd simd_of(LLVMTargetMachineRef machine, int most_bytes)
{
    char *features = LLVMGetTargetMachineFeatureString(machine);
    char *triple = LLVMGetTargetMachineTriple(machine);
    Simd simd = {.bytes = 16, .registers = strstr(triple, "x86") ? 16 : 32};
    // AMD's gathers, which come with SSE4a, are slower than a load for each lane.
    bool has_gathers = !strstr(features, "+sse4a");
    if (most_bytes >= 64 && strstr(features, "+avx512vl"))
        simd = (Simd){64, 32, true, true, has_gathers, "llvm.x86.avx512.permvar.si.512"};
    else if (most_bytes >= 32 && strstr(features, "+avx2"))
        simd = (Simd){32, 16, false, true, has_gathers, "llvm.x86.avx2.permd"};
    LLVMDisposeMessage(features);
    LLVMDisposeMessage(triple);
    return simd;
}

static void release_builder(void *builder)
{
    LLVMDisposeBuilder(builder);
}

Code *code_new(Job *job, LLVMModuleRef module, const CpuOptions *options)
{
    LLVMContextRef context = LLVMGetModuleContext(module);
    bool is_limited = options->most_vector_bytes && !uses_sub_groups(module);
    Code *code = job_make(
        job, Code, .job = job, .options = options, .module = module, .context = context,
        .simd = simd_of(options->machine, is_limited ? options->most_vector_bytes : INT32_MAX),
        .layout = LLVMGetModuleDataLayout(module), .i1 = LLVMInt1TypeInContext(context),
        .i8 = LLVMInt8TypeInContext(context), .i32 = LLVMInt32TypeInContext(context),
        .i64 = LLVMInt64TypeInContext(context), .pointer = LLVMPointerTypeInContext(context, 0),
        .nothing = LLVMVoidTypeInContext(context));
    code->builder = LLVMCreateBuilderInContext(context);
    job_defer(job, release_builder, code->builder);
    return code;
}

bool is_vector(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind;
}

int64_t stored_bytes(const Code *code, LLVMTypeRef type)
{
    return (int64_t)LLVMStoreSizeOfType(code->layout, type);
}

int64_t allocated_bytes(const Code *code, LLVMTypeRef type)
{
    return (int64_t)LLVMABISizeOfType(code->layout, type);
}

bool is_packed(const Code *code, LLVMTypeRef type)
{
    LLVMTypeRef element = lane_type(type);
    LLVMTypeKind kind = LLVMGetTypeKind(element);
    return kind != LLVMStructTypeKind && kind != LLVMArrayTypeKind &&
           (int64_t)LLVMSizeOfTypeInBits(code->layout, element) ==
               8 * allocated_bytes(code, element);
}

int64_t stack_bytes_of(const Code *code, LLVMValueRef function)
{
    int64_t bytes = 0, count;
    each_instruction (it, function)
        if (opcode_of(it) == LLVMAlloca && match_integer(LLVMGetOperand(it, 0), &count))
            bytes += count * allocated_bytes(code, LLVMGetAllocatedType(it)) + LLVMGetAlignment(it);
    return bytes;
}

GepSteps gep_steps(const Code *code, LLVMValueRef gep)
{
    GepSteps steps = {0};
    LLVMTypeRef type = LLVMGetGEPSourceElementType(gep);
    for (int i = 1; i < LLVMGetNumOperands(gep); i++) {
        GepStep step = {.index = LLVMGetOperand(gep, i)};
        int64_t number = 0;
        if (match_integer(step.index, &number))
            step.index = NULL;
        if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
            step.offset = (int64_t)LLVMOffsetOfElement(code->layout, type, number);
            type = LLVMStructGetTypeAtIndex(type, number);
        } else {
            type = i > 1 ? LLVMGetElementType(type) : type;
            step.scale = allocated_bytes(code, type);
            step.offset = (int64_t)((uint64_t)number * step.scale);
        }
        list_push(code->job, &steps, step);
    }
    return steps;
}

LLVMValueRef strip_offset(const Code *code, LLVMValueRef pointer, int64_t *offset)
{
    *offset = 0;
    for (int64_t index;
         opcode_of(pointer) == LLVMGetElementPtr && LLVMGetNumOperands(pointer) == 2 &&
         match_integer(LLVMGetOperand(pointer, 1), &index) && index == (int32_t)index;
         pointer = LLVMGetOperand(pointer, 0))
        *offset += index * allocated_bytes(code, LLVMGetGEPSourceElementType(pointer));
    return pointer;
}

LLVMValueRef const_i32(const Code *code, int64_t number)
{
    return integer_constant(code->i32, number);
}

LLVMValueRef const_i64(const Code *code, int64_t number)
{
    return integer_constant(code->i64, number);
}

void place_before(const Code *code, LLVMValueRef instruction)
{
    LLVMPositionBuilderBefore(code->builder, instruction);
}

void place_at_end(const Code *code, LLVMBasicBlockRef block)
{
    LLVMPositionBuilderAtEnd(code->builder, block);
}

static LLVMValueRef current_function(const Code *code)
{
    return LLVMGetBasicBlockParent(LLVMGetInsertBlock(code->builder));
}

LLVMBasicBlockRef new_block(const Code *code)
{
    return LLVMAppendBasicBlockInContext(code->context, current_function(code), "");
}

LLVMValueRef new_variable(const Code *code, LLVMTypeRef type)
{
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(current_function(code));
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(code->context);
    LLVMPositionBuilder(builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef variable = LLVMBuildAlloca(builder, type, "");
    LLVMDisposeBuilder(builder);
    if (LLVMGetAlignment(variable) > (unsigned)code->simd.bytes)
        LLVMSetAlignment(variable, code->simd.bytes);
    return variable;
}

LLVMValueRef new_function(const Code *code, const char *name, LLVMTypeRef type, LLVMValueRef model)
{
    LLVMValueRef function = LLVMAddFunction(code->module, name, type);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    unsigned count = LLVMGetAttributeCountAtIndex(model, LLVMAttributeFunctionIndex);
    LLVMAttributeRef *attributes = job_array(code->job, LLVMAttributeRef, count);
    LLVMGetAttributesAtIndex(model, LLVMAttributeFunctionIndex, attributes);
    for (unsigned i = 0; i < count; i++)
        if (LLVMIsStringAttribute(attributes[i]))
            LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attributes[i]);
    attribute_add(function, WHOLE_FUNCTION, "nounwind", 0);
    place_at_end(code, LLVMAppendBasicBlockInContext(code->context, function, ""));
    return function;
}

LLVMValueRef build_offset(const Code *code, LLVMValueRef pointer, LLVMValueRef bytes)
{
    return LLVMBuildGEP2(code->builder, code->i8, pointer, &bytes, 1, "");
}

LLVMValueRef build_load(const Code *code, LLVMTypeRef type, LLVMValueRef pointer, unsigned align)
{
    LLVMValueRef load = LLVMBuildLoad2(code->builder, type, pointer, "");
    LLVMSetAlignment(load, align);
    return load;
}

LLVMValueRef build_store(const Code *code, LLVMValueRef value, LLVMValueRef pointer, unsigned align)
{
    LLVMValueRef store = LLVMBuildStore(code->builder, value, pointer);
    LLVMSetAlignment(store, align);
    return store;
}

LLVMValueRef build_read(const Code *code, LLVMValueRef variable)
{
    return build_load(code, LLVMGetAllocatedType(variable), variable, LLVMGetAlignment(variable));
}

LLVMValueRef intrinsic(const Code *code, const char *name, LLVMTypeRef *types)
{
    size_t count = 0;
    while (types[count])
        count++;
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    return LLVMGetIntrinsicDeclaration(code->module, id, types, count);
}

Counter loop_begin(const Code *code, LLVMValueRef end, int64_t step)
{
    LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(end));
    int64_t limit;
    if (match_integer(end, &limit) && limit <= step)
        return (Counter){.index = zero};
    LLVMBasicBlockRef before = LLVMGetInsertBlock(code->builder), body = new_block(code);
    LLVMBuildBr(code->builder, body);
    place_at_end(code, body);
    LLVMValueRef index = LLVMBuildPhi(code->builder, LLVMTypeOf(end), "");
    LLVMAddIncoming(index, &zero, &before, 1);
    return (Counter){index, end, step, NULL};
}

void loop_end(const Code *code, const Counter *counter)
{
    if (!counter->end)
        return;
    LLVMBuilderRef b = code->builder;
    LLVMBasicBlockRef latch = LLVMGetInsertBlock(b), after = new_block(code);
    LLVMValueRef step = integer_constant(LLVMTypeOf(counter->end), counter->step);
    LLVMValueRef next = LLVMBuildNSWAdd(b, counter->index, step, "");
    LLVMSetNUW(next, true);
    LLVMAddIncoming(counter->index, &next, &latch, 1);
    int64_t end;
    bool is_exact =
        counter->step == 1 || (match_integer(counter->end, &end) && end % counter->step == 0);
    LLVMValueRef goes_on =
        LLVMBuildICmp(b, is_exact ? LLVMIntNE : LLVMIntULT, next, counter->end, "");
    if (counter->goes_on)
        goes_on = LLVMBuildAnd(b, goes_on, counter->goes_on, "");
    LLVMBuildCondBr(b, goes_on, LLVMGetInstructionParent(counter->index), after);
    place_at_end(code, after);
}

unsigned argument_alignment(LLVMValueRef call, int index)
{
    LLVMAttributeRef align = LLVMGetCallSiteEnumAttribute(call, index + 1, attribute_kind("align"));
    return align ? LLVMGetEnumAttributeValue(align) : 1;
}

void set_note(const Code *code, LLVMValueRef instruction, const char *name, int64_t number)
{
    instruction_set_metadata(instruction, name, &(LLVMValueRef){const_i64(code, number)}, 1);
}

bool get_note(LLVMValueRef value, const char *name, int64_t *number)
{
    bool has_notes = LLVMIsAInstruction(value) && LLVMHasMetadata(value);
    LLVMValueRef node = has_notes ? value_metadata(value, name) : NULL;
    return node && (!number || match_integer(LLVMGetOperand(node, 0), number));
}

void forget_aliasing(const Code *code, LLVMValueRef instruction)
{
    static const char *const kinds[] = {"noalias", "alias.scope"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        LLVMSetMetadata(instruction,
                        LLVMGetMDKindIDInContext(code->context, kinds[i], strlen(kinds[i])), NULL);
}

void run_passes(const Code *code, LLVMValueRef function, const char *passes)
{
    module_run_llvm(code->job, code->module, function, code->options->machine, passes);
}
