// A work-item's place in the launch, barriers, and the copies that a group makes together.

#include "primitives.h"

#define PER_DIMENSION(name, value)                                                                 \
    BUILTIN size_t name(uint dimension)                                                            \
    {                                                                                              \
        return value;                                                                              \
    }

PER_DIMENSION(get_local_id, __sx_local_id(dimension))
PER_DIMENSION(get_group_id, __sx_group_id(dimension))
PER_DIMENSION(get_global_id, __sx_global_id(dimension))
PER_DIMENSION(get_local_size, __sx_local_size(dimension))
PER_DIMENSION(get_enqueued_local_size, __sx_local_size(dimension))
PER_DIMENSION(get_num_groups, __sx_group_count(dimension))
PER_DIMENSION(get_global_size, __sx_group_count(dimension) * __sx_local_size(dimension))
PER_DIMENSION(get_global_offset, __sx_global_offset(dimension))

INLINE size_t index_in_range(uint dimension)
{
    return get_global_id(dimension) - get_global_offset(dimension);
}

BUILTIN size_t get_global_linear_id(void)
{
    size_t row = index_in_range(2) * get_global_size(1) + index_in_range(1);
    return row * get_global_size(0) + index_in_range(0);
}

#define QUERY(Result, name, value)                                                                 \
    BUILTIN Result name(void)                                                                      \
    {                                                                                              \
        return value;                                                                              \
    }

QUERY(uint, get_work_dim, __sx_launch()->work_dim)
QUERY(size_t, get_local_linear_id, linear_local_id())
QUERY(uint, get_sub_group_size, items_in_sub_group())
QUERY(uint, get_max_sub_group_size,
      __builtin_elementwise_min(items_in_group(), __sx_sub_group_width()))
QUERY(uint, get_num_sub_groups, sub_groups_in_group())
QUERY(uint, get_enqueued_num_sub_groups, get_num_sub_groups())
QUERY(uint, get_sub_group_id, linear_local_id() / __sx_sub_group_width())
QUERY(uint, get_sub_group_local_id, __sx_sub_group_lane())

BUILTIN int sub_group_any(int predicate)
{
    return __sx_sub_group_ballot(predicate != 0) != 0;
}

BUILTIN int sub_group_all(int predicate)
{
    return !sub_group_any(!predicate);
}

BUILTIN int work_group_reduce_max(int x);

BUILTIN int work_group_any(int predicate)
{
    return work_group_reduce_max(predicate != 0);
}

BUILTIN int work_group_all(int predicate)
{
    return !work_group_any(!predicate);
}

// A barrier orders all memory among those who meet at it, whatever its flags. One for a wider
// scope also needs a fence.
INLINE void fence_past_group(memory_scope scope)
{
    if (scope == memory_scope_device || scope == memory_scope_all_svm_devices)
        __atomic_thread_fence(__ATOMIC_ACQ_REL);
}

#define BARRIERS(name, primitive)                                                                  \
    BUILTIN void name(cl_mem_fence_flags flags)                                                    \
    {                                                                                              \
        primitive();                                                                               \
    }                                                                                              \
    BUILTIN void name(cl_mem_fence_flags flags, memory_scope scope)                                \
    {                                                                                              \
        fence_past_group(scope);                                                                   \
        primitive();                                                                               \
    }

BARRIERS(work_group_barrier, __sx_barrier)
BARRIERS(sub_group_barrier, __sx_sub_group_barrier)

BUILTIN void barrier(cl_mem_fence_flags flags)
{
    __sx_barrier();
}

// The work-items share a copy out and make it at once, so that waiting for it is a barrier. There
// is one type for each size of element, which stands for the others.
#define COPY(Element, To, From, to_stride, from_stride)                                            \
    BUILTIN event_t async_work_group_strided_copy(To Element *to, const From Element *from,        \
                                                  size_t count, size_t stride, event_t event)      \
    {                                                                                              \
        for (size_t first = 0; first < count; first += items_in_group()) {                         \
            size_t i = first + linear_local_id();                                                  \
            if (i < count)                                                                         \
                to[i * to_stride] = from[i * from_stride];                                         \
        }                                                                                          \
        return event;                                                                              \
    }                                                                                              \
    BUILTIN event_t async_work_group_copy(To Element *to, const From Element *from, size_t count,  \
                                          event_t event)                                           \
    {                                                                                              \
        return async_work_group_strided_copy(to, from, count, 1, event);                           \
    }
#define COPIES(Element)                                                                            \
    COPY(Element, local, global, 1, stride)                                                        \
    COPY(Element, global, local, stride, 1)

COPIES(uchar)
COPIES(ushort)
COPIES(uint)
COPIES(ulong)
COPIES(ulong2)
COPIES(ulong4)
COPIES(ulong8)
COPIES(ulong16)

BUILTIN void wait_group_events(int count, event_t *events)
{
    __sx_barrier();
}
