// Divides integers with a product, where the divisor is the same throughout a launch or a loop.
// Its reciprocal is worked out ahead of that. What is left has no branch, and so runs in SIMD too.
//
// For unsigned x and y of n bits, and reciprocal = (2^n - 1) / y, the high half of x * reciprocal
// is x / y or one less, since it falls short by less than x / 2^n. The remainder tells which.

#include "ir/ahead.h"
#include "ir/bounds.h"

typedef struct {
    const IrValue *division;
    Scalar word; // the unsigned type in which it is done
    // Words that follow from the divisor. The masks are all ones if it is below 0, and if it is not
    // 0.
    IrValue *magnitude, *reciprocal, *negates, *keeps;
} Division;

typedef LIST(Division *) Divisions;

typedef struct {
    Map divisions; // each instruction to its Division
    Map bodies;    // each launch or loop to the Divisions whose reciprocals go ahead of it
} Divider;

typedef struct {
    IrValue *quotient, *remainder;
} Result;

static bool has_signs(const IrValue *division)
{
    IrValue *const *args = division->args.items;
    return division->op == IR_MATH && (args[0]->bounds.min < 0 || args[1]->bounds.min < 0);
}

static Scalar word_for(const IrValue *division)
{
    IrValue *const *args = division->args.items;
    int bytes = type_bytes(division->type);
    if (bytes > 4 && bounds_fit(args[0]->bounds, SCALAR_U32) &&
        bounds_fit(args[1]->bounds, SCALAR_U32))
        return SCALAR_U32;
    return SCALAR_U8 + __builtin_ctz(bytes);
}

// All ones where the condition holds. A C compiler would turn a select into a branch.
static IrValue *mask_of(IrBuilder *b, Scalar word, IrValue *condition)
{
    return ir_unary(b, OP_NEG, ir_convert(b, word, condition));
}

static void prepare(IrBuilder *b, Division *d, IrValue *y)
{
    d->negates = ir_named(mask_of(b, d->word, ir_binary_int(b, OP_LT, y, 0)), "negates");
    d->keeps = ir_named(mask_of(b, d->word, ir_binary_int(b, OP_NE, y, 0)), "keeps");
    IrValue *flipped = ir_binary(b, OP_XOR, ir_convert(b, d->word, y), d->negates);
    d->magnitude = ir_named(ir_sub(b, flipped, d->negates), "magnitude");
    d->reciprocal =
        ir_named(ir_binary(b, OP_DIV, ir_int(b, d->word, -1), d->magnitude), "reciprocal");
}

// Where the guess is right, taking the divisor off the rest once more wraps to a greater word.
static Result divide_words(IrBuilder *b, const Division *d, IrValue *x)
{
    IrValue *guess = ir_place(
        b, &(IrValue){.op = IR_HIGH_PRODUCT, .type = x->type, .args = IR_ARGS(x, d->reciprocal)});
    IrValue *rest = ir_place_binary(b, OP_SUB, x, ir_place_binary(b, OP_MUL, guess, d->magnitude));
    IrValue *is_short = ir_binary(b, OP_GE, rest, d->magnitude);
    return (Result){ir_add(b, guess, ir_convert(b, d->word, is_short)),
                    ir_binary(b, OP_MIN, rest, ir_place_binary(b, OP_SUB, rest, d->magnitude))};
}

// Rounded down, x / y is -x / -y; and for x < 0 < y it is ~(~x / y). Since -x is ~(x - 1), neither
// step needs a bit more than a word has.
static Result divide_signed(IrBuilder *b, const Division *d, IrValue *x, IrValue *y)
{
    IrValue *bits = ir_convert(b, d->word, x);
    IrValue *limit = ir_convert(b, x->type.scalar, ir_binary_int(b, OP_AND, d->negates, 1));
    IrValue *flips = mask_of(b, d->word, ir_binary(b, OP_LT, x, limit));
    Result whole = divide_words(b, d, ir_binary(b, OP_XOR, ir_add(b, bits, d->negates), flips));
    IrValue *quotient =
        ir_binary(b, OP_XOR, whole.quotient, ir_binary(b, OP_XOR, flips, d->negates));
    IrValue *product = ir_place_binary(b, OP_MUL, quotient, ir_convert(b, d->word, y));
    return (Result){quotient, ir_place_binary(b, OP_SUB, bits, product)};
}

static IrValue *divide(IrBuilder *b, const Division *d, IrValue *x, IrValue *y)
{
    const IrValue *old = d->division;
    Result both =
        has_signs(old) ? divide_signed(b, d, x, y) : divide_words(b, d, ir_convert(b, d->word, x));
    IrValue *result = ir_is_remainder(old) ? both.remainder : both.quotient;
    if (old->op == IR_MATH)
        result = ir_binary(b, OP_AND, result, d->keeps);
    return ir_convert(b, old->type.scalar, result);
}

static bool matches(const IrFunc *func, const IrValue *old, void *data)
{
    (void)func;
    const Divider *divider = data;
    return map_get(old->blocks[0] ? &divider->bodies : &divider->divisions, old);
}

static IrValue *replace(IrRewriter *r, const IrValue *old, IrValue **args)
{
    IrBuilder *b = r->b;
    const Divider *divider = r->rule.data;
    if (!old->blocks[0])
        return divide(b, map_get(&divider->divisions, old), args[0], args[1]);
    const Divisions *divisions = map_get(&divider->bodies, old);
    list_each (d, divisions)
        prepare(b, *d, ahead_build(r, (*d)->division->args.items[1], old));
    return ir_copy(r, old, args);
}

// The outermost loop or launch in which only the dividend changes, or NULL. A GPU's thread takes
// too few trips of a loop to make up for a reciprocal of its own.
static const IrValue *find_body(const IrFunc *func, const IrValue *division)
{
    const IrValue *launch = division->parent->launch, *found = NULL;
    for (const IrValue *outer = division; outer != launch;) {
        outer = outer->parent->owner;
        bool is_loop = outer->op == IR_FOR || outer->op == IR_WHILE;
        if ((outer == launch || (is_loop && func->target->has_simd_loops)) &&
            ahead_is_possible(division->args.items[1], outer) &&
            !ahead_is_possible(division->args.items[0], outer))
            found = outer;
    }
    return found;
}

bool opt_reciprocals(IrFunc *func)
{
    Job *job = func->job;
    Divider divider = {0};
    if (func->target->is_spatial || func->target->has_vector_warps)
        return false;
    ir_each_within (value, &func->body) {
        const IrValue *body = ir_is_slow_division(value) ? find_body(func, value) : NULL;
        if (!body)
            continue;
        if (!map_get(&divider.bodies, body))
            map_put(job, &divider.bodies, body, job_array(job, Divisions, 1));
        Divisions *divisions = map_get(&divider.bodies, body);
        list_push(job, divisions,
                  job_make(job, Division, .division = value, .word = word_for(value)));
        map_put(job, &divider.divisions, value, list_last(divisions));
    }
    return ir_rewrite(func, (IrRule){matches, replace, &divider});
}
