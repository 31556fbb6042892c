// Turns each call of printf into one of a function that writes a record, as abi.h lays it out. The
// host does the formatting. Strings are constants, so a record has only their numbers.

#include "clc/passes.h"

typedef struct {
    Unit *unit;
    LLVMBuilderRef builder;
    Values strings; // the variables, in the order of the program's strings
    Map numbers;    // of each, as a constant
} Printer;

static void find_strings(Printer *printer)
{
    Unit *unit = printer->unit;
    each_global (variable, unit->module) {
        LLVMValueRef contents = LLVMGetInitializer(variable);
        LLVMTypeRef type = LLVMGlobalGetValueType(variable);
        if (!contents || value_space(variable) != CLC_SPACE_CONSTANT ||
            LLVMGetTypeKind(type) != LLVMArrayTypeKind || LLVMGetElementType(type) != unit->i8)
            continue;
        size_t length = 0; // an array of zeros is not kept as a string
        const char *text =
            LLVMIsAConstantDataArray(contents) ? LLVMGetAsString(contents, &length) : "";
        map_put(unit->job, &printer->numbers, variable,
                LLVMConstInt(unit->i32, (unsigned)printer->strings.count, false));
        list_push(unit->job, &printer->strings, variable);
        list_push(unit->job, &unit->program.strings,
                  job_format(unit->job, "%.*s", (int)length, text));
    }
}

// `given` is what the call passes for `pointer`.
static LLVMValueRef string_number(Printer *printer, LLVMValueRef pointer, LLVMValueRef given)
{
    LLVMValueRef number = map_get(&printer->numbers, given);
    if (number)
        return number;
    number = LLVMConstInt(printer->unit->i32, CLC_NO_STRING, false);
    if (LLVMGetTypeKind(LLVMTypeOf(pointer)) != LLVMPointerTypeKind ||
        value_space(pointer) != CLC_SPACE_CONSTANT)
        return number;
    list_each (string, &printer->strings)
        number = LLVMBuildSelect(printer->builder,
                                 LLVMBuildICmp(printer->builder, LLVMIntEQ, pointer, *string, ""),
                                 map_get(&printer->numbers, *string), number, "");
    return number;
}

static void store(Printer *printer, LLVMValueRef record, uint64_t offset, LLVMValueRef value)
{
    LLVMValueRef place = build_byte_offset(printer->builder, record, offset);
    LLVMSetAlignment(LLVMBuildStore(printer->builder, value, place), sizeof(uint32_t));
}

static uint64_t value_bytes(const Unit *unit, LLVMValueRef value)
{
    return sizeof(ClcPrintValue) + round_up(unit_bytes_of(unit, LLVMTypeOf(value)), 8);
}

// The four bytes that start a ClcPrintValue.
static LLVMValueRef shape_of(const Unit *unit, LLVMTypeRef type)
{
    bool is_vector = LLVMGetTypeKind(type) == LLVMVectorTypeKind;
    LLVMTypeRef lane = is_vector ? LLVMGetElementType(type) : type;
    ClcPrintValue value = {.kind = LLVMGetTypeKind(lane) == LLVMIntegerTypeKind ? CLC_PRINT_INTEGER
                                   : LLVMGetTypeKind(lane) == LLVMPointerTypeKind
                                       ? CLC_PRINT_POINTER
                                       : CLC_PRINT_FLOAT,
                           .lane_bytes = (uint8_t)unit_bytes_of(unit, lane),
                           .lanes = is_vector ? (uint8_t)LLVMGetVectorSize(type) : 1};
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return LLVMConstInt(unit->i32, bits, false);
}

// Returns -1 if the buffer is full, and otherwise goes on with the record's address.
static LLVMValueRef reserve(Printer *printer, LLVMValueRef function, uint64_t record_bytes)
{
    Unit *unit = printer->unit;
    LLVMBuilderRef builder = printer->builder;
    LLVMValueRef launch = build_named_call(builder, "__sx_launch", unit->pointer, NULL, 0);
    LLVMValueRef buffer =
        build_fixed_load(builder, LLVMPointerTypeInContext(unit->context, CLC_SPACE_GLOBAL), launch,
                         offsetof(ClcLaunch, print_buffer));
    LLVMValueRef bytes = LLVMConstInt(unit->i64, record_bytes, false);
    LLVMValueRef used = LLVMBuildAtomicRMW(builder, LLVMAtomicRMWBinOpAdd, buffer, bytes,
                                           LLVMAtomicOrderingMonotonic, false);
    LLVMValueRef capacity =
        build_fixed_load(builder, unit->i64, buffer, offsetof(ClcPrintBuffer, capacity));
    LLVMValueRef fits =
        LLVMBuildICmp(builder, LLVMIntULE, LLVMBuildAdd(builder, used, bytes, ""), capacity, "");

    LLVMBasicBlockRef write = LLVMAppendBasicBlockInContext(unit->context, function, "write");
    LLVMBasicBlockRef full = LLVMAppendBasicBlockInContext(unit->context, function, "full");
    LLVMBuildCondBr(builder, fits, write, full);
    LLVMPositionBuilderAtEnd(builder, full);
    LLVMBuildRet(builder, LLVMConstAllOnes(unit->i32));
    LLVMPositionBuilderAtEnd(builder, write);
    LLVMValueRef records = build_byte_offset(builder, buffer, sizeof(ClcPrintBuffer));
    return LLVMBuildGEP2(builder, unit->i8, records, &used, 1, "");
}

static void build_writer(Printer *printer, LLVMValueRef function, const LLVMValueRef *given)
{
    Unit *unit = printer->unit;
    unsigned count = LLVMCountParams(function);
    uint64_t bytes = sizeof(ClcPrintRecord);
    for (unsigned i = 1; i < count; i++)
        bytes += value_bytes(unit, given[i]);

    function_begin_body(printer->builder, function);
    LLVMValueRef record = reserve(printer, function, bytes);
    store(printer, record, offsetof(ClcPrintRecord, bytes), LLVMConstInt(unit->i32, bytes, false));
    store(printer, record, offsetof(ClcPrintRecord, format),
          string_number(printer, LLVMGetParam(function, 0), given[0]));
    uint64_t at = sizeof(ClcPrintRecord);
    for (unsigned i = 1; i < count; at += value_bytes(unit, given[i++])) {
        LLVMValueRef value = LLVMGetParam(function, i);
        store(printer, record, at, shape_of(unit, LLVMTypeOf(value)));
        store(printer, record, at + offsetof(ClcPrintValue, string),
              string_number(printer, value, given[i]));
        store(printer, record, at + sizeof(ClcPrintValue), value);
    }
    LLVMBuildRet(printer->builder, LLVMConstNull(unit->i32));
}

static void lower_call(Printer *printer, LLVMValueRef call)
{
    Unit *unit = printer->unit;
    unsigned count = LLVMGetNumArgOperands(call);
    LLVMValueRef *arguments = job_array(unit->job, LLVMValueRef, count);
    LLVMTypeRef *types = job_array(unit->job, LLVMTypeRef, count);
    for (unsigned i = 0; i < count; i++) {
        arguments[i] = LLVMGetOperand(call, i);
        types[i] = LLVMTypeOf(arguments[i]);
    }
    LLVMValueRef writer = LLVMAddFunction(unit->module, PRINT_PREFIX,
                                          LLVMFunctionType(unit->i32, types, count, false));
    build_writer(printer, writer, arguments);
    build_before(printer->builder, call);
    instruction_replace(call, build_direct_call(printer->builder, writer, arguments, count));
}

void lower_printf(Unit *unit)
{
    LLVMValueRef function = LLVMGetNamedFunction(unit->module, "printf");
    if (!function || !LLVMIsDeclaration(function))
        return;
    Printer printer = {.unit = unit, .builder = unit->builder};
    find_strings(&printer);
    Values calls = value_users(unit->job, function);
    list_each (call, &calls)
        lower_call(&printer, *call);
    LLVMDeleteFunction(function);
}
