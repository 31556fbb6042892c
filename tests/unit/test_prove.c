// What the proofs accept, and what they refuse under which name. tests/error checks the wording.

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "analysis/prove.h"
#include "lang/module.h"

typedef struct {
    const char *refusal; // NULL if the kernel is sound and provable
    const char *text;    // what follows "kernel k"
} Case;

#define OK NULL
#define STRAY "[out-of-bounds]"
#define TWICE "[defined-twice]"
#define NEVER "[never-defined]"
#define EARLY "[read-before-definition]"
#define UNSURE "[cannot-prove]"
#define OVERFLOW "[index-overflow]"

// O[i] = value, for each i in 0..N
#define MAP(inputs, value)                                                                         \
    "(A: f32[N], " inputs ") -> (O: f32[N]) { for i in 0..N { O[i] = " value " } }"
#define BODY(inputs, body) "(A: f32[N], " inputs ") -> (O: f32[N]) { " body " }"

// The second half of each block starts `gap` after the first.
#define BUTTERFLIES(gap)                                                                           \
    "(A: f32[64]) -> (O: f32[1]) { for i in 0..64 { X[0, i] = A[i] }"                              \
    "for s in 0..6 { let h = 1 << s  for b in 0..32 / h, j in 0..h { let t = 2 * h * b + j "       \
    "X[s + 1, t] = X[s, t] + X[s, t + h]  X[s + 1, t + " gap "] = X[s, t] } } O[0] = X[6, 63] }"

// clang-format off
static const Case bounds[] = {
    {OK, MAP("", "A[N - 1 - i]")},
    {STRAY, MAP("", "A[N - i]")},
    {OK, MAP("", "A[max(i - 1, 0)] + A[min(i + 1, N - 1)] + A[abs(i - 0)]")},
    {OK, MAP("", "A[(i - 1) % N] + A[(i * i) % N] + A[i / N]")},
    {STRAY, MAP("B: f32[M]", "B[i % M]")},
    {STRAY, MAP("", "A[i % (N + 1) + 1]")},
    {OK, MAP("", "(i ^ 1) < N ? A[i ^ 1] : A[i & ~1]")},
    {STRAY, MAP("", "A[i ^ 1]")},
    {OK, MAP("", "A[i >> 1] + A[i & (N - 1)]")},
    {STRAY, MAP("", "A[i << 1]")},
    {STRAY, MAP("", "A[(i - 1) / 2]")},
    {OK, MAP("", "i > 0 && A[i - 1] > 0 || i == N - 1 || A[i + 1] > 0 ? 1 : 0")},
    {STRAY, MAP("", "A[i - 1] > 0 && i > 0 ? 1 : 0")},
    {STRAY, BODY("", "for i in 0..N { let a = A[i + 1]  O[i] = i + 1 < N ? a : 0 }")},
    {STRAY, MAP("", "sum(A[k] for k in 0..=i + 1)")},
    {STRAY, MAP("", "A[i .. i + 2].x")},
    {OK, MAP("B: f32[4]", "B[0 .. 4][i % 4]")},
    {STRAY, MAP("B: f32[4]", "B[0 .. 4][i % 5]")},
    {"[negative-extent]", "(A: f32[N]) -> (O: f32[N - 1]) { for i in 1..N { O[i - 1] = A[i] } }"},
    {OK, "(n: i32) -> (O: f32[n]) { for i in 0..n { O[i] = 1 } }"},
    {"[impossible-requirement]", BODY("", "require N < 0  for i in 0..N { O[i] = 1 }")},
};

static const Case data[] = {
    {OK, MAP("j: i32[N] in 0..N", "A[j[j[i]]]")},
    {STRAY, MAP("j: i32[N] in 0..=N", "A[j[i]]")},
    {STRAY, MAP("j: i32[N]", "A[j[i]]")},
    {OK, MAP("j: i32[N]", "0 <= j[i] && j[i] < N ? A[j[i]] : 0")},
    {OK, MAP("j: i64[N]", "0 <= j[i] && j[i] < N ? A[j[i]] : 0")},
    {STRAY, MAP("j: i32[N]", "0 <= j[0] && j[0] < N ? A[j[i]] : 0")},
    {OK, MAP("j: i32[N]", "i == 0 && 0 <= j[0] && j[0] < N ? A[j[i]] : 0")},
    {OK, MAP("j: i32[N]", "A[j[i] % N]")},
    {OK, MAP("c: u8[N], T: f32[256]", "T[c[i]]")},
    {STRAY, MAP("c: u8[N], T: f32[255]", "T[c[i]]")},
    {STRAY, MAP("c: i8[N], T: f32[256]", "T[c[i]]")},
    {OK, MAP("T: f32[256]", "T[u8(A[i])] + T[u8(i)]")},
    {OK, MAP("c: u8[N], T: f32[16]", "T[c[i] >> 4] + T[c[i] & 15]")},
    {UNSURE, MAP("", "A[i32(A[i])]")},
    {STRAY, MAP("c: i8[N] in 0..=127, T: f32[200]", "T[i32(c[i] + 1)]")},
    {OK, MAP("c: i8[N] in 0..=127, T: f32[200]", "T[i32(c[i]) + 1]")},
    {STRAY, MAP("c: u8[N], T: f32[10]", "c[i] - 1 >= 0 && c[i] < 10 ? T[i32(c[i]) - 1] : 0")},
    // An empty input's range may be empty, so it says nothing of the sizes.
    {STRAY, MAP("B: f32[M], j: i32[P] in 0..M", "B[P > 0 ? j[0] : 0]")},
    {OK, MAP("s: i32 in 0..N", "A[s]")},
    {STRAY, MAP("s: i32", "A[s]")},
    {OK, MAP("at: i32[N + 1] in 0..=E, v: f32[E], c: i32[E] in 0..N",
             "sum(v[e] * A[c[e]] for e in at[i]..at[i + 1])")},
};

static const Case products[] = {
    {OK, "(A: f32[H, W], B: f32[H * W]) -> (O: f32[H, W]) {"
         "for i in 0..H, j in 0..W { O[i, j] = B[i * W + j] + B[j * H + i] } }"},
    {STRAY, "(A: f32[H, W], B: f32[H * W]) -> (O: f32[H, W]) {"
            "for i in 0..H, j in 0..W { O[i, j] = B[i * H + j] } }"},
    {OK, "(A: f32[H, W]) -> (O: f32[H * W]) { for i in 0..H, j in 0..W { O[i * W + j] = A[i, j] } }"},
    {NEVER, "(A: f32[H, W]) -> (O: f32[H * W]) { for i in 0..H, j in 1..W { O[i * W + j] = A[i, j] } }"},
    {TWICE, "(A: f32[H, W]) -> (O: f32[H * W + 1]) { for i in 0..H, j in 0..=W { O[i * W + j] = 1 } }"},
    {OK, "(A: f32[H, W]) -> (O: f32[H * W]) { for t in 0..H * W { O[t] = A[t / W, t % W] } }"},
    {OK, "(A: f32[H, W]) -> (O: f32[H, W]) { for t in 0..H * W { O[t / W, t % W] = f32(t) } }"},
    {OK, "(A: f32[N, H, W]) -> (O: f32[N * H * W]) {"
         "for n in 0..N, i in 0..H, j in 0..W { O[(n * H + i) * W + j] = A[n, i, j] } }"},
    {OK, "(A: f32[N, H, W]) -> (O: f32[N * H * W]) {"
         "for n in 0..N, i in 0..H, j in 0..W { O[n * H * W + i * W + j] = A[n, i, j] } }"},
    {OK, "(A: f32[N, H, W]) -> (O: f32[N * H * W]) {"
         "for t in 0..N * H * W { O[t] = A[t / (H * W), t / W % H, t % W] } }"},
    {OK, "(A: f32[M, N], B: f32[P, Q]) -> (O: f32[M * P, N * Q]) {"
         "for i in 0..M, j in 0..N, p in 0..P, q in 0..Q { O[i * P + p, j * Q + q] = A[i, j] * B[p, q] } }"},
    {OK, "(I: f32[T], K: f32[G, D, C]) -> (O: f32[G * D]) { require T == G * C "
         "for g in 0..G, d in 0..D { O[g * D + d] = sum(I[g * C + c] * K[g, d, c] for c in 0..C) } }"},
    {OK, "(Q: f32[H], K: f32[G]) -> (O: f32[H]) { require G >= 1 && H % G == 0 "
         "for h in 0..H { O[h] = Q[h] * K[h / (H / G)] } }"},
    {OK, "(A: f32[N], K: f32[R], s: i32 in 1..=8) -> (O: f32[M]) { require N >= R let M = (N - R) / s + 1 "
         "for i in 0..M { O[i] = sum(A[i * s + r] * K[r] for r in 0..R) } }"},
    {OK, "(A: f32[N], K: f32[R], s: i32, d: i32) -> (O: f32[M]) {"
         "require s >= 1 && d >= 1 && R >= 1 && N > d * (R - 1) let M = (N - d * (R - 1) - 1) / s + 1 "
         "for i in 0..M { O[i] = sum(A[i * s + r * d] * K[r] for r in 0..R) } }"},
    {OK, "(A: f32[N], B: f32[M]) -> (O: f32[M]) { require N >= 1 for i in 0..M { O[i] = A[i * N / M] } }"},
    {OK, "(A: f32[N], P: f32[N * (N + 1) / 2]) -> (O: f32[N]) {"
         "for i in 0..N { O[i] = sum(P[i * (i + 1) / 2 + j] for j in 0..=i) } }"},
    {OK, "(A: f32[64]) -> (O: f32[1]) { for i in 0..64 { X[0, i] = A[i] }"
         "for s in 0..6, i in 0..32 >> s { X[s + 1, i] = X[s, 2 * i] + X[s, 2 * i + 1] } O[0] = X[6, 0] }"},
    {OK, BUTTERFLIES("h")},
    {EARLY, BUTTERFLIES("1")},
    {OK, BODY("s: i32", "for i in 0..N { O[(i + s) % N] = A[i] }")},
    {OK, "(A: f32[H, W]) -> (O: f32[H, W]) { for i in 0..H, j in 0..W { X[i * W + j] = A[i, j] }"
         "for i in 0..H, j in 0..W { O[i, j] = X[j * H + i] } }"},
    {OK, "(A: f32[64]) -> (O: f32[6, 64]) { for s in 0..6, i in 0..64 { O[s, i] = A[i ^ (1 << s)] + A[1 << s] } }"},
    {STRAY, "(A: f32[64]) -> (O: f32[7]) { for s in 0..7 { O[s] = A[1 << s] } }"},
    {OK, "(A: f32[512]) -> (O: f32[10, 1024]) { for s in 0..10, o in 0..1024 {"
         "let span = 1 << s  O[s, o] = A[o / (2 * span) * span + o % span] } }"},
    {OK, BODY("", "for i in 0..N { X[0, i] = A[i] } for s in 0..20, i in 0..N {"
                  "X[s + 1, i] = X[s, i] + (i >= 1 << s ? X[s, i - (1 << s)] : 0) } for i in 0..N { O[i] = X[20, i] }")},
};

static const Case definitions[] = {
    {TWICE, BODY("", "for i in 0..N, k in 0..N { O[i] = A[k] }")},
    {TWICE, BODY("", "for i in 0..N { O[i] = 0 when i <= 3  O[i] = 1 when i >= 3 }")},
    {NEVER, BODY("", "for i in 0..N { O[i] = 0 when i < 3  O[i] = 1 when i > 3 }")},
    {NEVER, BODY("", "for i in 0..N / 2 { O[2 * i .. 2 * i + 2] = A[2 * i .. 2 * i + 2] }")},
    {TWICE, BODY("", "for i in 0..N - 1 { O[i .. i + 2] = A[i .. i + 2] }")},
    {EARLY, MAP("", "O[i]")},
    {EARLY, MAP("", "i + 1 < N ? O[i + 1] : 0")},
    {EARLY, BODY("", "for i in 0..N { O[i] = X[i]  X[i]: f32 = A[i] }")},
    {EARLY, BODY("", "for i in 0..N { X[i]: f32 = X[i - 1]  O[i] = X[i] }")},
    {OK, BODY("", "for i in 0..N { O[N - 1 - i] = i == 0 ? 0 : O[N - i] }")},
    {OK, BODY("", "for i in 0..N { O[i] = 0 when A[i] > 0  O[i] = 1 when !(A[i] > 0) }")},
    {NEVER, BODY("", "for i in 0..N { O[i] = 0 when A[i] > 0  O[i] = 1 when A[i] <= 0 }")},
    {OK, BODY("", "for i in 0..N { O[i] = 0 when A[i] > 1  O[i] = 1 when A[i] < -1 "
                  "O[i] = 2 when A[i] >= -1 && A[i] <= 1 || isnan(A[i]) }")},
    {OK, BODY("", "for i in 0..N { O[i] = 0 when exp(A[i]) > 2 } for j in 0..N { O[j] = 1 when !(exp(A[j]) > 2) }")},
    {OK, BODY("", "for i in 0..N { let c = sum(A[k] for k in 0..i) > 0  O[i] = 0 when c  O[i] = 1 when !c }")},
    {OK, BODY("c: bool[N]", "for i in 0..N { X[i] = A[i] when c[i]  O[i] = c[i] ? X[i] : 0 }")},
    {EARLY, BODY("c: bool[N]", "for i in 0..N { X[i] = A[i] when c[i]  O[i] = c[0] ? X[i] : 0 }")},
    {TWICE, BODY("c: bool[N]", "for i in 0..N { O[i] = 0 when c[i]  O[i] = 1 when !c[0] }")},
    {TWICE, BODY("j: i32[N] in 0..N", "for i in 0..N { O[j[i]] = A[i] }")},
    {OK, BODY("j: i32[N] in 0..N", "for i in 0..N { X[i] = A[i] } for i in 0..N { O[i] = X[j[i]] }")},
    {EARLY, BODY("j: i32[N] in 0..N", "for i in 0..N { X[i] = A[i]  O[i] = X[j[i]] }")},
    {OK, "(A: f32[P, L], n: i32[P] in 0..=L) -> (O: f32[P, L]) {"
         "for p in 0..P, j in 0..n[p] { O[p, j] = A[p, j] } for q in 0..P, j in n[q]..L { O[q, j] = 0 } }"},
    {NEVER, "(A: f32[P, L], n: i32[P] in 0..=L) -> (O: f32[P, L]) { for p in 0..P, j in 0..n[p] { O[p, j] = 1 } }"},
    {OK, BODY("n: i32[N] in 1..=9", "for p in 0..N, j in 0..n[p] { X[p, j] = A[p]  O[p] = X[p, j] when j == n[p] - 1 }")},
    // The row before may be shorter than this one.
    {EARLY, BODY("n: i32[N] in 1..=9", "for p in 0..N { for j in 0..n[p] { X[p, j] = p == 0 ? A[p] : X[p - 1, j] } O[p] = X[p, 0] }")},
    {OK, BODY("n: i32[N] in 1..=9", "for p in 0..N { for j in 0..n[p] { X[p, j] = p == 0 ? A[p] : X[p - 1, 0] } O[p] = X[p, 0] }")},
    {OK, BODY("n: i32[N] in 1..=9", "for p in 0..N { for j in 0..n[p] {"
              "X[p, j] = p == 0 || j >= n[p - 1] ? A[p] : X[p - 1, j] } O[p] = X[p, 0] }")},
};

static const Case overflows[] = {
    {OVERFLOW, MAP("", "A[(i * 4611686018427387904) % N]")},
    {OVERFLOW, MAP("j: i64[N]", "j[i] + i >= 0 && j[i] + i < N ? A[j[i] + i] : 0")},
    {OK, MAP("j: i32[N]", "j[i] + i >= 0 && j[i] + i < N ? A[j[i] + i] : 0")},
    {OK, MAP("j: i64[N]", "j[i] >= 0 && j[i] < N - i ? A[j[i] + i] : 0")},
    {OK, MAP("", "f32(i * i * N)")},
};
// clang-format on

typedef struct {
    const char *text;
    int64_t size; // if it is not 0, each size of a call
} Trial;

static void prove(Job *job, void *argument)
{
    const Trial *trial = argument;
    const char *text = job_format(job, "kernel k%s", trial->text);
    ModuleSource source = {.name = "k.ure", .text = text, .text_bytes = strlen(text)};
    const Kernel *kernel = module_parse(job, &source)->kernels.items[0];
    const Proof *proof = prove_kernel(job, kernel);

    Map values = {0};
    list_each (size, &kernel->sizes)
        map_put(job, &values, *size, job_make(job, Value, .i = trial->size));
    if (trial->size)
        prove_call(job, proof, &values);
}

static bool meets(Trial trial, const char *refusal)
{
    Job *job = job_new();
    bool is_accepted = job_run(job, prove, &trial) == STATUS_OK;
    bool is_met = refusal ? !is_accepted && strstr(job_messages(job), refusal) : is_accepted;
    if (!is_met)
        print_error("expected %s for %.300s\n%s\n", refusal ? refusal : "a proof", trial.text,
                    job_messages(job));
    job_free(job);
    return is_met;
}

static void check_cases(const Case *cases, size_t count)
{
    int wrong = 0;
    for (size_t i = 0; i < count; i++)
        wrong += !meets((Trial){.text = cases[i].text}, cases[i].refusal);
    assert_int_equal(wrong, 0);
}

#define TEST_OF(cases)                                                                             \
    static void test_##cases(void **state)                                                         \
    {                                                                                              \
        (void)state;                                                                               \
        check_cases(cases, COUNT_OF(cases));                                                       \
    }

TEST_OF(bounds)
TEST_OF(data)
TEST_OF(products)
TEST_OF(definitions)
TEST_OF(overflows)

static void test_a_call_that_would_overflow(void **state)
{
    (void)state;
    const char *text = MAP("", "A[(i * i) % N]");
    assert_true(meets((Trial){text, (int64_t)1 << 31}, OK));
    assert_true(meets((Trial){text, (int64_t)1 << 32}, OVERFLOW));
}

// Time that grew faster than the kernel would pass the limit on work.
static void write_long_kernels(Job *job, void *wrong)
{
    Text stages = text_new(job), lets = text_new(job);
    text_printf(&stages, "(A: f32[N]) -> (O: f32[N]) { for i in 0..N { X[0, i] = A[i]\n");
    text_printf(&lets, "(A: f32[N]) -> (O: f32[N]) { for i in 0..N { let a0 = i\n");
    for (int i = 1; i <= 400; i++)
        text_printf(&stages, "X[%d, i] = X[%d, i] + (i > 0 ? X[%d, i - 1] : 0)\n", i, i - 1, i);
    for (int i = 1; i <= 100; i++)
        text_printf(&lets, "let a%d = A[a%d] > %d ? max(a%d - 1, 0) : i\n", i, i - 1, i, i - 1);
    text_printf(&stages, "O[i] = X[400, i] } }");
    text_printf(&lets, "O[i] = A[a100] } }");
    *(int *)wrong =
        !meets((Trial){.text = stages.chars}, OK) + !meets((Trial){.text = lets.chars}, OK);
}

static void test_long_kernels(void **state)
{
    (void)state;
    int wrong = -1;
    Job *job = job_new();
    job_run(job, write_long_kernels, &wrong);
    job_free(job);
    assert_int_equal(wrong, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bounds),       cmocka_unit_test(test_data),
        cmocka_unit_test(test_products),     cmocka_unit_test(test_definitions),
        cmocka_unit_test(test_overflows),    cmocka_unit_test(test_a_call_that_would_overflow),
        cmocka_unit_test(test_long_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
