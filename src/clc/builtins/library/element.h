// What every file of the library starts from. Most are compiled once for each of several scalar
// types: T names the type, and BITS is its width.

#pragma once

#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

#define BUILTIN __attribute__((overloadable))
#define INLINE static inline __attribute__((always_inline, unused))
#define rarely(condition) __builtin_expect(condition, 0)

// Integers of T's width, and of twice that.
#if BITS == 8
typedef uchar Bits;
typedef char Signed;
typedef ushort WideBits;
typedef short WideSigned;
#elif BITS == 16
typedef ushort Bits;
typedef short Signed;
typedef uint WideBits;
typedef int WideSigned;
#elif BITS == 32
typedef uint Bits;
typedef int Signed;
typedef ulong WideBits;
typedef long WideSigned;
#elif BITS == 64
typedef ulong Bits;
typedef long Signed;
typedef unsigned __int128 WideBits;
typedef __int128 WideSigned;
#endif

#ifdef T
typedef T T2 __attribute__((ext_vector_type(2)));
typedef T T3 __attribute__((ext_vector_type(3)));
typedef T T4 __attribute__((ext_vector_type(4)));

INLINE Bits bits_of(T x)
{
    return __builtin_astype(x, Bits);
}

INLINE T from_bits(Bits bits)
{
    return __builtin_astype(bits, T);
}
#endif
