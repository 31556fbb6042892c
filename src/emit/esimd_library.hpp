// The templates that ESIMD kernels are written in. esimd_library.c holds this text, and copies into
// a source only the parts that it uses. A part starts at lines `//:` with the names that it
// defines.
//
// They keep to what DPC++ has had since 2022.2, the last release that runs ESIMD on the host. Where
// the host lacks an instruction, a loop over the lanes stands for it.

//: sx_mask
namespace esimd = sycl::ext::intel::esimd;
using esimd::simd;
constexpr int SX_LANES = 16;
template <class T> using Lanes = simd<T, SX_LANES>;
using sx_mask = esimd::simd_mask<SX_LANES>;
#define SX_DEVICE static inline __attribute__((always_inline))

SX_DEVICE bool sx_any(sx_mask mask)
{
    return esimd::pack_mask(mask) != 0;
}
SX_DEVICE bool sx_all(sx_mask mask)
{
    return esimd::pack_mask(mask) == 0xffff;
}

template <class T> SX_DEVICE Lanes<T> sx_ramp(T first, i32 stride)
{
    return Lanes<T>(Lanes<i32>(0, stride)) + first;
}

template <class V> SX_DEVICE V sx_select(sx_mask mask, V then, V otherwise)
{
    otherwise.merge(then, mask);
    return otherwise;
}

template <class To, class T, int N>
SX_DEVICE simd<To, N * sizeof(T) / sizeof(To)> sx_bits(simd<T, N> x)
{
    return x.template bit_cast_view<To>().read();
}

template <class T> SX_DEVICE Lanes<T> sx_shift_right(Lanes<T> x, Lanes<T> count)
{
    return Lanes<T>(x.data() >> count.data());
}

//: sx_gap
// x - y, or a number of that sign which no ramp can cross.
SX_DEVICE i32 sx_gap(i64 x, i64 y)
{
    const u64 distance = x < y ? u64(y) - u64(x) : u64(x) - u64(y);
    const i32 near = distance < 1 << 30 ? i32(distance) : 1 << 30;
    return x < y ? -near : near;
}

//: sx_each
#define SX_FUNCTION(name) [](auto... x) { return name(x...); }
template <class F, class T, class... More>
SX_DEVICE Lanes<T> sx_each(F function, Lanes<T> x, More... more)
{
    for (int lane = 0; lane < SX_LANES; lane++)
        x[lane] = T(function(T(x[lane]), T(more[lane])...));
    return x;
}

//: sx_join
template <class T, class... More> SX_DEVICE auto sx_join(Lanes<T> x, More... more)
{
    simd<T, (1 + sizeof...(more)) * SX_LANES> all;
    int at = 0;
    all.template select<SX_LANES, 1>(0) = x;
    ((all.template select<SX_LANES, 1>(at += SX_LANES) = more), ...);
    return all;
}

//: sx_element
template <class T, int N> SX_DEVICE Lanes<T> sx_element(simd<T, N> all, int n)
{
    return all.template select<SX_LANES, 1>(n * SX_LANES);
}

//: sx_turn sx_turn_back
// From the order of memory, where a lane's elements lie together, and back to it.
template <class T, int N> SX_DEVICE simd<T, N> sx_turn(simd<T, N> x)
{
    return x.template replicate_vs_w_hs<N / SX_LANES, 1, SX_LANES, N / SX_LANES>(0);
}
template <class T, int N> SX_DEVICE simd<T, N> sx_turn_back(simd<T, N> x)
{
    return x.template replicate_vs_w_hs<SX_LANES, 1, N / SX_LANES, SX_LANES>(0);
}

//: sx_merge
template <class T, int N> SX_DEVICE void sx_merge(simd<T, N> &all, simd<T, N> x, sx_mask mask)
{
    Lanes<u16> words = sx_select(mask, Lanes<u16>(1), Lanes<u16>(0));
    all.merge(x, words.template replicate<N / SX_LANES>() != 0);
}

//: sx_shuffle
template <class T> SX_DEVICE T sx_shuffle(Lanes<T> x, i32 lane)
{
    return x[lane & (SX_LANES - 1)];
}
template <class T> SX_DEVICE Lanes<T> sx_shuffle(Lanes<T> x, Lanes<u16> lanes)
{
    return x.iselect(Lanes<u16>(lanes & u16(SX_LANES - 1)));
}

//: sx_pick
template <class V, class E> SX_DEVICE V sx_pick(E *array, Lanes<i32> index, sx_mask mask)
{
    V x(0);
    for (int lane = 0; lane < SX_LANES; lane++) {
        if (!u16(mask[lane]))
            continue;
        if constexpr (std::is_arithmetic_v<E>)
            x[lane] = array[i32(index[lane])];
        else
            x[lane] = typename E::element_type(array[i32(index[lane])][lane]);
    }
    return x;
}

//: sx_place
template <class V> SX_DEVICE void sx_place(V *array, Lanes<i32> index, sx_mask mask, V x)
{
    for (int lane = 0; lane < SX_LANES; lane++)
        if (u16(mask[lane]))
            array[i32(index[lane])][lane] = typename V::element_type(x[lane]);
}

//: sx_gather sx_scatter sx_read sx_write
template <class T> SX_DEVICE Lanes<T> sx_gather(const T *buffer, Lanes<i64> index, sx_mask mask)
{
#if SX_ON_GPU
    return esimd::gather<T, SX_LANES>(buffer, sx_bits<u64>(index) * u64(sizeof(T)), mask);
#else
    Lanes<T> x(0);
    for (int lane = 0; lane < SX_LANES; lane++)
        if (u16(mask[lane]))
            x[lane] = buffer[i64(index[lane])];
    return x;
#endif
}

template <class T> SX_DEVICE void sx_scatter(T *buffer, Lanes<i64> index, Lanes<T> x, sx_mask mask)
{
#if SX_ON_GPU
    esimd::scatter<T, SX_LANES>(buffer, sx_bits<u64>(index) * u64(sizeof(T)), x, mask);
#else
    for (int lane = 0; lane < SX_LANES; lane++)
        if (u16(mask[lane]))
            buffer[i64(index[lane])] = x[lane];
#endif
}

// A block is read at a multiple of 4 bytes and written at a multiple of 16, or these return false.
template <int ALIGN, class T, int N>
SX_DEVICE bool sx_read(const T *buffer, i64 index, simd<T, N> &x)
{
    if (ALIGN < 4 && u64(buffer + index) % 4)
        return false;
    x.copy_from(buffer + index, esimd::overaligned<4>);
    return true;
}

template <int ALIGN, class T, int N> SX_DEVICE bool sx_write(T *buffer, i64 index, simd<T, N> x)
{
    if (ALIGN < 16 && u64(buffer + index) % 16)
        return false;
    x.copy_to(buffer + index, esimd::overaligned<16>);
    return true;
}

//: sx_slm
template <class T> struct sx_slm {
    u32 start;

    Lanes<u32> at(Lanes<i32> index) const
    {
        return index * u32(sizeof(T)) + start;
    }

    auto gather_four(Lanes<i32> index, sx_mask mask) const
    {
        return esimd::slm_gather_rgba<T, SX_LANES, esimd::rgba_channel_mask::ABGR>(at(index), mask);
    }

    template <auto OP, class U> auto update(Lanes<i32> index, Lanes<U> x, sx_mask mask) const
    {
        return esimd::slm_atomic_update<OP, U, SX_LANES>(at(index), x, mask);
    }
};

// SLM moves at most 4 bytes for each lane, and blocks only at multiples of 16.
template <class T> SX_DEVICE Lanes<T> sx_gather(sx_slm<T> buffer, Lanes<i32> index, sx_mask mask)
{
    const Lanes<u32> at = buffer.at(index);
    if constexpr (sizeof(T) <= 4) {
        return esimd::slm_gather<T, SX_LANES>(at, mask);
    } else {
        simd<u32, 2 * SX_LANES> words;
        words.select<SX_LANES, 2>(0) = esimd::slm_gather<u32, SX_LANES>(at, mask);
        words.select<SX_LANES, 2>(1) = esimd::slm_gather<u32, SX_LANES>(at + 4u, mask);
        return sx_bits<T>(words);
    }
}

template <class T>
SX_DEVICE void sx_scatter(sx_slm<T> buffer, Lanes<i32> index, Lanes<T> x, sx_mask mask)
{
    const Lanes<u32> at = buffer.at(index);
    if constexpr (sizeof(T) <= 4) {
        esimd::slm_scatter<T, SX_LANES>(at, x, mask);
    } else {
        simd<u32, 2 *SX_LANES> words = sx_bits<u32>(x);
        esimd::slm_scatter<u32, SX_LANES>(at, words.select<SX_LANES, 2>(0).read(), mask);
        esimd::slm_scatter<u32, SX_LANES>(at + 4u, words.select<SX_LANES, 2>(1).read(), mask);
    }
}

template <int ALIGN, class T, int N>
SX_DEVICE bool sx_read(sx_slm<T> buffer, i32 index, simd<T, N> &x)
{
    if constexpr (ALIGN >= 16)
        x = esimd::slm_block_load<T, N>(buffer.start + index * sizeof(T), esimd::overaligned<16>);
    return ALIGN >= 16;
}

template <int ALIGN, class T, int N>
SX_DEVICE bool sx_write(sx_slm<T> buffer, i32 index, simd<T, N> x)
{
    if constexpr (ALIGN >= 16)
        esimd::slm_block_store<T, N>(buffer.start + index * sizeof(T), x, esimd::overaligned<16>);
    return ALIGN >= 16;
}

//: sx_load
// N neighbouring elements for each lane.
template <int N, class Buffer, class I> SX_DEVICE auto sx_load(Buffer buffer, I index, sx_mask mask)
{
    using T = typename decltype(sx_gather(buffer, index, mask))::element_type;
    constexpr int RUN = !std::is_pointer_v<Buffer> && sizeof(T) == 4 && N >= 4 ? 4 : 1;
    simd<T, SX_LANES * N> all;
#pragma unroll
    for (int n = 0; n < N; n += RUN) {
        auto part = all.template select<RUN * SX_LANES, 1>(n * SX_LANES);
        if constexpr (RUN == 1)
            part = sx_gather(buffer, I(index + n), mask);
        else
            part = buffer.gather_four(index + n, mask);
    }
    return all;
}

//: sx_store
template <int N, class Buffer, class I, class V>
SX_DEVICE void sx_store(Buffer buffer, I index, V all, sx_mask mask)
{
#pragma unroll
    for (int n = 0; n < N; n++)
        sx_scatter(buffer, I(index + n), sx_element(all, n), mask);
}

//: sx_index
template <class Buffer> using sx_index = std::conditional_t<std::is_pointer_v<Buffer>, i64, i32>;

//: sx_load_block
// Where there is no mask, all lanes run.
template <int N, int ALIGN, class Buffer, class... Mask>
SX_DEVICE auto sx_load_block(Buffer buffer, sx_index<Buffer> first, Mask... mask)
{
    decltype(sx_load<N>(buffer, sx_ramp(first, N), sx_mask(1))) all;
    if ((sx_all(mask) && ...) && sx_read<ALIGN>(buffer, first, all))
        return sx_turn(all);
    return sx_load<N>(buffer, sx_ramp(first, N), (sx_mask(1) & ... & mask));
}

//: sx_store_block
template <int N, int ALIGN, class Buffer, class V, class... Mask>
SX_DEVICE void sx_store_block(Buffer buffer, sx_index<Buffer> first, V all, Mask... mask)
{
    if (!((sx_all(mask) && ...) && sx_write<ALIGN>(buffer, first, sx_turn_back(all))))
        sx_store<N>(buffer, sx_ramp(first, N), all, (sx_mask(1) & ... & mask));
}

//: sx_atomic
enum sx_update { sx_add, sx_bit_or, sx_smin, sx_smax, sx_umin, sx_umax };

template <sx_update OP, class Buffer, class I, class T>
SX_DEVICE Lanes<T> sx_atomic(Buffer buffer, I index, Lanes<T> x, sx_mask mask)
{
#if SX_ON_GPU
    using esimd::atomic_op;
    constexpr atomic_op ops[] = {atomic_op::add,  atomic_op::bit_or, atomic_op::smin,
                                 atomic_op::smax, atomic_op::umin,   atomic_op::umax};
    using U = std::conditional_t<OP == sx_smin || OP == sx_smax, T, std::make_unsigned_t<T>>;
    if constexpr (std::is_pointer_v<Buffer>)
        return esimd::atomic_update<ops[OP], U, SX_LANES>(
            (U *)buffer, sx_bits<u64>(index) * u64(sizeof(T)), sx_bits<U>(x), mask);
    else
        return buffer.template update<ops[OP]>(index, sx_bits<U>(x), mask);
#else
    // The host runs one work-item at a time.
    for (int lane = 0; lane < SX_LANES; lane++) {
        const sx_mask one = mask & (sx_ramp<i32>(0, 1) == lane);
        const Lanes<T> old = sx_gather(buffer, index, one);
        const sx_mask keeps = OP == sx_smin || OP == sx_umin ? old < x : old > x;
        const Lanes<T> joined = OP == sx_add ? old + x : old | x;
        sx_scatter(buffer, index, OP <= sx_bit_or ? joined : sx_select(keeps, old, x), one);
        x.merge(old, one);
    }
    return x;
#endif
}

//: sx_warp_sync
SX_DEVICE void sx_warp_sync()
{
#if SX_ON_GPU
    esimd::fence<esimd::fence_mask::global_coherent_fence | esimd::fence_mask::local_barrier>();
#endif
}

//: sx_product_f16
template <int N>
SX_DEVICE simd<f32, N> sx_product_f16(simd<f32, N> sums, simd<u32, 64> a, simd<u32, N> b)
{
    return esimd::xmx::dpas<8, 8, f32>(sums, sx_bits<sycl::half>(b), sx_bits<sycl::half>(a));
}

//: sx_product_bf16
template <int N>
SX_DEVICE simd<f32, N> sx_product_bf16(simd<f32, N> sums, simd<u32, 64> a, simd<u32, N> b)
{
    using sycl::ext::oneapi::bfloat16;
    return esimd::xmx::dpas<8, 8, f32>(sums, sx_bits<bfloat16>(b), sx_bits<bfloat16>(a));
}

//: sx_saturate
template <class To, class T> SX_DEVICE Lanes<To> sx_saturate(Lanes<T> x)
{
    using Range = std::numeric_limits<To>;
    const sx_mask is_low = x <= T(Range::min()), is_high = x >= T(Range::max());
    Lanes<To> y(sx_select(is_low | is_high | !(x == x), Lanes<T>(0), x));
    y.merge(Lanes<To>(Range::min()), is_low);
    y.merge(Lanes<To>(Range::max()), is_high);
    return y;
}

//: sx_f32_from_f16
SX_DEVICE Lanes<f32> sx_f32_from_f16(Lanes<f16> x)
{
    return sx_bits<sycl::half>(x);
}

//: sx_f16_from_f32
SX_DEVICE Lanes<f16> sx_f16_from_f32(Lanes<f32> x)
{
    return sx_bits<f16>(Lanes<sycl::half>(x));
}

//: sx_f32_from_bf16
SX_DEVICE Lanes<f32> sx_f32_from_bf16(Lanes<bf16> x)
{
    return sx_bits<f32>(Lanes<u32>(x) << 16u);
}

//: sx_bf16_from_f32
SX_DEVICE Lanes<bf16> sx_bf16_from_f32(Lanes<f32> x)
{
    const Lanes<u32> bits = sx_bits<u32>(x);
    const Lanes<bf16> nearest = (bits + 0x7fffu + (bits >> 16u & 1u)) >> 16u;
    return sx_select(x == x, nearest, Lanes<bf16>(0x7fc0));
}

//: sx_words sx_sign
template <class T> using sx_word = std::conditional_t<sizeof(T) == 4, u32, u64>;
template <class T> constexpr sx_word<T> sx_sign = sx_word<T>(1) << (8 * sizeof(T) - 1);
template <class T> SX_DEVICE auto sx_words(Lanes<T> x)
{
    return sx_bits<sx_word<T>>(x);
}

//: sx_min
// Equal floats differ at most in sign.
template <class V> SX_DEVICE V sx_min(V x, V y)
{
    using T = typename V::element_type;
    if constexpr (std::is_integral_v<T>)
        return sx_select(x < y, x, y);
    else
        return sx_select(x == y, sx_bits<T>(sx_words(x) | sx_words(y)),
                         sx_select((x < y) | !(y == y), x, y));
}

//: sx_max
template <class V> SX_DEVICE V sx_max(V x, V y)
{
    using T = typename V::element_type;
    if constexpr (std::is_integral_v<T>)
        return sx_select(x > y, x, y);
    else
        return sx_select(x == y, sx_bits<T>(sx_words(x) & sx_words(y)),
                         sx_select((x > y) | !(y == y), x, y));
}

//: sx_abs
template <class T> SX_DEVICE Lanes<T> sx_abs(Lanes<T> x)
{
    if constexpr (std::is_integral_v<T>)
        return sx_select(x < 0, Lanes<T>(0 - x), x);
    else
        return sx_bits<T>(sx_words(x) & ~sx_sign<T>);
}

//: sx_negate
template <class T> SX_DEVICE Lanes<T> sx_negate(Lanes<T> x)
{
    return sx_bits<T>(sx_words(x) ^ sx_sign<T>);
}

//: sx_copysign
// As bitwise operations it would be recognised, and become a call that the GPU's compiler lacks.
template <class T> SX_DEVICE Lanes<T> sx_copysign(Lanes<T> x, Lanes<T> y)
{
    return sx_select(sx_words(y) >= sx_sign<T>, sx_negate(sx_abs(x)), sx_abs(x));
}

//: sx_isnan
template <class V> SX_DEVICE sx_mask sx_isnan(V x)
{
    return !(x == x);
}

//: sx_isinf
template <class T> SX_DEVICE sx_mask sx_isinf(Lanes<T> x)
{
    return sx_abs(x) == std::numeric_limits<T>::infinity();
}

//: sx_isfinite
template <class T> SX_DEVICE sx_mask sx_isfinite(Lanes<T> x)
{
    return sx_abs(x) < std::numeric_limits<T>::infinity();
}

//: sx_div
template <class V> SX_DEVICE V sx_div(V x, V y)
{
    return esimd::div_ieee(x, y);
}

//: sx_sqrt
template <class V> SX_DEVICE V sx_sqrt(V x)
{
    return esimd::sqrt_ieee(x);
}

//: sx_rough_div
// It multiplies by a reciprocal, which must be a normal number.
template <class V> SX_DEVICE V sx_rough_div(V x, V y)
{
    const V size = sx_abs(y);
    const V scale =
        sx_select(size > 0x1p96f, V(0x1p-32f), sx_select(size < 0x1p-96f, V(0x1p32f), V(1)));
    return x / (y * scale) * scale;
}

//: sx_rough_sqrt
template <class V> SX_DEVICE V sx_rough_sqrt(V x)
{
    return esimd::sqrt(x);
}

//: sx_builtin_sqrt sx_builtin_trunc sx_fma sx_exp sx_log sx_log10 sx_pow
//: sx_sin sx_cos sx_tan sx_asin sx_acos sx_atan sx_atan2
// The GPU's compiler has these of OpenCL's functions, which are far more accurate than ESIMD's.
#if SX_ON_GPU
#define SX_BUILTIN(name) V(__spirv_ocl_##name(x.data(), more.data()...))
#else
#define SX_BUILTIN(name) sx_each(SX_FUNCTION(std::name), x, more...)
#endif
#define SX_DEFINE(ours, name)                                                                      \
    template <class V, class... More> SX_DEVICE V ours(V x, More... more)                          \
    {                                                                                              \
        return SX_BUILTIN(name);                                                                   \
    }
SX_DEFINE(sx_builtin_sqrt, sqrt)
SX_DEFINE(sx_builtin_trunc, trunc)
SX_DEFINE(sx_fma, fma)
SX_DEFINE(sx_exp, exp)
SX_DEFINE(sx_log, log)
SX_DEFINE(sx_log10, log10)
SX_DEFINE(sx_pow, pow)
SX_DEFINE(sx_sin, sin)
SX_DEFINE(sx_cos, cos)
SX_DEFINE(sx_tan, tan)
SX_DEFINE(sx_asin, asin)
SX_DEFINE(sx_acos, acos)
SX_DEFINE(sx_atan, atan)
SX_DEFINE(sx_atan2, atan2)

//: sx_rsqrt
template <class V> SX_DEVICE V sx_rsqrt(V x)
{
    return V(1) / sx_builtin_sqrt(x);
}

//: sx_trunc
template <class V> SX_DEVICE V sx_trunc(V x)
{
    if constexpr (sizeof(typename V::element_type) == 4)
        return sx_builtin_trunc(x);
    else
        return sx_select(sx_abs(x) < 0x1p52, sx_copysign(V(sx_saturate<i64>(x)), x), x);
}

//: sx_floor
template <class V> SX_DEVICE V sx_floor(V x)
{
    const V whole = sx_trunc(x);
    return sx_select(whole > x, whole - V(1), whole);
}

//: sx_ceil
template <class V> SX_DEVICE V sx_ceil(V x)
{
    const V whole = sx_trunc(x);
    return sx_select(whole < x, whole + V(1), whole);
}

//: sx_round
template <class V> SX_DEVICE V sx_round(V x)
{
    const V whole = sx_trunc(x);
    return sx_select(sx_abs(x - whole) >= V(0.5), whole + sx_copysign(V(1), x), whole);
}

//: sx_rint
template <class V> SX_DEVICE V sx_rint(V x)
{
    const V away = sx_round(x), even = sx_round(x * V(0.5)) * V(2);
    return sx_select(sx_abs(x - away) == V(0.5), even, away);
}

//: sx_fdim
template <class V> SX_DEVICE V sx_fdim(V x, V y)
{
    return sx_select(x <= y, V(0), x - y);
}

//: sx_hypot
template <class V> SX_DEVICE V sx_hypot(V x, V y)
{
    const V large = sx_max(sx_abs(x), sx_abs(y)), small = sx_min(sx_abs(x), sx_abs(y));
    const V ratio = small / large, length = large * sx_builtin_sqrt(ratio * ratio + V(1));
    const V number = sx_select((x == x) & (y == y), sx_select(small == V(0), large, length), x + y);
    return sx_select(sx_isinf(large), large, number);
}

//: sx_exp2
template <class V> SX_DEVICE V sx_exp2(V x)
{
    return sx_pow(V(2), x);
}

//: sx_log2
template <class V> SX_DEVICE V sx_log2(V x)
{
    return sx_log(x) * V(1.4426950408889634);
}

//: sx_log1p
// As Kahan showed, the error of rounding u cancels in the quotient.
template <class V> SX_DEVICE V sx_log1p(V x)
{
    const V u = x + V(1), correction = sx_select(x > V(0x1p60), V(1), x / (u - V(1)));
    return sx_select(u == V(1), x, sx_log(u) * correction);
}

//: sx_expm1
template <class V> SX_DEVICE V sx_expm1(V x)
{
    const V u = sx_exp(x), correction = sx_select(sx_abs(x) < V(1), x / sx_log(u), V(1));
    return sx_select(u == V(1), x, (u - V(1)) * correction);
}

//: sx_tanh
template <class V> SX_DEVICE V sx_tanh(V x)
{
    const V less = sx_expm1(sx_abs(x) * V(-2));
    return sx_copysign(less / (less + V(2)), x);
}

//: sx_cosh
template <class V> SX_DEVICE V sx_cosh(V x)
{
    const V root = sx_exp(sx_abs(x) * V(0.5)), half = root * V(0.5) * root;
    return half + V(0.25) / half;
}

//: sx_sinh
template <class V> SX_DEVICE V sx_sinh(V x)
{
    return sx_cosh(x) * sx_tanh(x);
}
