// The constants of the maths functions, for float and double.
//
// Each NAME_TERMS is a minimax polynomial P, lowest power first, with z = x * x:
//
//     EXP       exp(x) = 1 + x + z P(x)                                  |x| <= ln(2) / 2
//     EXP2      exp2(x) = 1 + x P(x)                                     |x| <= 1/2
//     SINH      sinh(x) = x + x z P(z)                                   |x| <= 1
//     LOG       log(1 + x) = x + z P(x)                                  1 + x within sqrt(2) of 1
//     ATANH     2 atanh(x) = 2 x + x z (2/3 + z P(z))                    |x| <= 3 - 2 sqrt(2)
//     SIN       sin(x) = x + x z P(z)                                    |x| <= 1.02 pi / 4
//     COS       cos(x) = 1 + z P(z)                                      the same
//     ASIN      asin(x) = x + x z P(z)                                   |x| <= 1/2
//     ATAN      atan(x) = x + x z P(z)                                   |x| <= 1
//     ERF       erf(x) = x + x P(z)                                      |x| <= 1
//     ERFC      erfc(x) = exp(-z) P((x - 4) / (x + 4)) / (1 + 2 x)       0 <= x <= ERFC_LIMIT
//     LGAMMA    lgamma(2 + x) = x P(x)                                   |x| <= 1/4
//     STIRLING  lgamma(x) = (x - 1/2) (log(x) - 1) + STIRLING_BASE + P(1 / z) / x       x >= 8
//
// They were fitted in 70 digits, rounding one coefficient at a time and refitting the rest. NAME_2
// and NAME_3 are what rounding took from the constant NAME.

#pragma once

#if BITS == 32

#define LN2 0x1.62e43p-1f
#define LN2_2 (-0x1.05c61p-29f)
#define LN10 0x1.26bb1cp1f
#define LN10_2 (-0x1.12aabap-25f)
#define LOG2E 0x1.715476p0f
#define LOG2E_2 0x1.4ae0cp-26f
#define LOG10E 0x1.bcb7b2p-2f
#define LOG10E_2 (-0x1.5b235ep-27f)
#define HALF_PI 0x1.921fb6p0f
#define HALF_PI_2 (-0x1.777a5cp-25f)
#define HALF_PI_3 (-0x1.ee59dap-50f)
#define TWO_THIRDS 0x1.555556p-1f
#define TWO_THIRDS_2 (-0x1.555556p-26f)
#define STIRLING_BASE 0x1.acfe3ap-2f
#define STIRLING_BASE_2 (-0x1.e6d052p-27f)
#define LOG_PI 0x1.250d04p0f
#define LOG_PI_2 0x1.1cf438p-25f
#define ERFC_LIMIT 10.5f

#define EXP_TERMS 0x1.fffffep-2f, 0x1.5554aep-3f, 0x1.555714p-5f, 0x1.122912p-7f, 0x1.6b76f6p-10f
#define EXP2_TERMS                                                                                 \
    0x1.62e43p-1f, 0x1.ebfbd6p-3f, 0x1.c6af74p-5f, 0x1.3b31fcp-7f, 0x1.5f0ca2p-10f, 0x1.3ec206p-13f
#define SINH_TERMS 0x1.55559ap-3f, 0x1.10f6fap-7f, 0x1.ab5438p-13f
#define LOG_TERMS                                                                                  \
    -0x1.fffff8p-2f, 0x1.55555p-2f, -0x1.000432p-2f, 0x1.99a412p-3f, -0x1.5425bcp-3f,              \
        0x1.226eep-3f, -0x1.0f40fap-3f, 0x1.085a9ep-3f, -0x1.382fd6p-4f
#define ATANH_TERMS 0x1.999ap-2f, 0x1.24527ap-2f, 0x1.dfa302p-3f
#define SIN_TERMS -0x1.555544p-3f, 0x1.1106bp-7f, -0x1.99100cp-13f
#define COS_TERMS -0x1p-1f, 0x1.555548p-5f, -0x1.6c0b04p-10f, 0x1.99989cp-16f
#define ASIN_TERMS 0x1.5555cap-3f, 0x1.33016cp-4f, 0x1.7489e2p-5f, 0x1.8bb88ep-6f, 0x1.59c98p-5f
#define ATAN_TERMS                                                                                 \
    -0x1.5554dcp-2f, 0x1.9978ecp-3f, -0x1.230a96p-3f, 0x1.b4dedcp-4f, -0x1.355186p-4f,             \
        0x1.61f11ap-5f, -0x1.0c1be6p-6f, 0x1.7eb104p-9f
#define ERF_TERMS                                                                                  \
    0x1.06eba8p-3f, -0x1.81273ep-2f, 0x1.ce2cf2p-4f, -0x1.b7f88cp-6f, 0x1.54017p-8f,               \
        -0x1.a3d7ecp-11f, 0x1.4916f2p-14f
#define ERFC_TERMS                                                                                 \
    0x1.3ba592p0f, -0x1.1df12p-3f, 0x1.f7fbfep-7f, 0x1.16c61ap-4f, -0x1.9e1088p-4f,                \
        0x1.813c2ep-4f, -0x1.0d4c6p-4f, 0x1.2ac5fap-5f, -0x1.290c0ap-6f, 0x1.235bfcp-8f
#define LGAMMA_TERMS                                                                               \
    0x1.b0ee6p-2f, 0x1.4a34cep-2f, -0x1.13df24p-4f, 0x1.51283cp-6f, -0x1.e5b0e4p-8f,               \
        0x1.832b38p-9f, -0x1.00b476p-10f
#define STIRLING_TERMS 0x1.555546p-4f, -0x1.6a1b44p-9f

// The binary digits of 2 / pi, after a word of zeros.
#define TWO_OVER_PI_WORDS                                                                          \
    0x00000000, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab

#else

#define LN2 0x1.62e42fefa39efp-1
#define LN2_2 0x1.abc9e3b39803fp-56
#define LN10 0x1.26bb1bbb55516p1
#define LN10_2 (-0x1.f48ad494ea3e9p-53)
#define LOG2E 0x1.71547652b82fep0
#define LOG2E_2 0x1.777d0ffda0d24p-56
#define LOG10E 0x1.bcb7b1526e50ep-2
#define LOG10E_2 0x1.95355baaafad3p-57
#define HALF_PI 0x1.921fb54442d18p0
#define HALF_PI_2 0x1.1a62633145c07p-54
#define HALF_PI_3 (-0x1.f1976b7ed8fbcp-110)
#define TWO_THIRDS 0x1.5555555555555p-1
#define TWO_THIRDS_2 0x1.5555555555555p-55
#define STIRLING_BASE 0x1.acfe390c97d69p-2
#define STIRLING_BASE_2 0x1.3494bc9001442p-56
#define LOG_PI 0x1.250d048e7a1bdp0
#define LOG_PI_2 0x1.7abf2ad8d5088p-57
#define ERFC_LIMIT 28.0

#define EXP_TERMS                                                                                  \
    0x1.0000000000005p-1, 0x1.555555555553ep-3, 0x1.55555555520c2p-5, 0x1.1111111117c26p-7,        \
        0x1.6c16c17f4cadep-10, 0x1.a01a017c1b265p-13, 0x1.a019a6324b8ddp-16,                       \
        0x1.71de776d49757p-19, 0x1.28a30eb836b05p-22, 0x1.ae87594c3edd1p-26
#define EXP2_TERMS                                                                                 \
    0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a4p-3, 0x1.c6b08d704a127p-5, 0x1.3b2ab6fba01b2p-7,        \
        0x1.5d87fe78a0019p-10, 0x1.4309130ebe978p-13, 0x1.ffcbfc5e6574p-17, 0x1.62bfc7d7e1a6fp-20, \
        0x1.b5253556cb3c8p-24, 0x1.e61af3bc24b3ep-28, 0x1.e9557a37376bdp-32
#define SINH_TERMS                                                                                 \
    0x1.5555555555556p-3, 0x1.111111111104p-7, 0x1.a01a01a0318c4p-13, 0x1.71de3a40584dep-19,       \
        0x1.ae646b4b3abbcp-26, 0x1.6118e074b1f94p-33, 0x1.b52e64da8854ep-41
#define ATANH_TERMS                                                                                \
    0x1.9999999999b33p-2, 0x1.2492492457798p-2, 0x1.c71c722deb99ap-3, 0x1.745ce9b4488f8p-3,        \
        0x1.3b1ef4c80db91p-3, 0x1.0f7f1825f3079p-3, 0x1.0e4a7925e2a5cp-3
#define SIN_TERMS                                                                                  \
    -0x1.5555555555546p-3, 0x1.111111110f3a9p-7, -0x1.a01a019b6eefcp-13, 0x1.71de34e531825p-19,    \
        -0x1.ae5df0332520fp-26, 0x1.5d700713fdde7p-33
#define COS_TERMS                                                                                  \
    -0x1p-1, 0x1.5555555555547p-5, -0x1.6c16c16c147d4p-10, 0x1.a01a019bc7a96p-16,                  \
        -0x1.27e4f764f6c2dp-22, 0x1.1ee97e0b6613dp-29, -0x1.8f76b7405d197p-37
#define ASIN_TERMS                                                                                 \
    0x1.5555555555387p-3, 0x1.333333336f83cp-4, 0x1.6db6db41d83d2p-5, 0x1.f1c72c6ba7e13p-6,        \
        0x1.6e89efa4e3af1p-6, 0x1.1c6c251640cp-6, 0x1.c6f8b39ebebd9p-7, 0x1.8ee33fe73bc2cp-7,      \
        0x1.aabfdb059bdb5p-8, 0x1.40a98c4cb8af5p-6, -0x1.0ae7d00b0d849p-6, 0x1.05c9eb927870ap-5
#define ATAN_TERMS                                                                                 \
    -0x1.5555555555525p-2, 0x1.99999999954bap-3, -0x1.249249237c6bbp-3, 0x1.c71c717f39b7cp-4,      \
        -0x1.745d11a52acebp-4, 0x1.3b136636c48cap-4, -0x1.110e4e33120d1p-4, 0x1.e1bb8554e5074p-5,  \
        -0x1.ae5de6b445c8cp-5, 0x1.82d910403a997p-5, -0x1.599f81569dcefp-5, 0x1.2c25816fc7eccp-5,  \
        -0x1.e9dec281fba49p-6, 0x1.681c15bd6934ep-6, -0x1.c7538b9e63e7bp-7, 0x1.d7657b739d414p-8,  \
        -0x1.79e4f37cfde25p-9, 0x1.b38511d756f46p-11, -0x1.3ed1bba9d1604p-13,                      \
        0x1.bb4e878415ea8p-17
#define ERF_TERMS                                                                                  \
    0x1.06eba8214db68p-3, -0x1.812746b0379b2p-2, 0x1.ce2f21a0408cfp-4, -0x1.b82ce311edfd1p-6,      \
        0x1.565bccf7e08f5p-8, -0x1.c02db0144abeep-11, 0x1.f9a2b74d0cd39p-14,                       \
        -0x1.f4ca1fcc0e589p-17, 0x1.b97e3f26c6a8cp-20, -0x1.5bfe57833f208p-23,                     \
        0x1.d6e30a7b87744p-27, -0x1.ab1352f4fbfdap-31
#define ERFC_TERMS                                                                                 \
    0x1.3ba5916e9fd7fp0, -0x1.1df1ad154a29cp-3, 0x1.f7f5df66fcb24p-7, 0x1.16ecefcfa601ap-4,        \
        -0x1.9ddb23c3e5695p-4, 0x1.7fee004df780ap-4, -0x1.0fb06dfe8c2c7p-4, 0x1.3079edf9cee2ep-5,  \
        -0x1.096238796f33cp-6, 0x1.49c671a1ed534p-8, -0x1.8d4aa48ef944fp-11,                       \
        -0x1.a1de918e07faap-13, 0x1.3be10f6762492p-13, -0x1.9968198bcd99dp-16,                     \
        -0x1.78b015689454ap-17, 0x1.7f9d2f303d868p-18, 0x1.4554204cbb52ep-22,                      \
        -0x1.bf14554bab5b8p-21, 0x1.09bb44e7fcdb5p-24, 0x1.e6c7e13753d73p-24,                      \
        -0x1.0e742ed7864f2p-27, -0x1.bd4b917a320cep-27, -0x1.ae95c14859d2fp-30
#define LGAMMA_TERMS                                                                               \
    0x1.b0ee6072093cep-2, 0x1.4a34cc4a60fa6p-2, -0x1.13e001a557519p-4, 0x1.51322ac7d87b6p-6,       \
        -0x1.e404fc223cdc6p-8, 0x1.7add6ead88791p-9, -0x1.38ac5b50f5683p-10,                       \
        0x1.0b36af390063fp-11, -0x1.d3fe644b46f97p-13, 0x1.a128678e87693p-14,                      \
        -0x1.787fb471a2483p-15, 0x1.57c148e032bcp-16, -0x1.4cd93f7fa18fbp-17,                      \
        0x1.33f6e084971cfp-18
#define STIRLING_TERMS                                                                             \
    0x1.5555555555555p-4, -0x1.6c16c16c10b12p-9, 0x1.a01a015eda563p-11, -0x1.38133306ca944p-11,    \
        0x1.b92152a728cb4p-11, -0x1.ee7844b75f1e7p-10, 0x1.46b04707b1154p-8

#define TWO_OVER_PI_WORDS                                                                          \
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,                \
        0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,            \
        0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,            \
        0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,            \
        0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab

#endif
