// Finds the wires of a network, what each layer mixes, and what can be tabulated.

#include "analysis/network.h"

enum { MAX_BUTTERFLY = 16 }; // elements that one regular layer combines

DigitScope network_scope(const Network *network, uint32_t known, int64_t value)
{
    return digits_of_position(network->position, network->radix, network->digits, known, value);
}

int layer_find_plane(const Layer *layer, const Expr *expr)
{
    for (int n = 0; expr->kind == EXPR_ACCESS && n < layer->planes.count; n++)
        if (layer->planes.items[n].tensor == expr->tensor)
            return n;
    return -1;
}

typedef LIST(const Expr **) Roots;

static Roots roots_of(Job *job, Layer *layer)
{
    Roots roots = {0};
    list_each (plane, &layer->planes)
        list_push(job, &roots, &plane->value);
    list_each (output, &layer->outputs) {
        list_push(job, &roots, &output->target);
        list_push(job, &roots, &output->value);
        list_push(job, &roots, &output->condition);
    }
    return roots;
}

// Wires

// The guess that a layer mixes the digits in `mixed`, and moves the others.
typedef struct {
    const Network *network;
    const Layer *before;
    uint32_t mixed;
    DigitScope scope;
    int sources[MAX_DIGITS]; // where each moved digit was in the layer before, or -1 if not known
    bool holds;
} Guess;

static bool fits_guess(Guess *guess, const Expr *subscript)
{
    int radix = guess->network->radix, digits = guess->network->digits;
    DigitSum sum;
    if (!digits_evaluate(&guess->scope, subscript, &sum) || sum.constant < 0 ||
        sum.constant >= digit_weight(radix, digits))
        return false;
    uint32_t taken = 0;
    for (int i = 0; i < digits; i++) {
        if (guess->mixed >> i & 1)
            continue;
        int place = digit_place(radix, sum.factors[i]);
        if (place < 0 || place >= digits || taken >> place & 1 ||
            sum.constant / sum.factors[i] % radix != 0 ||
            (guess->sources[i] >= 0 && guess->sources[i] != place))
            return false;
        guess->sources[i] = place;
        taken |= 1u << place;
    }
    return true;
}

static bool test_reads(const Expr *node, void *data)
{
    Guess *guess = data;
    DigitSum truth;
    if (guess->holds && layer_find_plane(guess->before, node) >= 0) {
        guess->holds = fits_guess(guess, node->args.items[0]);
        return false;
    }
    if (!guess->holds || node->kind != EXPR_SELECT ||
        !digits_evaluate(&guess->scope, node->args.items[0], &truth) ||
        digits_used(&guess->scope, node->args.items[0]))
        return guess->holds;
    expr_walk(node->args.items[truth.constant ? 1 : 2], test_reads, guess);
    return false;
}

static bool try_guess(Guess *guess, const Roots *roots, int first, int count)
{
    const Network *network = guess->network;
    guess->mixed = ((1u << count) - 1) << first;
    guess->holds = true;
    for (int i = 0; i < MAX_DIGITS; i++)
        guess->sources[i] = -1;
    for (int64_t value = 0; guess->holds && value < digit_weight(network->radix, count); value++) {
        guess->scope =
            network_scope(network, guess->mixed, value * digit_weight(network->radix, first));
        list_each (root, roots)
            expr_walk(**root, test_reads, guess);
    }
    return guess->holds;
}

// The wires that a layer does not move take the mixed digits in their order.
static void follow_wires(const Guess *guess, Layer *layer)
{
    int digits = guess->network->digits;
    uint32_t open = guess->mixed;
    for (int wire = 0; wire < digits; wire++) {
        int place = 0;
        while (place < digits && guess->sources[place] != guess->before->places[wire])
            place++;
        if (place == digits) {
            place = open ? __builtin_ctz(open) : guess->before->places[wire];
            layer->mixed |= (Wires)(open != 0) << wire;
            open &= open - 1;
        }
        layer->places[wire] = place;
    }
}

static void connect_layer(const Network *network, Layer *layer, const Roots *roots)
{
    Guess guess = {.network = network, .before = layer - 1};
    for (int count = 0; digit_weight(network->radix, count) <= MAX_BUTTERFLY; count++) {
        for (int first = 0; first + count <= network->digits && (count || !first); first++) {
            if (try_guess(&guess, roots, first, count)) {
                layer->is_regular = true;
                follow_wires(&guess, layer);
                return;
            }
        }
    }
    layer->mixed = ((Wires)1 << network->digits) - 1;
    memcpy(layer->places, guess.before->places, sizeof layer->places);
}

// Tables

typedef struct {
    Job *job;
    const Network *network;
    Layer *layer;
} Tabulator;

static bool uses_batch(const Network *network, const Expr *expr)
{
    list_each (loop, &network->batch)
        if (expr_uses_var(expr, loop->index))
            return true;
    return false;
}

static bool note_cost(const Expr *node, void *is_costly)
{
    bool divides = node->kind == EXPR_OP && (node->op == OP_DIV || node->op == OP_MOD) &&
                   node->type.scalar != SCALAR_INDEX;
    *(bool *)is_costly |=
        divides || node->kind == EXPR_REDUCE || (node->kind == EXPR_OP && node->op >= OP_RSQRT);
    return true;
}

static const Expr *tabulate(const Expr *node, void *data)
{
    Tabulator *t = data;
    const Network *network = t->network;
    bool is_costly = false;
    if (node->type.lanes > 1 || expr_reads_tensor(node, NULL) || uses_batch(network, node))
        return node->kind == EXPR_REDUCE ? node : NULL; // whose index a table would not know
    expr_walk(node, note_cost, &is_costly);
    if (!is_costly || node->type.scalar == SCALAR_INDEX || node->type.scalar == SCALAR_BOOL)
        return node;
    list_each (table, &t->layer->tables)
        if (expr_equal(table->value, node))
            return expr_var(t->job, table->var);

    Table table = {job_make(t->job, Var, VAR_INDEX, "factor", node->loc, .type = node->type), node,
                   0};
    DigitScope scope = network_scope(network, 0, 0);
    uint32_t digits = digits_used(&scope, node);
    for (int wire = 0; wire < network->digits; wire++)
        table.wires |= (Wires)(digits >> t->layer->places[wire] & 1) << wire;
    list_push(t->job, &t->layer->tables, table);
    return expr_var(t->job, table.var);
}

static void describe_layer(Job *job, const Network *network, Layer *layer)
{
    Roots roots = roots_of(job, layer);
    DigitScope scope = network_scope(network, 0, 0);
    list_each (root, &roots)
        **root = digits_fold(job, &scope, **root);
    if (layer > network->layers.items) {
        connect_layer(network, layer, &roots);
    } else {
        layer->is_regular = true;
        for (int wire = 0; wire < network->digits; wire++)
            layer->places[wire] = wire;
    }
    list_each (root, &roots) {
        **root = expr_rewrite(job, **root, tabulate, &(Tabulator){job, network, layer});
        Exprs accesses = accesses_of(job, **root);
        list_each (access, &accesses)
            if ((*access)->tensor->role != TENSOR_RECURRENCE &&
                (network->batch.count == 0
                     ? layer == network->layers.items || (*access)->tensor->role == TENSOR_OUTPUT
                     : uses_batch(network, *access)))
                list_push(job, &layer->traffic, *access);
    }
}

const Network *network_find(Job *job, const Part *part)
{
    Network *network = part->contraction ? NULL : network_unroll(job, part->kernel);
    if (!network)
        return NULL;
    bool mixes = false;
    list_each (layer, &network->layers) {
        describe_layer(job, network, layer);
        mixes |= layer->mixed != 0;
    }
    return mixes ? network : NULL;
}
