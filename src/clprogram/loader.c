// Loads one ELF object of position-independent code and constants. A linker and dlopen would do the
// same in some 20 ms, which is a third of a cold build and ten times a cached one.
//
// The mapping holds a stub for each symbol, and then the sections.

#include "clprogram/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/diag.h"
#include "clprogram/relocation.h"

typedef struct {
    char *start;
    size_t bytes;
} Mapping;

typedef struct {
    Job *job;
    const char *file;
    const Relocator *relocator;
    const Elf64_Shdr *sections;
    int section_count;
    const Elf64_Sym *symbols;
    size_t symbol_count;
    const char *names;
    size_t *offsets; // of each section in the mapping
    Mapping *mapping;
    Stub *stubs;
} Object;

#define refuse(object, format, ...)                                                                \
    diag_abandon((object)->job, STATUS_DEVICE, "cannot-load",                                      \
                 "cannot load the compiled kernel: " format, __VA_ARGS__)

static Object read_object(Job *job, const char *file)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file;
    Object object = {.job = job,
                     .file = file,
                     .relocator = relocator_for(header->e_machine),
                     .sections = (const Elf64_Shdr *)(file + header->e_shoff),
                     .section_count = header->e_shnum,
                     .offsets = job_array(job, size_t, header->e_shnum)};
    if (!object.relocator)
        refuse(&object, "it is for machine %d", header->e_machine);
    for (const Elf64_Shdr *it = object.sections; it < object.sections + header->e_shnum; it++) {
        if (it->sh_type == SHT_SYMTAB) {
            object.symbols = (const Elf64_Sym *)(file + it->sh_offset);
            object.symbol_count = it->sh_size / sizeof(Elf64_Sym);
            object.names = file + object.sections[it->sh_link].sh_offset;
        }
    }
    return object;
}

static void unmap(void *data)
{
    const Mapping *mapping = data;
    munmap(mapping->start, mapping->bytes);
}

static void map_sections(Object *object)
{
    size_t bytes = object->symbol_count * sizeof(Stub);
    for (int i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        size_t align = section->sh_addralign ? section->sh_addralign : 1;
        if (section->sh_flags & SHF_ALLOC) {
            object->offsets[i] = (bytes + align - 1) / align * align;
            bytes = object->offsets[i] + section->sh_size;
        }
    }
    Mapping *mapping = object->mapping = job_make(object->job, Mapping, .bytes = bytes);
    mapping->start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping->start == MAP_FAILED)
        job_out_of_memory(object->job);
    job_defer(object->job, unmap, mapping);

    object->stubs = (Stub *)mapping->start;
    for (int i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *section = &object->sections[i];
        if (section->sh_flags & SHF_ALLOC && section->sh_type != SHT_NOBITS)
            memcpy(mapping->start + object->offsets[i], object->file + section->sh_offset,
                   section->sh_size);
    }
}

// What the code generator calls where the processor lacks an instruction, and memcpy.
static char *find_runtime_function(const Object *object, const char *name)
{
    static const char *const libraries[] = {"libm.so.6", "libgcc_s.so.1"};
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY); // for good: the code refers to it
        char *function = library ? dlsym(library, name) : NULL;
        if (function)
            return function;
    }
    refuse(object, "the system's libraries lack %s", name);
}

static void fill_stubs(const Object *object)
{
    for (size_t i = 1; i < object->symbol_count; i++) {
        const Elf64_Sym *symbol = &object->symbols[i];
        Stub *stub = &object->stubs[i];
        *stub = object->relocator->stub;
        if (symbol->st_shndx == SHN_UNDEF)
            stub->address = find_runtime_function(object, object->names + symbol->st_name);
        else if (symbol->st_shndx < object->section_count)
            stub->address =
                object->mapping->start + object->offsets[symbol->st_shndx] + symbol->st_value;
    }
}

static void relocate(const Object *object, char *section, const Elf64_Rela *entry)
{
    size_t symbol = ELF64_R_SYM(entry->r_info);
    Relocation relocation = {.type = ELF64_R_TYPE(entry->r_info),
                             .place = section + entry->r_offset,
                             .addend = entry->r_addend,
                             .stub = &object->stubs[symbol],
                             .is_external = object->symbols[symbol].st_shndx == SHN_UNDEF};
    if (!object->relocator->apply(&relocation))
        refuse(object, "it has a relocation of type %u", relocation.type);
}

static void relocate_sections(const Object *object)
{
    for (int i = 0; i < object->section_count; i++) {
        const Elf64_Shdr *table = &object->sections[i];
        if (table->sh_type != SHT_RELA || !(object->sections[table->sh_info].sh_flags & SHF_ALLOC))
            continue;
        const Elf64_Rela *relocations = (const Elf64_Rela *)(object->file + table->sh_offset);
        for (size_t k = 0; k < table->sh_size / sizeof *relocations; k++)
            relocate(object, object->mapping->start + object->offsets[table->sh_info],
                     &relocations[k]);
    }
}

BlockFunction *clc_load_cpu(Job *job, const ClcCode *code, const ClcKernel *kernel)
{
    Object object = read_object(job, code->image.data);
    map_sections(&object);
    fill_stubs(&object);
    relocate_sections(&object);
    const Mapping *mapping = object.mapping;
    __builtin___clear_cache(mapping->start, mapping->start + mapping->bytes);
    if (mprotect(mapping->start, mapping->bytes, PROT_READ | PROT_EXEC) != 0)
        refuse(&object, "%s", strerror(errno));

    // It is the only function that is not local.
    for (size_t i = 1; i < object.symbol_count; i++)
        if (object.symbols[i].st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC))
            return (BlockFunction *)object.stubs[i].address;
    refuse(&object, "it lacks %s", kernel->name);
}
