// Splits kernels into parts. Each must have the expected loops, and compute what the whole does:
// bit for bit as its kernel, and within the contract as its contraction.

#include "analysis/part.h"
#include "host_kernel.h"

typedef struct {
    const char *name;
    // The parts, between bars. A contraction is its loops, each with the initial of its role;
    // "+" marks one whose kernel keeps a recurrence variable. Any other part is "-".
    const char *parts;
    const char *source;
} Case;

#define GEMM(T, body) "kernel f(A: " T "[M, K], B: " T "[K, N]) -> (C: " T "[M, N]) {" body "}"
#define F32(body) GEMM("f32", body)
#define EACH(body) F32("for i in 0..M, j in 0..N {" body "}")
#define STEPS(body) F32("require K >= 1 for i in 0..M, j in 0..N, k in 0..K {" body "}")
#define LAST " C[i, j] = Z[i, j, k] when k == K - 1"
#define DOT "sum(A[i, k] * B[k, j] for k in 0..K)"
#define PLAIN "iF jS kD"

static const Case cases[] = {
    {"gemm", PLAIN, "gemm"},
    {"gemm_bf16", PLAIN, "gemm_bf16"},
    {"gemm_systolic", PLAIN, "gemm_systolic"},
    {"conv", "nF coS yF xF ciD kyD kxD", "conv"},
    {"capsule", "nF coS yF xF rF cS ciD kyD kxD mD", "capsule"},
    {"smith_waterman", "-", "smith_waterman"},
    {"pairhmm", "-", "pairhmm"},
    {"qr", "-", "qr"},
    {"lu", "-", "lu"},
    {"trsm", "-", "trsm"},
    {"iir", "-", "iir"},

    {"swapped", PLAIN, EACH("C[i, j] = sum(B[k, j] * A[i, k] for k in 0..K)")},
    {"four factors", PLAIN,
     EACH("C[i, j] = sum(A[i, k] * B[k, j] * 2 * exp(A[i, k]) / 3 for k in 0..K)")},
    {"negated", PLAIN, EACH("C[i, j] = sum(-(A[i, k] * B[k, j]) for k in 0..K)")},
    {"widened product", PLAIN,
     "kernel f(A: f16[M, K], B: f16[K, N]) -> (C: f32[M, N]) { for i in 0..M, j in 0..N {"
     " C[i, j] = sum(f32(A[i, k] * B[k, j]) for k in 0..K) } }"},
    {"wrapped product", "-",
     "kernel f(A: i8[M, K], B: i8[K, N]) -> (C: i32[M, N]) { for i in 0..M, j in 0..N {"
     " C[i, j] = sum(i32(A[i, k] * B[k, j]) for k in 0..K) } }"},
    {"nested sums", "iF jS kD mD",
     F32("for i in 0..M, j in 0..N { C[i, j] = sum(sum(A[i, 2 * k + m] * B[2 * k + m, j]"
         " for m in 0..2) for k in 0..K / 2) }")},
    {"functions", PLAIN,
     F32("fn times(a, b) = a * b fn leaky(x) = x > 0 ? x : 0.1 * x for i in 0..M { let row = i"
         " for j in 0..N { C[i, j] = leaky(sum(times(A[row, k], B[k, j]) for k in 0..K)) } }")},
    {"shifted loops", PLAIN,
     F32("for i in 1..=M, j in -2..N - 2 {"
         " C[i - 1, j + 2] = sum(A[i - 1, k - 3] * B[k - 3, j + 2] for k in 3..K + 3) }")},
    {"named products", PLAIN,
     EACH("for k in 0..K { P[i, j, k] = A[i, k] * B[k, j] }"
          " C[i, j] = sum(P[i, j, k] for k in 0..K)")},
    {"named sum", PLAIN, EACH("T[i, j] = " DOT " C[i, j] = max(T[i, j], 0)")},
    {"following nest", PLAIN,
     F32("for i in 0..M, j in 0..N { T[j, i] = " DOT " }"
         " for y in 0..N, x in 0..M { C[x, y] = max(T[y, x], 0) }")},
    {"cheap earlier nest", PLAIN,
     F32("for a in 0..M, b in 0..K { X[a, b] = 2 * A[a, b] }"
         " for i in 0..M, j in 0..N { C[i, j] = sum(X[i, k] * B[k, j] for k in 0..K) }")},
    {"costly earlier nest", "+" PLAIN,
     F32("for a in 0..M, b in 0..K { X[a, b] = tanh(A[a, b]) }"
         " for i in 0..M, j in 0..N { C[i, j] = sum(X[i, k] * B[k, j] for k in 0..K) }")},
    {"two outputs", PLAIN,
     "kernel f(A: f32[M, K], B: f32[K, N], s: f32) -> (C: f32[M, N], D: f16[N, M]) {"
     " for i in 0..M, j in 0..N { C[i, j] = s * " DOT " D[j, i] = f16(C[i, j]) } }"},
    {"guarded floats", PLAIN,
     EACH("C[i, j] = sum(k + 1 < K ? A[i, k + 1] * B[k + 1, j] : 0 for k in 0..K)")},
    {"float guard with a fallback", PLAIN,
     EACH("C[i, j] = sum(k <= i ? A[i, k] * B[k, j] : 0 for k in 0..K)")},
    {"integer guard on one", PLAIN,
     GEMM("i32", "for i in 0..M, j in 0..N {"
                 " C[i, j] = sum(k <= i ? A[i, k] * B[k, j] : 0 for k in 0..K) }")},
    {"triangular depth", PLAIN,
     "kernel f(A: i32[M, M], B: i32[M, N]) -> (C: i32[M, N]) { for i in 0..M, j in 0..N {"
     " C[i, j] = sum(A[i, k] * B[k, j] for k in 0..=i) } }"},
    {"triangular result", PLAIN " | -",
     "kernel f(A: f32[M, K]) -> (C: f32[M, M]) { for i in 0..M {"
     " for j in 0..=i { C[i, j] = sum(A[i, k] * A[j, k] for k in 0..K) }"
     " for j in i + 1..M { C[i, j] = 0 } } }"},
    {"masked result", PLAIN, EACH("C[i, j] = j <= i ? " DOT " : -1")},
    {"guard that keeps reads in bounds", "-",
     EACH("C[i, j] = j > 0 ? sum(A[i, k] * B[k, j - 1] for k in 0..K) : 0")},
    {"min-plus", PLAIN, EACH("C[i, j] = min(B[k, j] + A[i, k] for k in 0..K)")},
    {"squared distance", PLAIN,
     EACH("C[i, j] = sum((B[k, j] - 2 * A[i, k]) * (B[k, j] - 2 * A[i, k]) for k in 0..K)")},
    {"count of wins", PLAIN, EACH("C[i, j] = sum(A[i, k] > B[k, j] ? 1 : 0 for k in 0..K)")},
    {"accumulated max-min", "+" PLAIN,
     STEPS("Z[i, j, k] = max(k == 0 ? 0 : Z[i, j, k - 1], min(A[i, k], B[k, j]))" LAST)},
    {"three operands", "-", EACH("C[i, j] = min(A[i, k] + B[k, j] - A[i, 0] for k in 0..K)")},
    {"gemv", "iF kD",
     "kernel f(A: f32[M, K], x: f32[K]) -> (y: f32[M]) {"
     " for i in 0..M { y[i] = sum(A[i, k] * x[k] for k in 0..K) } }"},
    {"row norm stays whole", "-",
     "kernel f(A: f32[M, K]) -> (C: f32[M, K]) { for i in 0..M {"
     " let n = sum(A[i, k] * A[i, k] for k in 0..K) for k in 0..K { C[i, k] = A[i, k] / n } } }"},

    {"when equations", PLAIN,
     STEPS("X[i, j, k] = A[i, k] when j == 0  X[i, j, k] = X[i, j - 1, k] when j > 0"
           " Y[i, j, k] = i > 0 ? Y[i - 1, j, k] : B[k, j]"
           " Z[i, j, k] = X[i, j, k] * Y[i, j, k] + (k > 0 ? Z[i, j, k - 1] : 0)"
           " C[i, j] = max(Z[i, j, k], 0) when k + 1 >= K")},
    {"first term alone", "+" PLAIN,
     STEPS("let p = A[i, k] * B[k, j] Z[i, j, k] = k == 0 ? p : Z[i, j, k - 1] + p" LAST)},
    {"fused steps", "+" PLAIN,
     STEPS("Z[i, j, k] = fma(A[i, k], B[k, j], k == 0 ? 0 : Z[i, j, k - 1])" LAST)},
    {"bias and subtraction", "+" PLAIN,
     STEPS("Z[i, j, k] = (k == 0 ? A[i, 0] : Z[i, j, k - 1]) - A[i, k] * B[k, j]" LAST)},
    {"initial equation", PLAIN,
     EACH("Z[i, j, 0]: f32 = 0 for k in 0..K { Z[i, j, k + 1] = Z[i, j, k] + A[i, k] * B[k, j] }"
          " C[i, j] = Z[i, j, K]")},
    {"depth outermost", PLAIN,
     F32("require K >= 1 for k in 0..K, i in 0..M, j in 0..N {"
         " Z[k, i, j] = (k == 0 ? 0 : Z[k - 1, i, j]) + A[i, k] * B[k, j] }"
         " for i in 0..M, j in 0..N { C[i, j] = Z[K - 1, i, j] }")},
    {"through a partner", PLAIN,
     STEPS("In[i, j, k]: f32 = k == 0 ? 0 : Z[i, j, k - 1]"
           " Z[i, j, k] = In[i, j, k] + A[i, k] * B[k, j]" LAST)},
    {"two depth loops", "iF jS kD mD",
     F32("require K >= 2 let H = K / 2 for i in 0..M, j in 0..N, k in 0..H, m in 0..2 {"
         " Z[i, j, k, m] = (m > 0 ? Z[i, j, k, m - 1] : k > 0 ? Z[i, j, k - 1, 1] : 0)"
         " + A[i, 2 * k + m] * B[2 * k + m, j]"
         " C[i, j] = Z[i, j, k, m] when k == H - 1 && m == 1 }")},
    {"skipped steps", "-",
     STEPS("Z[i, j, k] = (k < 2 ? 0 : Z[i, j, k - 2]) + A[i, k] * B[k, j]" LAST)},
    {"decaying sum", "-",
     STEPS("Z[i, j, k] = (k == 0 ? 0 : 0.5 * Z[i, j, k - 1]) + A[i, k] * B[k, j]" LAST)},
    {"value reloaded now and then", "- | " PLAIN,
     "kernel f(A: f32[M, N, K], B: f32[K, N]) -> (C: f32[M, N]) {"
     " for i in 0..M, j in 0..N { for k in 0..K {"
     " X[i, j, k] = i % 2 == 0 ? A[i, 0, k] : X[i - 1, j, k] }"
     " C[i, j] = sum(X[i, 0, k] * B[k, j] for k in 0..K) } }"},
    {"diagonal reuse", "cF tS kD",
     "kernel f(x: f32[N], w: f32[C, K]) -> (y: f32[C, N - K + 1]) { require N >= K && K >= 1"
     " for c in 0..C, t in 0..=N - K, k in 0..K {"
     " X[c, t, k] = t == 0 ? x[k] : k == K - 1 ? x[t + K - 1] : X[c, t - 1, k + 1]"
     " W[c, t, k] = t == 0 ? w[c, k] : W[c, t - 1, k]"
     " Z[c, t, k] = (k == 0 ? 0 : Z[c, t, k - 1]) + W[c, t, k] * X[c, t, k]"
     " y[c, t] = Z[c, t, k] when k == K - 1 } }"},
    {"padded systolic convolution", "cF tS iD kD",
     "kernel f(x: f32[I, N], w: f32[C, I, K]) -> (y: f32[C, N]) { require K >= 1 && I >= 1"
     " fn padded(i, t) = 0 <= t && t < N ? x[i, t] : 0"
     " for c in 0..C, t in 0..N, i in 0..I, k in 0..K {"
     " X[c, t, i, k] = c > 0 ? X[c - 1, t, i, k]"
     " : t == 0 || k == K - 1 ? padded(i, t + k - 1) : X[c, t - 1, i, k + 1]"
     " Z[c, t, i, k] = (k == 0 ? (i == 0 ? 0 : Z[c, t, i - 1, K - 1]) : Z[c, t, i, k - 1])"
     " + w[c, i, k] * X[c, t, i, k]"
     " y[c, t] = Z[c, t, i, k] when i == I - 1 && k == K - 1 } }"},
    {"reuse across tiles", "iF jS jjS kD",
     "kernel f(A: f32[M, K], B: f32[K, N, 4]) -> (C: f32[M, 4 * N]) { require K >= 1"
     " for i in 0..M, j in 0..N, k in 0..K, jj in 0..4 {"
     " X[i, j, k, jj] = jj > 0 ? X[i, j, k, jj - 1] : j > 0 ? X[i, j - 1, k, 3] : A[i, k]"
     " Z[i, j, k, jj] = (k == 0 ? 0 : Z[i, j, k - 1, jj]) + X[i, j, k, jj] * B[k, j, jj]"
     " C[i, 4 * j + jj] = Z[i, j, k, jj] when k == K - 1 } }"},
    {"fed at the border", PLAIN,
     STEPS("X[i, -1, k] = A[i, k] when j == 0  X[i, j, k] = X[i, j - 1, k]"
           " Z[i, j, k] = (k == 0 ? 0 : Z[i, j, k - 1]) + X[i, j, k] * B[k, j]" LAST)},
    {"delay line", "cF tS kD",
     "kernel f(x: f32[N], w: f32[C, K]) -> (y: f32[C, N]) { require K >= 1"
     " for c in 0..C, t in 0..N, k in 0..K {"
     " X[c, t, k] = k == 0 ? x[t] : t == 0 ? 0 : X[c, t - 1, k - 1]"
     " Z[c, t, k] = (k == 0 ? 0 : Z[c, t, k - 1]) + w[c, k] * X[c, t, k]"
     " y[c, t] = Z[c, t, k] when k == K - 1 } }"},

    {"chained", PLAIN " | iF lS jD",
     "kernel f(A: f32[M, K], B: f32[K, N], D: f32[N, L]) -> (C: f32[M, L]) { for i in 0..M {"
     " for j in 0..N { H[i, j] = max(" DOT ", 0) }"
     " for l in 0..L { C[i, l] = sum(H[i, j] * D[j, l] for j in 0..N) } } }"},
    {"chained in one expression", PLAIN " | iF lS jD",
     "kernel f(A: f32[M, K], B: f32[K, N], D: f32[N, L]) -> (C: f32[M, L]) {"
     " for i in 0..M, l in 0..L { C[i, l] = sum(" DOT " * D[j, l] for j in 0..N) } }"},
    {"two sums added", "iF jS addendD kD",
     EACH("C[i, j] = " DOT " + sum(abs(A[i, l]) * B[l, j] for l in 0..K)")},
    {"two sums of unlike depth", PLAIN " | iF jS lD",
     EACH("C[i, j] = " DOT " + sum(abs(A[i, l]) * B[l, j] for l in 1..K)")},
    {"attention", "hB iF jS dD | - | hB iF eS jD",
     "kernel f(Q: f32[H, M, D], K: f32[H, N, D], V: f32[H, N, E]) -> (O: f32[H, M, E]) {"
     " for h in 0..H, i in 0..M {"
     " for j in 0..N { S[h, i, j] = sum(Q[h, i, d] * K[h, j, d] for d in 0..D) / sqrt(f32(D + 1)) }"
     " let top = max(S[h, i, j] for j in 0..N)"
     " let total = sum(exp(S[h, i, j] - top) for j in 0..N)"
     " for e in 0..E {"
     " O[h, i, e] = sum(exp(S[h, i, j] - top) * V[h, j, e] for j in 0..N) / total } } }"},
    {"scaled by the largest", "- | " PLAIN,
     F32("let top = max(abs(A[a, b]) for a in 0..M, b in 0..K) for i in 0..M, j in 0..N {"
         " C[i, j] = sum(A[i, k] / top * B[k, j] for k in 0..K) }")},
    {"sums of accumulations", "+iF jS kD mD",
     EACH("for k in 0..K / 2, m in 0..2 {"
          " Z[i, j, k, m] = fma(A[i, 2 * k + m], B[2 * k + m, j], m > 0 ? Z[i, j, k, 0] : 0) }"
          " C[i, j] = sum(Z[i, j, k, 1] for k in 0..K / 2)")},
    {"scalar depth and gathered rows", PLAIN,
     "kernel f(A: f32[M, K], B: f32[K, N], row: i32[P] in 0..M, n: i32 in 0..=K) -> (C: f32[P, N]) "
     "{"
     " for i in 0..P, j in 0..N { C[i, j] = sum(A[row[i], k] * B[k, j] for k in 0..n) } }"},
    {"blocked result", "iF rF jS kD",
     "kernel f(A: f32[M, 2, K], B: f32[K, N]) -> (C: f32[2 * M, N]) {"
     " for i in 0..M, r in 0..2, j in 0..N {"
     " C[2 * i + r, j] = sum(A[i, r, k] * B[k, j] for k in 0..K) } }"},
    {"rows of varying length", "-",
     "kernel f(A: f32[M, K], B: f32[K, N], n: i32[M] in 0..=K) -> (C: f32[M, N]) {"
     " for i in 0..M, j in 0..N { C[i, j] = sum(A[i, k] * B[k, j] for k in 0..n[i]) } }"},
    {"cosines", "iB lD | " PLAIN,
     EACH("C[i, j] = " DOT " / (1 + sum(A[i, l] * A[i, l] for l in 0..K))")},
    {"beside other work", PLAIN " | -",
     "kernel f(A: f32[M, K], B: f32[K, N]) -> (C: f32[M, N], S: f32[M]) { for i in 0..M {"
     " S[i] = sum(A[i, k] for k in 0..K) for j in 0..N { C[i, j] = " DOT " } } }"},
    {"ahead of a scan", PLAIN " | -", EACH("C[i, j] = tanh(" DOT " + (i > 0 ? C[i - 1, j] : 0))")},
    {"inside an alignment", "-",
     "kernel f(A: f32[M, K], B: f32[K, N]) -> (best: f32[1]) { for i in 0..M, j in 0..N {"
     " H[i, j] = " DOT " + (i > 0 && j > 0 ? max(H[i - 1, j - 1], 0) : 0) }"
     " best[0] = max(H[i, j] for i in 0..M, j in 0..N) }"},
};

static const char *describe(Job *job, const Parts *parts)
{
    Text text = text_new(job);
    list_each (part, &parts->parts) {
        const Contraction *c = part->contraction;
        text_printf(&text, "%s%s", part == parts->parts.items ? "" : " | ",
                    !c                                ? "-"
                    : part->kernel->recurrences.count ? "+"
                                                      : "");
        for (int n = 0; c && n < c->loops.count; n++)
            text_printf(&text, "%s%s%c", n ? " " : "", c->loops.items[n].index->name,
                        "FSBD"[c->loops.items[n].role]);
    }
    return text_string(&text);
}

// The loops that part.h gives as the meaning of a contraction.
static const Kernel *kernel_of_contraction(Job *job, const Part *part)
{
    const Contraction *c = part->contraction;
    Map values = {0};
    for (int n = 0; n < 2 && c->term; n++)
        map_put(job, &values, c->placeholders[n], c->operands[n]);
    const Expr *term = c->term ? expr_substitute(job, c->term, &values)
                               : expr_binary(job, OP_MUL, c->operands[0], c->operands[1]);
    Expr sum = {.kind = EXPR_REDUCE, .type = term->type, .op = c->reduction, .args = EXPRS(term)};
    list_each (loop, &c->loops)
        if (loop->role == ROLE_DEPTH)
            list_push(job, &sum.loops, (Loop){loop->index, expr_index(job, 0), loop->extent});
    map_put(job, &values, c->sum, expr_build(job, &sum));

    Kernel *kernel = job_copy(job, part->kernel, sizeof *kernel);
    kernel->body = (Stmts){0};
    list_each (it, &c->epilogue) {
        Stmt *stmt = job_copy(job, *it, sizeof *stmt);
        stmt->value = expr_substitute(job, stmt->value, &values);
        list_push(job, &kernel->body, stmt);
    }
    for (int n = c->loops.count - 1; n >= 0; n--) {
        const ContractionLoop *loop = &c->loops.items[n];
        if (loop->role == ROLE_DEPTH)
            continue;
        const Stmt *nest = job_make(job, Stmt, .kind = STMT_FOR, .body = kernel->body,
                                    .loop = {loop->index, expr_index(job, 0), loop->extent});
        kernel->body = (Stmts){0};
        list_push(job, &kernel->body, nest);
    }
    return kernel;
}

static Host run_parts(Job *job, const Kernel *whole, const Parts *parts, const int64_t *sizes,
                      bool as_contractions)
{
    Host host = host_bind(job, whole, sizes);
    list_each (tensor, &parts->intermediates)
        host_allocate(&host, *tensor);
    list_each (part, &parts->parts) {
        bool is_rebuilt = as_contractions && part->contraction;
        interp_run(job, is_rebuilt ? kernel_of_contraction(job, part) : part->kernel,
                   &host.arguments);
    }
    return host;
}

static void compare(Job *job, const Kernel *whole, const Parts *parts, const int64_t *sizes)
{
    Host sized = {.job = job};
    for (int n = 0; n < whole->sizes.count; n++)
        map_put(job, &sized.arguments.values, whole->sizes.items[n],
                job_make(job, Value, .i = sizes[n]));
    list_each (requirement, &whole->requirements)
        if (!host_evaluate(&sized, *requirement))
            return;

    Host original = host_bind(job, whole, sizes);
    interp_run(job, whole, &original.arguments);
    Host exact = run_parts(job, whole, parts, sizes, false);
    list_each (p, &whole->parameters)
        if (p->tensor)
            assert_memory_equal(host_data(&exact, p->tensor), host_data(&original, p->tensor),
                                host_count(&exact, p->tensor) * type_bytes(p->tensor->type));
    Host reordered = run_parts(job, whole, parts, sizes, true);
    CheckReport report = interp_check(job, whole, &reordered.arguments, MATH_DEFAULT, NULL);
    assert_int_equal(report.checked, report.total);
}

static void split_and_compare(Job *job, void *data)
{
    static const int64_t sizes[][8] = {
        {5, 4, 3, 4, 2, 3, 2, 2}, {3, 2, 3, 5, 1, 1, 2, 1}, {1, 1, 1, 1, 1, 1, 1, 1},
        {2, 0, 3, 3, 2, 1, 1, 1}, {2, 3, 0, 2, 2, 0, 1, 1},
    };
    const Case *c = data;
    const Kernel *whole = host_parse(job, c->source);
    prove_kernel(job, whole);
    Parts parts = parts_split(job, whole, true);
    assert_string_equal(describe(job, &parts), c->parts);
    if (strcmp(c->parts, "-") == 0)
        assert_ptr_equal(parts.parts.items[0].kernel, whole);
    else
        for (size_t n = 0; n < COUNT_OF(sizes); n++)
            compare(job, whole, &parts, sizes[n]);
}

static void test_case(void **state)
{
    expect_job(split_and_compare, *state, STATUS_OK, "");
}

int main(void)
{
    return run_cases(cases, test_case);
}
