// Values that one block of a launch hands to later ones.

#include "lower/post.h"

enum { CLEAR_THREADS = 256 };

IrValue *post_new_board(Lowering *l, IrValue *count)
{
    IrBuilder *b = l->b;
    IrValue *words = ir_workspace(b, "board", TYPE(U64), count);
    IrValue *threads = ir_index(b, CLEAR_THREADS);
    IrValue *blocks = ir_binary(b, OP_MIN, ir_quotient_up(b, count, threads), l->processors);
    lower_begin_launch(l, "clear", blocks, (IrLaunch){.threads = CLEAR_THREADS});
    IrValue *first = ir_add(b, ir_mul(b, ir_block_id(b), threads), ir_thread_id(b));
    IrValue *word = ir_begin_for(b, "word", first, count, ir_mul(b, ir_block_count(b), threads));
    ir_store(b, words, word, ir_int(b, SCALAR_U64, 0));
    ir_end(b);
    ir_end(b);
    return words;
}

static Type bits_of(Scalar scalar)
{
    return type_of(SCALAR_U8 + __builtin_ctz((unsigned)scalars[scalar].bytes), 1);
}

void post_value(IrBuilder *b, IrValue *posts, IrValue *place, IrValue *value)
{
    Scalar scalar = value->type.scalar;
    if (scalar_is_complex(scalar)) {
        post_value(b, posts, place, ir_unary(b, OP_RE, value));
        post_value(b, posts, ir_binary_int(b, OP_ADD, place, post_words(scalar) / 2),
                   ir_unary(b, OP_IM, value));
        return;
    }
    IrValue *bits = scalar_is_float(scalar) ? ir_bitcast(b, bits_of(scalar), value) : value;
    for (int n = 0; n < post_words(scalar); n++) {
        IrValue *word = ir_binary_int(b, OP_SHR, ir_convert(b, SCALAR_U64, bits), 32 * n);
        ir_call(b, POST_WORD, VOID, posts, ir_binary_int(b, OP_ADD, place, n),
                ir_convert(b, SCALAR_U32, word));
    }
}

static IrValue *join_words(IrBuilder *b, Scalar scalar, IrValue *words, int first)
{
    if (scalar_is_complex(scalar)) {
        IrValue *re = join_words(b, scalar_real(scalar), words, first);
        return ir_binary(b, OP_COMPLEX, re,
                         join_words(b, scalar_real(scalar), words, first + post_words(scalar) / 2));
    }
    IrValue *bits = ir_load(b, words, ir_index(b, first));
    if (post_words(scalar) == 2) {
        IrValue *halves[] = {bits, ir_load(b, words, ir_index(b, first + 1))};
        bits = ir_bitcast(b, TYPE(U64), ir_vector(b, halves, 2));
    }
    bits = ir_convert(b, bits_of(scalar).scalar, bits);
    return scalar_is_float(scalar) ? ir_bitcast(b, type_of(scalar, 1), bits)
                                   : ir_convert(b, scalar, bits);
}

IrValues post_await(Lowering *l, IrValue *posts, IrValue *place, Scalar scalar, int count,
                    IrValue *when)
{
    IrBuilder *b = l->b;
    int word_count = count * post_words(scalar);
    IrValue *words = ir_named(ir_alloc(b, SPACE_PRIVATE, TYPE(U32), word_count, 0), "words");
    for (int n = 0; n < word_count; n++)
        ir_store(b, words, ir_index(b, n), ir_int(b, SCALAR_U32, 0));
    ir_begin_if(b, when);
    ir_call(b, AWAIT_WORDS, VOID, ir_index(b, word_count), posts, place, words);
    ir_end(b);
    ir_call(b, WARP_SYNC, VOID);
    IrValues values = {0};
    for (int n = 0; n < count; n++)
        list_push(l->job, &values, join_words(b, scalar, words, n * post_words(scalar)));
    return values;
}

IrValue *post_take_ticket(IrBuilder *b, IrValue *counter, IrValue *is_needed)
{
    IrValue *number = ir_variable(b, "number", ir_convert(b, SCALAR_U32, ir_block_id(b)));
    IrValue *ticket = ir_named(ir_alloc(b, SPACE_SHARED, TYPE(U32), 1, 0), "ticket");
    ir_begin_if(b, is_needed);
    ir_begin_if(b, ir_binary_int(b, OP_EQ, ir_thread_id(b), 0));
    IrValue *taken = ir_atomic(b, OP_ADD, counter, ir_index(b, 0), ir_int(b, SCALAR_U64, 1));
    ir_set(b, ticket, ir_convert(b, SCALAR_U32, taken));
    ir_end(b);
    ir_barrier(b);
    ir_set(b, number, ir_get(b, ticket));
    ir_end(b);
    return ir_convert(b, SCALAR_INDEX, ir_get(b, number));
}
