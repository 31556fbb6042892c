// The part of loading an object that differs between x86-64 and AArch64.

#pragma once

#include <elf.h>
#include <stdbool.h>

// A jump through the address in its second half, so it serves as the entry of both the PLT and the
// GOT. There is one for each symbol.
typedef struct {
    uint8_t jump[8];
    char *address;
} Stub;

typedef struct {
    unsigned type;
    char *place;
    int64_t addend;
    Stub *stub;       // of its symbol
    bool is_external; // the symbol is in a library, and may be too far away for a call
} Relocation;

typedef struct {
    Elf64_Half machine;
    Stub stub;                           // but for its address
    bool (*apply)(const Relocation *it); // fails for a type that it does not know
} Relocator;

// NULL for any other machine.
const Relocator *relocator_for(Elf64_Half machine);
