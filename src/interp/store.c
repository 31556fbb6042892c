// A hash table of pages, each a run of elements along the last subscript.

#include "interp/store.h"

#include <stdalign.h>
#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

enum { RECENT_PAGES = 8, MOST_PAGE_BYTES = 2048 };

typedef struct {
    UT_hash_handle hh;
    uint64_t is_present;                   // a bit for each element
    alignas(max_align_t) int64_t number[]; // the key of its first element; the elements follow
} Page;

struct Store {
    Quota *quota;
    int rank;
    size_t element_bytes, key_bytes, page_bytes;
    int64_t last_mask; // the bits of the last subscript that choose within a page
    Page *pages, *recent[RECENT_PAGES];
};

void store_clear(Store *store)
{
    Page *page = store->pages;
    HASH_CLEAR(hh, store->pages);
    for (Page *next; page; page = next) {
        next = page->hh.next;
        free(page);
        store->quota->used_bytes -= store->page_bytes;
    }
    memset(store->recent, 0, sizeof store->recent);
}

static void release(void *store)
{
    store_clear(store);
}

Store *store_new(Job *job, Quota *quota, int rank, size_t element_bytes)
{
    size_t length = 64, key_bytes = (size_t)(rank + 1) * sizeof(int64_t);
    while (length * element_bytes > MOST_PAGE_BYTES)
        length /= 2;
    Store *store = job_make(job, Store, .quota = quota, .rank = rank, .key_bytes = key_bytes,
                            .element_bytes = element_bytes, .last_mask = (int64_t)length - 1,
                            .page_bytes = sizeof(Page) + key_bytes + length * element_bytes);
    job_defer(job, release, store);
    return store;
}

static Page *add_page(Store *store, const Key *first)
{
    Quota *quota = store->quota;
    bool has_room = quota->used_bytes + store->page_bytes <= quota->limit_bytes;
    Page *page = has_room ? calloc(1, store->page_bytes) : NULL;
    if (!page)
        return NULL;
    memcpy(page->number, first, store->key_bytes);
    HASH_ADD_KEYPTR(hh, store->pages, page->number, store->key_bytes, page);
    if (!page->hh.tbl) {
        free(page);
        return NULL;
    }
    quota->used_bytes += store->page_bytes;
    return page;
}

static Page *find_page(Store *store, const Key *key, bool adds)
{
    Key first = *key;
    first.at[store->rank] &= ~store->last_mask;
    uint64_t mix = 0;
    for (int d = 0; d <= store->rank; d++)
        mix = 3 * mix + (uint64_t)first.at[d];
    Page **recent = &store->recent[mix % RECENT_PAGES];
    if (*recent && memcmp((*recent)->number, &first, store->key_bytes) == 0)
        return *recent;

    Page *page;
    HASH_FIND(hh, store->pages, &first, store->key_bytes, page);
    return *recent = page || !adds ? page : add_page(store, &first);
}

static void *element_of(const Store *store, Page *page, int64_t place)
{
    return (char *)page->number + store->key_bytes + (size_t)place * store->element_bytes;
}

void *store_find(Store *store, const Key *key)
{
    Page *page = find_page(store, key, false);
    int64_t place = key->at[store->rank] & store->last_mask;
    return page && page->is_present >> place & 1 ? element_of(store, page, place) : NULL;
}

void *store_add(Store *store, const Key *key)
{
    Page *page = find_page(store, key, true);
    int64_t place = key->at[store->rank] & store->last_mask;
    if (!page)
        return NULL;
    page->is_present |= (uint64_t)1 << place;
    return element_of(store, page, place);
}
