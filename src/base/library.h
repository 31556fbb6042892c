// Shared libraries that are opened at run time.

#pragma once

#include <stddef.h>

// A function, and where a table of function pointers keeps it.
typedef struct {
    const char *name;
    size_t offset;
} LibrarySymbol;

// Fills the table. Returns NULL, or the name of a function that the library lacks.
const char *library_bind(void *library, const LibrarySymbol *symbols, size_t count, void *table);

// Like dlopen, for a library's bytes. Returns NULL on failure, with the reason in `error`.
void *library_open_image(const void *image, size_t image_bytes, const char **error);
