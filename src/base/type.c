// The table of scalar types.

#include "base/type.h"

#include <stdio.h>

const ScalarInfo scalars[SCALAR_COUNT] = {
#define X(id, name, class, bytes) [SCALAR_##id] = {name, CLASS_##class, bytes},
    SCALARS(X)
#undef X
};

TypeName type_name(Type type)
{
    TypeName name;
    snprintf(name.text, sizeof name.text, type.lanes > 1 ? "%sx%d" : "%s",
             scalars[type.scalar].name, type.lanes);
    return name;
}
