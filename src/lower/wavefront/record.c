// Rows of words in global memory, which hold values of any types and move in wide accesses.

#include "lower/wavefront/array.h"

// The type whose words stand for a value.
static Type recorded_type(Type type)
{
    return type_bytes(type) >= 4 ? type : scalar_is_float(type.scalar) ? TYPE(F32) : TYPE(I32);
}

void record_store(IrBuilder *b, IrValue *records, IrValue *at, const IrValues *values)
{
    list_each (whole, values) {
        Type type = recorded_type((*whole)->type);
        IrValue *words = ir_bitcast(b, type_of(SCALAR_U32, type_bytes(type) / 4),
                                    ir_convert(b, type.scalar, *whole));
        for (int i = 0; i < words->type.lanes; i++, at = ir_binary_int(b, OP_ADD, at, 1))
            ir_store(b, records, at, ir_lane_at(b, words, i));
    }
}

IrValue *record_load(IrBuilder *b, IrValue *records, IrValue **at, Type type)
{
    Type recorded = recorded_type(type);
    IrValue *words[4];
    int count = type_bytes(recorded) / 4;
    for (int i = 0; i < count; i++, *at = ir_binary_int(b, OP_ADD, *at, 1))
        words[i] = ir_load(b, records, *at);
    IrValue *value = ir_bitcast(b, recorded, count > 1 ? ir_vector(b, words, count) : words[0]);
    return ir_convert(b, type.scalar, value);
}
