// The relocations that LLVM makes for position-independent code in the small model. Each machine's
// ELF ABI gives their formulas.

#include "clprogram/relocation.h"

#include <string.h>

#include "base/job.h"

static int64_t target_of(const Relocation *it)
{
    return (intptr_t)it->stub->address + it->addend;
}

static int64_t callee_of(const Relocation *it)
{
    return it->is_external ? (intptr_t)it->stub + it->addend : target_of(it);
}

static int64_t got_entry_of(const Relocation *it)
{
    return (intptr_t)&it->stub->address + it->addend;
}

static void put_address(const Relocation *it)
{
    memcpy(it->place, &(int64_t){target_of(it)}, sizeof(int64_t));
}

static void put_distance(const Relocation *it, int64_t to)
{
    memcpy(it->place, &(int32_t){(int32_t)(to - (intptr_t)it->place)}, sizeof(int32_t));
}

static bool apply_x86(const Relocation *it)
{
    switch (it->type) {
    case R_X86_64_64: put_address(it); break;
    case R_X86_64_PC32: put_distance(it, target_of(it)); break;
    case R_X86_64_PLT32: put_distance(it, callee_of(it)); break;
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX: put_distance(it, got_entry_of(it)); break;
    default: return false;
    }
    return true;
}

// Into an instruction that has zeros there.
static void put_field(const Relocation *it, int lowest_bit, int bits, int64_t value)
{
    uint32_t instruction;
    memcpy(&instruction, it->place, sizeof instruction);
    instruction |= ((uint32_t)value & ((1u << bits) - 1)) << lowest_bit;
    memcpy(it->place, &instruction, sizeof instruction);
}

// ADRP reaches an address's 4 KiB page, and the instruction after it the rest.
static void put_page(const Relocation *it, int64_t address)
{
    int64_t pages = (address >> 12) - ((intptr_t)it->place >> 12);
    put_field(it, 29, 2, pages);
    put_field(it, 5, 19, pages >> 2);
}

static void put_rest(const Relocation *it, int64_t address, int unit_bytes)
{
    put_field(it, 10, 12, address % 4096 / unit_bytes);
}

static bool apply_aarch64(const Relocation *it)
{
    switch (it->type) {
    case R_AARCH64_ABS64: put_address(it); break;
    case R_AARCH64_PREL32: put_distance(it, target_of(it)); break;
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: put_field(it, 0, 26, (callee_of(it) - (intptr_t)it->place) / 4); break;
    case R_AARCH64_ADR_PREL_PG_HI21: put_page(it, target_of(it)); break;
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: put_rest(it, target_of(it), 1); break;
    case R_AARCH64_LDST16_ABS_LO12_NC: put_rest(it, target_of(it), 2); break;
    case R_AARCH64_LDST32_ABS_LO12_NC: put_rest(it, target_of(it), 4); break;
    case R_AARCH64_LDST64_ABS_LO12_NC: put_rest(it, target_of(it), 8); break;
    case R_AARCH64_LDST128_ABS_LO12_NC: put_rest(it, target_of(it), 16); break;
    case R_AARCH64_ADR_GOT_PAGE: put_page(it, got_entry_of(it)); break;
    case R_AARCH64_LD64_GOT_LO12_NC: put_rest(it, got_entry_of(it), 8); break;
    default: return false;
    }
    return true;
}

const Relocator *relocator_for(Elf64_Half machine)
{
    static const Relocator relocators[] = {
        // jmp *2(%rip)
        {EM_X86_64, {.jump = {0xFF, 0x25, 2, 0, 0, 0, 0xCC, 0xCC}}, apply_x86},
        // ldr x16, .+8; br x16
        {EM_AARCH64, {.jump = {0x50, 0, 0, 0x58, 0, 0x02, 0x1F, 0xD6}}, apply_aarch64},
    };
    for (size_t i = 0; i < COUNT_OF(relocators); i++)
        if (relocators[i].machine == machine)
            return &relocators[i];
    return NULL;
}
