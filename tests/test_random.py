"""Seeded random kernels, sizes and schedules: each is refused, or agrees with the interpreter."""

import random
import re

import pytest
from conftest import seeds

ATTEMPTS = 6  # at a legal schedule, for each kernel

REFUSALS = {
    "bad-map",
    "bad-stream",
    "broken-dependence",
    "conflicting-directives",
    "needs-constant-extent",
    "not-one-to-one",
    "stage-too-large",
    "stale-stream",
    "threads-outside-blocks",
}


def shifted(index, offset):
    return f"{index} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else index


class RandomKernel:
    """A plane (i, j) for each b, with recurrences on it and one of several kinds of result."""

    def __init__(self, rng):
        self.rng = rng
        self.type = rng.choice(["i32", "i32", "i64", "u8", "f32", "f64"])
        self.begin, self.end = rng.choice(
            [("0", "N")] * 4
            + [("i", "N"), ("0", "min(i + 1, N)"), ("0", "n[b]"), ("1", "N"), ("0", "N / 2")]
        )
        self.loops = ["b", "i", "j"]
        self.variables = ["X", "Y"][: rng.choice([1, 1, 2])]
        self.text = self.write()

    def inside(self, i, j):
        begin, end = (re.sub(r"\bi\b", f"({i})", bound) for bound in (self.begin, self.end))
        return f"0 <= {i} && {i} < M && {begin} <= {j} && {j} < {end}"

    def earlier(self):
        offsets = [(0, -1), (-1, 0), (-1, -1), (-1, 1), (-2, 0), (0, -2), (-1, 0), (-1, 2)]
        i, j = (shifted(*pair) for pair in zip("ij", self.rng.choice(offsets), strict=True))
        return f"({self.inside(i, j)} ? {self.rng.choice(self.variables)}[b, {i}, {j}] : 1)"

    def given(self):
        return self.rng.choice(
            [
                "A[b, i, j]",
                "A[b, i, N - 1 - j]",
                "(j > 0 ? A[b, i, j - 1] : 0)",
                "((i + j) % 3 == 0 ? A[b, i, j] : 1)",
                "W[i, 0]",
            ]
        )

    def reduction(self):
        self.loops.append("k")
        op = self.rng.choice(["sum", "sum", "max"])
        term, bounds = self.rng.choice(
            [
                ("W[i, k] * V[k, j]", "0..K"),
                ("W[i, k] * V[k, j]", "0..K"),
                ("A[b, k, j]", "0..=i"),
                ("(j + k < N ? A[b, i, j + k] : 0)", "0..3"),
                (f"({self.inside('k', 'j')} ? X[b, k, j] : 0)", "max(i - 3, 0)..i"),
            ]
        )
        total = f"{op}({term} for k in {bounds})"
        total = f"max({total}, 0)" if op == "max" else total
        return self.rng.choice([total, total, f"(A[b, i, j] > 0 ? {total} : 1)"])

    def value(self, terms):
        text = self.given()
        for term in terms:
            text = self.rng.choice(["{} + {}", "{} - {}", "max({}, {})"]).format(text, term)
            text = f"({text}) / 2" if self.type[0] == "f" else text
        return text

    def result(self):
        """The output's shape, an equation for the plane's own loops, and what follows them."""
        last, columns = self.variables[-1], f"{self.begin}..{self.end}"
        kinds = [
            (
                "B, M, N",
                "",
                "for i in 0..M, j in 0..N {"
                f" O[b, i, j] = {self.inside('i', 'j')} ? {last}[b, i, j] : 0 }}",
            ),
            ("B", "", f"O[b] = max({last}[b, i, j] for i in 0..M, j in {columns})"),
            ("B, M", "", f"for i in 0..M {{ O[b, i] = sum({last}[b, i, j] for j in {columns}) }}"),
            (
                "B, N",
                "",
                "for j in 0..N {"
                f" O[b, j] = {self.inside('M - 1', 'j')} ? {last}[b, M - 1, j] : 0 }}",
            ),
        ]
        if self.end == "n[b]":
            kinds += [("B", "", f"O[b] = sum({last}[b, m[b], c] for c in {columns})")] * 3
        if columns == "0..N":
            kinds += [("B, M, N", f"O[b, i, j] = {last}[b, i, j]", "")] * 4
            kinds += [
                ("B, M, N", f"O[b, i, j] = {last}[b, i, j] + (i > 0 ? O[b, i - 1, j] : 0)", ""),
                ("B, N", f"O[b, j] = {last}[b, i, j] when i == M - 1", ""),
                ("B, N", "", f"for j in 0..N {{ O[b, j] = {last}[b, m[b], j] }}"),
                ("B, N, M", "", f"for j in 0..N, i in 0..M {{ O[b, j, i] = {last}[b, i, j] }}"),
                (
                    "B, M, N",
                    "",
                    f"for i in 0..M {{ let top = max({last}[b, i, j] for j in 0..N)"
                    f" for c in 0..N {{ O[b, i, c] = {last}[b, i, c] - top }} }}",
                ),
            ]
        return self.rng.choice(kinds)

    def write(self):
        rng, t = self.rng, self.type
        body = [f"let r = {self.reduction()}"] if rng.random() < 0.5 else []
        terms = ["r"] if body else []
        for name in self.variables:
            terms += [self.earlier() for _ in range(rng.choice([0, 1, 1, 2]))]
            body.append(f"{name}[b, i, j]: {t} = {self.value(terms)}")
            terms = [f"{name}[b, i, j]"]
        shape, equation, after = self.result()
        lines = "\n            ".join([*body, equation])
        return f"""kernel random(
    A: {t}[B, M, N], W: {t}[M, K], V: {t}[K, N], m: i32[B] in 0..M, n: i32[B] in 0..=N,
) -> (O: {t}[{shape}]) {{
    require M >= 1 && K >= 1
    for b in 0..B {{
        for i in 0..M, j in {self.begin}..{self.end} {{
            {lines}
        }}
        {after}
    }}
}}
"""


def random_map(rng, loops):
    a, b = rng.sample(loops[-3:], 2)
    if rng.random() < 0.3:
        return f"space {a}"
    space = rng.choice([a, f"{a} - {b}", f"{a} + {b}"])
    return f"space {space} time {rng.choice(['', '2 * ', '3 * '])}{b} + {a}"


def random_stream(rng, loops):
    outer, inner = sorted(rng.choices(range(len(loops)), k=2))
    sram = f"sram.scope({loops[outer]})"
    reg = f"reg.scope({loops[inner]})"
    if rng.random() < 0.3:
        return " >> ".join([*rng.choice([[reg], [sram], [reg, sram]]), "O"])
    fifo = f"fifo({rng.randint(1, 4)})"
    stages = rng.choice(
        [[sram], [f"dram.out({loops[-1]})", fifo, sram], [sram, fifo, reg], ["sram"]]
    )
    return " >> ".join([rng.choice("AAWV"), *stages])


def random_schedule(rng, loops):
    lines, outer, inner = [], list(loops), []
    for loop in loops:
        if rng.random() < 0.55:
            names = [loop * 2, loop * 3][: rng.choice([1, 1, 2])]
            sizes = ", ".join(str(rng.choice([1, 2, 3, 4, 5, 16])) for _ in names)
            lines.append(f"tile {loop} by {sizes} as {', '.join(names)}")
            inner += names
    order = outer + inner
    for _ in range(rng.choice([0, 0, 1, 3])):
        order.insert(rng.randrange(len(order)), order.pop(rng.randrange(len(order))))
    if rng.random() < 0.8:
        lines.append(f"order {', '.join(order)}")
    if rng.random() < 0.25:
        lines.append(random_map(rng, order))
        order = [loop for loop in order if not re.search(rf"\b{loop}\b", lines[-1])]
    free = list(order)
    for word, choices in [
        ("unroll", inner),
        ("vector", inner),
        ("threads", order),
        ("blocks", outer),
    ]:
        choices = [loop for loop in choices if loop in free]
        if choices and rng.random() < 0.3:
            chosen = rng.sample(choices, min(len(choices), rng.choice([1, 1, 2])))
            lines.append(f"{word} {', '.join(chosen)}")
            free = [loop for loop in free if loop not in chosen]
    lines += [random_stream(rng, order) for _ in range(rng.choice([0, 0, 1, 2]))]
    return "schedule random {\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def random_sizes(rng):
    sizes = {"B": rng.choice([1, 2, 5]), "M": rng.choice([1, 3, 8, 13]), "K": rng.choice([1, 4, 7])}
    sizes["N"] = rng.choice([0, 1, 6, 17, 19, 35])
    return [f"{name}={size}" for name, size in sizes.items()]


def legal_schedule(rng, kernel, device, write_spec, words):
    """A spec with a schedule that was not refused, or with none, and how it was completed."""
    for attempt in range(ATTEMPTS if rng.random() < 0.8 else 0, -1, -1):
        spec = write_spec(kernel.text + (random_schedule(rng, kernel.loops) if attempt else ""))
        done = device("explain", spec, *words, status=None)
        if done.returncode == 0:
            return spec, done.stdout
        names = re.findall(r"error: .*\[([a-z-]+)\]", done.stderr)
        assert attempt and done.returncode == 1, spec.read_text() + done.stderr
        assert names and names[0] in REFUSALS, spec.read_text() + done.stderr
    raise AssertionError("the last attempt has no schedule to refuse")


@pytest.mark.parametrize("seed", seeds(8))
def test_random_kernel(seed, device, write_spec):
    rng = random.Random(seed)
    kernel = RandomKernel(rng)
    words = [*random_sizes(rng), "--math", rng.choice(["default", "strict"])]
    spec, complete = legal_schedule(rng, kernel, device, write_spec, words)

    done = device("run", spec, *words, "--check", status=None)
    assert "check passed" in done.stdout, f"{spec.read_text()}{complete}{words}{done.stderr}"

    again = device("explain", spec, *words, "--schedule", write_spec(complete, "complete.ure"))
    directives = [re.sub(r"#.*\n", "", text) for text in (complete, again.stdout)]
    assert directives[0] == directives[1], spec.read_text()
