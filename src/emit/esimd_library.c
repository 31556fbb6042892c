// The C++ templates that ESIMD kernels are written in. A source holds only the parts that it uses.
//
// They keep to what DPC++ has had since 2022.2, the last release that runs ESIMD on the host. Where
// the host lacks an instruction, a loop over the lanes stands for it.

#include "base/diag.h"
#include "emit/lanes.h"

typedef struct {
    const char *name;
    const char *needs; // the names of other parts, each followed by a blank
    const char *text;
} Part;

#define LANES_OF(type) "simd<" type ", SX_LANES>"
#define LANES LANES_OF("T")
#define EACH_LANE "for (int lane = 0; lane < SX_LANES; lane++)"

static const Part parts[] = {
    {"sx_mask", "",
     "namespace esimd = sycl::ext::intel::esimd;\n"
     "using esimd::simd;\n"
     "constexpr int SX_LANES = 16;\n"
     "using sx_mask = esimd::simd_mask<SX_LANES>;\n"
     "#define SX_DEVICE static inline __attribute__((always_inline))\n\n"
     "SX_DEVICE bool sx_any(sx_mask mask) { return esimd::pack_mask(mask) != 0; }\n"
     "SX_DEVICE bool sx_all(sx_mask mask) { return esimd::pack_mask(mask) == 0xffff; }\n\n"
     "template <class T> SX_DEVICE " LANES " sx_ramp(T first, i32 stride)\n{\n"
     "    return " LANES "(" LANES_OF(
         "i32") "(0, stride)) + first;\n}\n\n"
                "template <class V> SX_DEVICE V sx_select(sx_mask mask, V then, V otherwise)\n{\n"
                "    otherwise.merge(then, mask);\n"
                "    return otherwise;\n}\n\n"
                "template <class To, class T, int N>\n"
                "SX_DEVICE simd<To, N * sizeof(T) / sizeof(To)> sx_bits(simd<T, N> x)\n{\n"
                "    return x.template bit_cast_view<To>().read();\n}\n\n"
                "template <class T> SX_DEVICE " LANES " sx_shift_right(" LANES " x, " LANES
                " count)\n{\n"
                "    return " LANES "(x.data() >> count.data());\n}\n"},
    {"sx_gap", "",
     "// x - y, or a number of that sign which no ramp can cross.\n"
     "SX_DEVICE i32 sx_gap(i64 x, i64 y)\n{\n"
     "    const u64 distance = x < y ? u64(y) - u64(x) : u64(x) - u64(y);\n"
     "    const i32 near = distance < 1 << 30 ? i32(distance) : 1 << 30;\n"
     "    return x < y ? -near : near;\n}\n"},
    {"sx_each", "",
     "#define SX_FUNCTION(name) [](auto... x) { return name(x...); }\n"
     "template <class F, class T, class... More>\n"
     "SX_DEVICE " LANES " sx_each(F function, " LANES " x, More... more)\n{\n"
     "    " EACH_LANE "\n"
     "        x[lane] = T(function(T(x[lane]), T(more[lane])...));\n"
     "    return x;\n}\n"},
    {"sx_join", "",
     "template <class T, class... More> SX_DEVICE auto sx_join(" LANES " x, More... more)\n{\n"
     "    simd<T, SX_LANES * (1 + sizeof...(more))> all;\n"
     "    int at = 0;\n"
     "    all.template select<SX_LANES, 1>(0) = x;\n"
     "    ((all.template select<SX_LANES, 1>(at += SX_LANES) = more), ...);\n"
     "    return all;\n}\n"},
    {"sx_element", "",
     "template <class T, int N> SX_DEVICE " LANES " sx_element(simd<T, N> all, int n)\n{\n"
     "    return all.template select<SX_LANES, 1>(n * SX_LANES);\n}\n"},
    {"sx_turn", "",
     "// From the order of memory, where a lane's elements lie together, and back to it.\n"
     "template <class T, int N> SX_DEVICE simd<T, N> sx_turn(simd<T, N> x)\n{\n"
     "    return x.template replicate_vs_w_hs<N / SX_LANES, 1, SX_LANES, N / SX_LANES>(0);\n}\n"
     "template <class T, int N> SX_DEVICE simd<T, N> sx_turn_back(simd<T, N> x)\n{\n"
     "    return x.template replicate_vs_w_hs<SX_LANES, 1, N / SX_LANES, SX_LANES>(0);\n}\n"},
    {"sx_merge", "",
     "template <class T, int N> SX_DEVICE void sx_merge(simd<T, N> &all, simd<T, N> x, sx_mask "
     "mask)\n{\n"
     "    const auto words = sx_select(mask, " LANES_OF("u16") "(1), " LANES_OF(
         "u16") "(0));\n"
                "    all.merge(x, words.template replicate<N / SX_LANES>() != 0);\n}\n"},
    {"sx_shuffle", "",
     "template <class T> SX_DEVICE T sx_shuffle(" LANES " x, i32 lane)\n{\n"
     "    return x[lane & (SX_LANES - 1)];\n}\n"
     "template <class T> SX_DEVICE " LANES " sx_shuffle(" LANES " x, " LANES_OF(
         "u16") " lanes)\n{\n"
                "    return x.iselect(" LANES_OF("u16") "(lanes & u16(SX_LANES - 1)));\n}\n"},
    {"sx_pick", "",
     "template <class V, class E> SX_DEVICE V sx_pick(E *array, " LANES_OF(
         "i32") " index, sx_mask mask)\n{\n"
                "    V x(0);\n"
                "    " EACH_LANE " {\n"
                "        if (!u16(mask[lane]))\n"
                "            continue;\n"
                "        if constexpr (std::is_arithmetic_v<E>)\n"
                "            x[lane] = array[i32(index[lane])];\n"
                "        else\n"
                "            x[lane] = typename E::element_type(array[i32(index[lane])][lane]);\n"
                "    }\n"
                "    return x;\n}\n"},
    {"sx_place", "",
     "template <class V> SX_DEVICE void sx_place(V *array, " LANES_OF(
         "i32") " index, sx_mask mask, V x)\n{\n"
                "    " EACH_LANE "\n"
                "        if (u16(mask[lane]))\n"
                "            array[i32(index[lane])][lane] = typename "
                "V::element_type(x[lane]);\n}\n"},

    // Memory. Blocks are read at multiples of 4 bytes, and otherwise lie at multiples of 16.
    {"sx_global", "",
     "template <class T> SX_DEVICE " LANES " sx_gather(const T *buffer, " LANES_OF(
         "i64") " index, sx_mask mask)\n{\n"
                "#if SX_ON_GPU\n"
                "    return esimd::gather<T, SX_LANES>(buffer, sx_bits<u64>(index) * "
                "u64(sizeof(T)), mask);\n"
                "#else\n"
                "    " LANES " x(0);\n"
                "    " EACH_LANE "\n"
                "        if (u16(mask[lane]))\n"
                "            x[lane] = buffer[i64(index[lane])];\n"
                "    return x;\n"
                "#endif\n}\n"
                "template <class T>\n"
                "SX_DEVICE void sx_scatter(T *buffer, " LANES_OF(
                    "i64") " index, " LANES " x, sx_mask mask)\n{\n"
                           "#if SX_ON_GPU\n"
                           "    esimd::scatter<T, SX_LANES>(buffer, sx_bits<u64>(index) * "
                           "u64(sizeof(T)), x, mask);\n"
                           "#else\n"
                           "    " EACH_LANE "\n"
                           "        if (u16(mask[lane]))\n"
                           "            buffer[i64(index[lane])] = x[lane];\n"
                           "#endif\n}\n"
                           "template <int ALIGN, class T, int N> SX_DEVICE bool sx_read(const T "
                           "*buffer, i64 index, simd<T, N> &x)\n{\n"
                           "    if (ALIGN < 4 && u64(buffer + index) % 4)\n"
                           "        return false;\n"
                           "    x.copy_from(buffer + index, esimd::overaligned<4>);\n"
                           "    return true;\n}\n"
                           "template <int ALIGN, class T, int N> SX_DEVICE bool sx_write(T "
                           "*buffer, i64 index, simd<T, N> x)\n{\n"
                           "    if (ALIGN < 16 && u64(buffer + index) % 16)\n"
                           "        return false;\n"
                           "    x.copy_to(buffer + index, esimd::overaligned<16>);\n"
                           "    return true;\n}\n"},
    // Its gathers and scatters move at most 4 bytes for a lane.
    {"sx_slm", "",
     "template <class T> struct sx_slm {\n"
     "    u32 start;\n"
     "    " LANES_OF("u32") " at(" LANES_OF(
         "i32") " index) const { return index * u32(sizeof(T)) + start; }\n"
                "};\n"
                "template <class T> SX_DEVICE " LANES " sx_gather(sx_slm<T> buffer, " LANES_OF(
                    "i32") " index, sx_mask mask)\n{\n"
                           "    if constexpr (sizeof(T) <= 4) {\n"
                           "        return esimd::slm_gather<T, SX_LANES>(buffer.at(index), "
                           "mask);\n"
                           "    } else {\n"
                           "        simd<u32, 2 * SX_LANES> words;\n"
                           "        words.select<SX_LANES, 2>(0) = esimd::slm_gather<u32, "
                           "SX_LANES>(buffer.at(index), mask);\n"
                           "        words.select<SX_LANES, 2>(1) = esimd::slm_gather<u32, "
                           "SX_LANES>(buffer.at(index) + 4u, mask);\n"
                           "        return sx_bits<T>(words);\n"
                           "    }\n}\n"
                           "template <class T>\n"
                           "SX_DEVICE void sx_scatter(sx_slm<T> buffer, " LANES_OF(
                               "i32") " index, " LANES " x, sx_mask mask)\n{\n"
                                      "    if constexpr (sizeof(T) <= 4) {\n"
                                      "        esimd::slm_scatter<T, SX_LANES>(buffer.at(index), "
                                      "x, mask);\n"
                                      "    } else {\n"
                                      "        simd<u32, 2 * SX_LANES> words = sx_bits<u32>(x);\n"
                                      "        esimd::slm_scatter<u32, SX_LANES>(buffer.at(index), "
                                      "words.select<SX_LANES, 2>(0).read(), mask);\n"
                                      "        esimd::slm_scatter<u32, SX_LANES>(buffer.at(index) "
                                      "+ 4u, words.select<SX_LANES, 2>(1).read(), mask);\n"
                                      "    }\n}\n"
                                      "template <int ALIGN, class T, int N> SX_DEVICE bool "
                                      "sx_read(sx_slm<T> buffer, i32 index, simd<T, N> &x)\n{\n"
                                      "    if constexpr (ALIGN >= 16)\n"
                                      "        x = esimd::slm_block_load<T, N>(buffer.start + "
                                      "index * sizeof(T), esimd::overaligned<16>);\n"
                                      "    return ALIGN >= 16;\n}\n"
                                      "template <int ALIGN, class T, int N> SX_DEVICE bool "
                                      "sx_write(sx_slm<T> buffer, i32 index, simd<T, N> x)\n{\n"
                                      "    if constexpr (ALIGN >= 16)\n"
                                      "        esimd::slm_block_store<T, N>(buffer.start + index * "
                                      "sizeof(T), x, esimd::overaligned<16>);\n"
                                      "    return ALIGN >= 16;\n}\n"},
    {"sx_load", "sx_global ",
     "// N neighbouring elements for each lane. SLM gives four words at once.\n"
     "template <int N, class Buffer, class I> SX_DEVICE auto sx_load(Buffer buffer, I index, "
     "sx_mask mask)\n{\n"
     "    using T = typename decltype(sx_gather(buffer, index, mask))::element_type;\n"
     "    constexpr int RUN = !std::is_pointer_v<Buffer> && sizeof(T) == 4 && N >= 4 ? 4 : 1;\n"
     "    simd<T, SX_LANES * N> all;\n"
     "#pragma unroll\n"
     "    for (int n = 0; n < N; n += RUN) {\n"
     "        auto part = all.template select<RUN * SX_LANES, 1>(n * SX_LANES);\n"
     "        if constexpr (RUN == 1)\n"
     "            part = sx_gather(buffer, I(index + n), mask);\n"
     "        else\n"
     "            part = esimd::slm_gather_rgba<T, SX_LANES, "
     "esimd::rgba_channel_mask::ABGR>(buffer.at(index + n), mask);\n"
     "    }\n"
     "    return all;\n}\n"},
    {"sx_store", "sx_global sx_element ",
     "template <int N, class Buffer, class I, class V>\n"
     "SX_DEVICE void sx_store(Buffer buffer, I index, V all, sx_mask mask)\n{\n"
     "#pragma unroll\n"
     "    for (int n = 0; n < N; n++)\n"
     "        sx_scatter(buffer, I(index + n), sx_element(all, n), mask);\n}\n"},
    {"sx_index", "",
     "template <class Buffer> using sx_index = std::conditional_t<std::is_pointer_v<Buffer>, i64, "
     "i32>;\n"},
    {"sx_load_block", "sx_load sx_index sx_turn ",
     "template <int N, int ALIGN, class Buffer, class... Mask>\n"
     "SX_DEVICE auto sx_load_block(Buffer buffer, sx_index<Buffer> first, Mask... mask)\n{\n"
     "    decltype(sx_load<N>(buffer, sx_ramp(first, N), sx_mask(1))) all;\n"
     "    if ((sx_all(mask) && ...) && sx_read<ALIGN>(buffer, first, all))\n"
     "        return sx_turn(all);\n"
     "    return sx_load<N>(buffer, sx_ramp(first, N), (sx_mask(1) & ... & mask));\n}\n"},
    {"sx_store_block", "sx_store sx_index sx_turn ",
     "template <int N, int ALIGN, class Buffer, class V, class... Mask>\n"
     "SX_DEVICE void sx_store_block(Buffer buffer, sx_index<Buffer> first, V all, Mask... "
     "mask)\n{\n"
     "    if (!((sx_all(mask) && ...) && sx_write<ALIGN>(buffer, first, sx_turn_back(all))))\n"
     "        sx_store<N>(buffer, sx_ramp(first, N), all, (sx_mask(1) & ... & mask));\n}\n"},
    // Only the signed extremes take signed lanes.
    {"sx_atomic", "sx_global ",
     "enum sx_update { sx_add, sx_bit_or, sx_smin, sx_smax, sx_umin, sx_umax };\n"
     "template <sx_update OP, class Buffer, class I, class T>\n"
     "SX_DEVICE " LANES " sx_atomic(Buffer buffer, I index, " LANES " x, sx_mask mask)\n{\n"
     "#if SX_ON_GPU\n"
     "    using esimd::atomic_op;\n"
     "    constexpr atomic_op ops[] = {atomic_op::add, atomic_op::bit_or, atomic_op::smin,\n"
     "                                 atomic_op::smax, atomic_op::umin, atomic_op::umax};\n"
     "    using U = std::conditional_t<OP == sx_smin || OP == sx_smax, T, "
     "std::make_unsigned_t<T>>;\n"
     "    if constexpr (std::is_pointer_v<Buffer>)\n"
     "        return esimd::atomic_update<ops[OP], U, SX_LANES>(\n"
     "            (U *)buffer, sx_bits<u64>(index) * u64(sizeof(T)), sx_bits<U>(x), mask);\n"
     "    else\n"
     "        return esimd::slm_atomic_update<ops[OP], U, SX_LANES>(buffer.at(index), "
     "sx_bits<U>(x), mask);\n"
     "#else\n"
     "    " EACH_LANE " { // The host runs one work-item at a time.\n"
     "        const sx_mask one = mask & (sx_ramp<i32>(0, 1) == lane);\n"
     "        const " LANES " old = sx_gather(buffer, index, one);\n"
     "        const sx_mask keeps = OP == sx_smin || OP == sx_umin ? old < x : old > x;\n"
     "        const " LANES " joined = OP == sx_add ? old + x : old | x;\n"
     "        sx_scatter(buffer, index, OP <= sx_bit_or ? joined : sx_select(keeps, old, x), "
     "one);\n"
     "        x.merge(old, one);\n"
     "    }\n"
     "    return x;\n"
     "#endif\n}\n"},
    {"sx_warp_sync", "",
     "SX_DEVICE void sx_warp_sync()\n{\n"
     "#if SX_ON_GPU\n"
     "    esimd::fence<esimd::fence_mask::global_coherent_fence | "
     "esimd::fence_mask::local_barrier>();\n"
     "#endif\n}\n"},
#define PRODUCT(type, cxx_type)                                                                    \
    {                                                                                              \
        "sx_product_" type, "",                                                                    \
            "template <int N> SX_DEVICE simd<f32, N> sx_product_" type                             \
            "(simd<f32, N> sums, simd<u32, 64> a, simd<u32, N> b)\n{\n"                            \
            "    using Half = " cxx_type ";\n"                                                     \
            "    return esimd::xmx::dpas<8, 8, f32>(sums, sx_bits<Half>(b), "                      \
            "sx_bits<Half>(a));\n}\n"                                                              \
    }
    PRODUCT("f16", "sycl::half"),
    PRODUCT("bf16", "sycl::ext::oneapi::bfloat16"),

    // Conversions.
    {"sx_saturate", "",
     "template <class To, class T> SX_DEVICE " LANES_OF(
         "To") " sx_saturate(" LANES " x)\n{\n"
               "    using Range = std::numeric_limits<To>;\n"
               "    const sx_mask is_low = x <= T(Range::min()), is_high = x >= T(Range::max());\n"
               "    " LANES_OF(
                   "To") " y(sx_select(is_low | is_high | !(x == x), " LANES "(0), x));\n"
                         "    y.merge(" LANES_OF("To") "(Range::min()), is_low);\n"
                                                       "    y.merge(" LANES_OF(
                                                           "To") "(Range::max()), is_high);\n"
                                                                 "    return y;\n}\n"},
    {"sx_f32_from_f16", "",
     "SX_DEVICE " LANES_OF("f32") " sx_f32_from_f16(" LANES_OF(
         "f16") " x) { return sx_bits<sycl::half>(x); }\n"},
    {"sx_f16_from_f32", "",
     "SX_DEVICE " LANES_OF("f16") " sx_f16_from_f32(" LANES_OF(
         "f32") " x)\n{\n"
                "    return sx_bits<f16>(" LANES_OF("sycl::half") "(x));\n}\n"},
    {"sx_f32_from_bf16", "",
     "SX_DEVICE " LANES_OF("f32") " sx_f32_from_bf16(" LANES_OF(
         "bf16") " x)\n{\n"
                 "    return sx_bits<f32>(" LANES_OF("u32") "(x) << 16u);\n}\n"},
    {"sx_bf16_from_f32", "",
     "SX_DEVICE " LANES_OF("bf16") " sx_bf16_from_f32(" LANES_OF(
         "f32") " x)\n{\n"
                "    const " LANES_OF(
                    "u32") " bits = sx_bits<u32>(x);\n"
                           "    const " LANES_OF(
                               "bf16") " nearest = (bits + 0x7fffu + (bits >> 16u & 1u)) >> 16u;\n"
                                       "    return sx_select(x == x, nearest, " LANES_OF(
                                           "bf16") "(0x7fc0));\n}\n"},

    {"sx_sign", "",
     "template <class T> using sx_word = std::conditional_t<sizeof(T) == 4, u32, u64>;\n"
     "template <class T> constexpr sx_word<T> sx_sign = sx_word<T>(1) << (8 * sizeof(T) - 1);\n"
     "template <class T> SX_DEVICE auto sx_words(" LANES
     " x) { return sx_bits<sx_word<T>>(x); }\n"},
    // The GPU's compiler has some of OpenCL's functions, which are far more accurate than ESIMD's.
    {"sx_builtin", "sx_each ",
     "#if SX_ON_GPU\n"
     "#define SX_BUILTIN(name, ...) [](auto... x) { return V(__spirv_ocl_##name(x.data()...)); "
     "}(__VA_ARGS__)\n"
     "#else\n"
     "#define SX_BUILTIN(name, ...) sx_each(SX_FUNCTION(std::name), __VA_ARGS__)\n"
     "#endif\n"},
};

// The function sx_NAME, whose parameters x, y and z are vectors V of T.
typedef struct {
    const char *name, *needs;
    int operand_count;
    const char *body;
} Function;

#define BUILTIN(name)                                                                              \
    {                                                                                              \
        name, "sx_builtin ", 1, "return SX_BUILTIN(" name ", x);"                                  \
    }
#define BUILTIN_OF_TWO(name)                                                                       \
    {                                                                                              \
        name, "sx_builtin ", 2, "return SX_BUILTIN(" name ", x, y);"                               \
    }
// Equal floats differ at most in sign.
#define EXTREMUM(name, order, tie)                                                                 \
    {                                                                                              \
        name, "sx_sign ", 2,                                                                       \
            "if constexpr (std::is_integral_v<T>)\n"                                               \
            "    return sx_select(x " order " y, x, y);\n"                                         \
            "else\n"                                                                               \
            "    return sx_select(x == y, sx_bits<T>(sx_words(x) " tie " sx_words(y)),\n"          \
            "                     sx_select((x " order " y) | !(y == y), x, y));"                  \
    }

static const Function functions[] = {
    EXTREMUM("min", "<", "|"),
    EXTREMUM("max", ">", "&"),
    {"abs", "sx_sign ", 1,
     "if constexpr (std::is_integral_v<T>)\n"
     "    return sx_select(x < 0, V(0 - x), x);\n"
     "else\n"
     "    return sx_bits<T>(sx_words(x) & ~sx_sign<T>);"},
    {"negate", "sx_sign ", 1, "return sx_bits<T>(sx_words(x) ^ sx_sign<T>);"},
    // As bitwise operations it would be recognised, and become a call that the GPU's compiler
    // lacks.
    {"copysign", "sx_abs sx_negate ", 2,
     "return sx_select(sx_words(y) >= sx_sign<T>, sx_negate(sx_abs(x)), sx_abs(x));"},
    {"isnan", "", 1, "return !(x == x);"},
    {"isinf", "sx_abs ", 1, "return sx_abs(x) == std::numeric_limits<T>::infinity();"},
    {"isfinite", "sx_abs ", 1, "return sx_abs(x) < std::numeric_limits<T>::infinity();"},
    {"div", "", 2, "return esimd::div_ieee(x, y);"},
    {"sqrt", "", 1, "return esimd::sqrt_ieee(x);"},
    // It multiplies by a reciprocal, which must be a normal number.
    {"rough_div", "sx_abs ", 2,
     "const V size = sx_abs(y);\n"
     "const V scale = sx_select(size > 0x1p96f, V(0x1p-32f), sx_select(size < 0x1p-96f, "
     "V(0x1p32f), V(1)));\n"
     "return V(x / (y * scale) * scale);"},
    {"rough_sqrt", "", 1, "return esimd::sqrt(x);"},
    {"rsqrt", "sx_builtin ", 1, "return V(V(1) / SX_BUILTIN(sqrt, x));"},
    {"fma", "sx_builtin ", 3, "return SX_BUILTIN(fma, x, y, z);"},
    BUILTIN("exp"),
    BUILTIN("log"),
    BUILTIN("log10"),
    BUILTIN("sin"),
    BUILTIN("cos"),
    BUILTIN("tan"),
    BUILTIN("asin"),
    BUILTIN("acos"),
    BUILTIN("atan"),
    {"trunc", "sx_builtin sx_abs sx_copysign sx_saturate ", 1,
     "if constexpr (sizeof(T) == 4)\n"
     "    return SX_BUILTIN(trunc, x);\n"
     "else\n"
     "    return sx_select(sx_abs(x) < 0x1p52, sx_copysign(V(sx_saturate<i64>(x)), x), x);"},
    {"floor", "sx_trunc ", 1,
     "const V whole = sx_trunc(x);\nreturn sx_select(whole > x, V(whole - T(1)), whole);"},
    {"ceil", "sx_trunc ", 1,
     "const V whole = sx_trunc(x);\nreturn sx_select(whole < x, V(whole + T(1)), whole);"},
    BUILTIN_OF_TWO("pow"),
    BUILTIN_OF_TWO("atan2"),
    {"exp2", "sx_pow ", 1, "return sx_pow(V(2), x);"},
    {"log2", "sx_log ", 1, "return V(sx_log(x) * T(1.4426950408889634));"},
    {"fdim", "", 2, "return sx_select(x <= y, V(0), V(x - y));"},
    {"round", "sx_trunc sx_abs sx_copysign ", 1,
     "const V whole = sx_trunc(x);\n"
     "return sx_select(sx_abs(V(x - whole)) >= T(0.5), V(whole + sx_copysign(V(1), x)), whole);"},
    {"rint", "sx_round ", 1,
     "const V away = sx_round(x), even = sx_round(V(x * T(0.5))) * T(2);\n"
     "return sx_select(sx_abs(V(x - away)) == T(0.5), even, away);"},
    {"hypot", "sx_builtin sx_min sx_max sx_isinf ", 2,
     "const V large = sx_max(sx_abs(x), sx_abs(y)), small = sx_min(sx_abs(x), sx_abs(y));\n"
     "const V ratio = small / large, length = large * SX_BUILTIN(sqrt, V(ratio * ratio + T(1)));\n"
     "const V number = sx_select((x == x) & (y == y), sx_select(small == T(0), large, length), V(x "
     "+ y));\n"
     "return sx_select(sx_isinf(large), large, number);"},
    // Kahan's corrections: the error of rounding u cancels in the quotient.
    {"log1p", "sx_log sx_isinf ", 1,
     "const V u = x + T(1);\n"
     "return sx_select((u == T(1)) | (x > T(0x1p60)), sx_select(u == T(1), x, sx_log(x)), "
     "V(sx_log(u) * (x / (u - T(1)))));"},
    {"expm1", "sx_exp sx_log sx_abs ", 1,
     "const V u = sx_exp(x), less = u - T(1);\n"
     "return sx_select(u == T(1), x, sx_select(sx_abs(x) < T(1), V(less * (x / sx_log(u))), "
     "less));"},
    {"tanh", "sx_expm1 sx_copysign ", 1,
     "const V less = sx_expm1(V(sx_abs(x) * T(-2)));\n"
     "return sx_copysign(V(less / (less + T(2))), x);"},
    {"cosh", "sx_exp sx_abs ", 1,
     "const V root = sx_exp(V(sx_abs(x) * T(0.5))), half = root * T(0.5) * root;\n"
     "return V(half + V(0.25) / half);"},
    {"sinh", "sx_cosh sx_tanh ", 1, "return V(sx_cosh(x) * sx_tanh(x));"},
};

static void define_needs(Prelude *prelude, const char *needs)
{
    for (const char *end; (end = strchr(needs, ' ')); needs = end + 1)
        esimd_part(prelude, job_format(prelude->job, "%.*s", (int)(end - needs), needs));
}

static const char *function_text(Job *job, const Function *function)
{
    Text text = text_new(job);
    text_printf(&text, "template <class T> SX_DEVICE auto sx_%s(", function->name);
    for (int i = 0; i < function->operand_count; i++)
        text_printf(&text, "%s" LANES " %c", i ? ", " : "", 'x' + i);
    text_printf(&text, ")\n{\n    using V [[maybe_unused]] = " LANES ";\n");
    for (const char *line = function->body; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        text_printf(&text, "    %.*s\n", length, line);
        line += length;
    }
    return job_format(job, "%s}\n", text.chars);
}

const char *esimd_function(Prelude *prelude, const char *name)
{
    for (const Function *it = functions; it < functions + COUNT_OF(functions); it++) {
        if (strcmp(it->name, name) != 0)
            continue;
        name = job_format(prelude->job, "sx_%s", name);
        if (prelude_has(prelude, name))
            return name;
        define_needs(prelude, it->needs);
        return prelude_add(prelude, name, function_text(prelude->job, it));
    }
    return NULL;
}

const char *esimd_part(Prelude *prelude, const char *name)
{
    for (const Part *part = parts; part < parts + COUNT_OF(parts); part++) {
        if (strcmp(part->name, name) != 0)
            continue;
        define_needs(prelude, part->needs);
        return prelude_add(prelude, part->name, part->text);
    }
    if (!esimd_function(prelude, name + strlen("sx_")))
        diag_bug(prelude->job, "ESIMD has no '%s'", name);
    return name;
}
