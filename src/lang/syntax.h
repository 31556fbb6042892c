// A file as it is written: names are not resolved, and nothing has a type.

#pragma once

#include "lang/directive.h"
#include "lang/lexer.h"

typedef struct Node Node;
typedef LIST(const Node *) Nodes;

typedef struct {
    Name index;
    const Node *range;
} LoopSyntax;

typedef LIST(LoopSyntax) LoopsSyntax;

typedef enum {
    NODE_NUMBER,
    NODE_NAME,
    NODE_OP,        // `op`(args)
    NODE_BOTH,      // args[0] && args[1]
    NODE_EITHER,    // args[0] || args[1]
    NODE_SELECT,    // args[0] ? args[1] : args[2]
    NODE_CALL,      // `name`(args), or with `loops` a reduction
    NODE_SUBSCRIPT, // `base`[args]
    NODE_SWIZZLE,   // `base`.`name`
    NODE_RANGE,     // args[0]..args[1]
} NodeKind;

struct Node {
    NodeKind kind;
    Op op;
    Loc loc;
    Name name;
    const Literal *number;
    const Node *base;
    Nodes args;
    LoopsSyntax loops;
    bool includes_end;
};

// A parameter of a kernel or a function. A Name that was left out has NULL text, here and below.
typedef struct {
    Name name, type;
    bool has_shape;
    Nodes shape;
    const Node *range;
} ParameterSyntax;

typedef LIST(ParameterSyntax) ParametersSyntax;

typedef enum {
    ITEM_CONST,    // const `name`: `type` = `value`
    ITEM_TYPE,     // type `name` = `type`
    ITEM_FN,       // fn `name`(`inputs`) -> `type` = `value`
    ITEM_KERNEL,   // kernel `name`(`inputs`) -> (`outputs`) { `body` }
    ITEM_SCHEDULE, // `tokens`, which are parsed once the constants are known
    ITEM_FOR,      // for `loops` { `body` }
    ITEM_LET,      // let `name`: `type` = `value`
    ITEM_REQUIRE,  // require `value`
    ITEM_EQUATION, // `target`: `type` = `value` when `condition`; `name` is the target's
} ItemKind;

// A declaration or a statement.
typedef struct Item Item;
typedef LIST(Item *) Items;

struct Item {
    ItemKind kind;
    Loc loc;
    Name name, type;
    const Node *value, *target, *condition;
    ParametersSyntax inputs, outputs;
    LoopsSyntax loops;
    Items body;
    const Token *tokens;
};
