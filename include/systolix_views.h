// Vector views of scalar arrays, for OpenCL C 1.1 and later on any driver.
//
//     local float tile[16][64] VIEWABLE(float4);
//     LOCAL_VIEW(float4, tile[row][4 * i]) = GLOBAL_VIEW(const float4, a[4 * i]);
//     LOCAL_VIEW(float4, tile[row][0]).w += 1;
//
// A view is a vector that starts at the element that it is given. It is read or written in one
// access, which on a GPU is one instruction for up to 128 bits. Its lanes have OpenCL's names: .x,
// .s7, .lo, .even.
//
// The element's address must be a multiple of the vector's size, as that of every buffer is. For
// other addresses and for three lanes, use vloadn and vstoren.

#ifndef SYSTOLIX_VIEWS_H
#define SYSTOLIX_VIEWS_H

// Follows the declaration of a local, private or constant array that is viewed as such vectors.
#define VIEWABLE(Vector) __attribute__((aligned(sizeof(Vector))))

#define GLOBAL_VIEW(Vector, element) SYSTOLIX_VIEW(__global, Vector, element)
#define CONSTANT_VIEW(Vector, element) SYSTOLIX_VIEW(__constant, Vector, element)
#define LOCAL_VIEW(Vector, element) SYSTOLIX_VIEW(__local, Vector, element)
#define PRIVATE_VIEW(Vector, element) SYSTOLIX_VIEW(__private, Vector, element)

// The comma hides the array from the compiler, which would take only the element's alignment.
#define SYSTOLIX_VIEW(space, Vector, element)                                                      \
    (*(space Vector *)((void)SYSTOLIX_LANES_ARE_ELEMENTS(Vector, element), &(element)))

// An error, for the array's negative size, if the element is not the size of a lane.
#define SYSTOLIX_LANES_ARE_ELEMENTS(Vector, element)                                               \
    sizeof(char[sizeof(Vector) == vec_step(Vector) * sizeof(element) ? 1 : -1])

#endif
