// Keeps sheets in private variables between the trips of a loop.

#include "lower/stencil/rack.h"

Rack rack_new(const Patch *p, Sheet model, int depth, const char *name)
{
    Rack rack = {depth, patch_sheet(p), job_array(p->l->job, Sheet, depth + 1)};
    for (int cell = 0; cell < p->cell_count && depth > 0; cell++)
        if (model[cell])
            rack.variables[cell] =
                ir_named(ir_alloc(p->b, SPACE_PRIVATE, model[cell]->type, depth, 0), name);
    return rack;
}

Rack rack_of_type(const Patch *p, Type type, int depth, const char *name)
{
    Sheet model = patch_sheet(p);
    for (int cell = 0; cell < p->cell_count; cell++)
        model[cell] = ir_constant(p->b, type.scalar, (Value){0});
    return rack_new(p, model, depth, name);
}

void rack_set(const Patch *p, const Rack *rack, int age, Sheet values)
{
    IrBuilder *b = p->b;
    for (int cell = 0; cell < p->cell_count; cell++) {
        IrValue *variable = rack->variables[cell];
        if (variable)
            ir_store(b, variable, ir_index(b, age - 1),
                     values ? values[cell] : ir_constant(b, variable->type.scalar, (Value){0}));
    }
}

Sheet rack_get(const Patch *p, const Rack *rack, int age)
{
    Sheet values = patch_sheet(p);
    for (int cell = 0; cell < p->cell_count; cell++)
        if (rack->variables[cell])
            values[cell] = ir_load(p->b, rack->variables[cell], ir_index(p->b, age - 1));
    return values;
}

void rack_open(const Patch *p, Rack *rack)
{
    for (int age = 1; age <= rack->depth; age++)
        rack->sheets[age] = rack_get(p, rack, age);
}

void rack_shift(Rack *rack)
{
    for (int age = rack->depth; age > 0; age--)
        rack->sheets[age] = rack->sheets[age - 1];
}

void rack_close(const Patch *p, const Rack *rack)
{
    for (int age = 1; age <= rack->depth; age++)
        rack_set(p, rack, age, rack->sheets[age]);
}
