"""Random kernels, each proved and also run by brute force for small sizes and all kinds of data."""

import itertools
import random

from conftest import systolix


def divide(a, b):
    return a // b if b else 0


def remainder(a, b):
    return a % b if b else 0


OPERATIONS = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b,
    "({} / {})": divide,
    "({} % {})": remainder,
    "({} & {})": lambda a, b: a & b,
    "({} ^ {})": lambda a, b: a ^ b,
    "({} >> {})": lambda a, b: a >> b if 0 <= b < 64 else -(a < 0),
    "min({}, {})": min,
    "max({}, {})": max,
}
COMPARISONS = {"<": int.__lt__, "<=": int.__le__, "==": int.__eq__, "!=": int.__ne__}


# An expression is its text, and a function from the values of the names to its value.
def integer(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        name = rng.choice(
            ["i", "i", "j", "j", "N", "M", "1", "2", "(0 * i + d[i])", "(0 * i + d[0])"]
        )
        if "d[" in name:
            return name, lambda v: v["d"][v["i"] if "d[i" in name else 0]
        return name, lambda v: v[name] if name in v else int(name)
    form, operation = rng.choice(list(OPERATIONS.items()))
    (a, first), (b, second) = integer(rng, depth - 1), integer(rng, depth - 1)
    return form.format(a, b), lambda v: operation(first(v), second(v))


def condition(rng):
    sign, compare = rng.choice(list(COMPARISONS.items()))
    (a, first), (b, second) = integer(rng, 1), integer(rng, 1)
    return f"{a} {sign} {b}", lambda v: compare(first(v), second(v))


def random_kernel(rng):
    """The text of a kernel, and a function that tells whether a call of it is well formed."""

    def pick(share, usual, other):
        return other if rng.random() < share else usual

    index = [("i", lambda v: v["i"]), ("j", lambda v: v["j"])]
    always, never = ("0 <= i", lambda v: True), ("i < 0", lambda v: False)
    first = condition(rng)
    second = pick(0.15, (f"!({first[0]})", lambda v: not first[1](v)), condition(rng))
    column = pick(0.2, index[1], integer(rng, 2))
    end = pick(0.2, ("M", lambda v: v["M"]), ("d[i]", lambda v: v["d"][v["i"]]))
    gather = pick(0.5, index[0], integer(rng, 2))
    looks = pick(0.5, never, pick(0.3, condition(rng), always))
    back = [pick(0.5, index[0], integer(rng, 1)), integer(rng, 1)]
    text = f"""kernel k(A: f32[N], B: f32[M], d: i32[N] in 0..=M) -> (O: f32[N, M]) {{
        for i in 0..N {{
            for j in 0..{end[0]} {{
                O[i, {column[0]}] = A[{gather[0]}] when {first[0]}
                O[i, j] = {looks[0]} ? O[{back[0][0]}, {back[1][0]}] : 0 when {second[0]}
            }}
            for j in {end[0]}..M {{ O[i, j] = 0 }}
        }}
    }}"""

    def is_well_formed(n, m, data):
        defined = []
        for i, j in itertools.product(range(n), range(m)):
            v = {"N": n, "M": m, "d": data, "i": i, "j": j}
            if j >= end[1](v):
                defined.append((i, j))
                continue
            if first[1](v):
                if not 0 <= gather[1](v) < n:
                    return False
                defined.append((i, column[1](v)))
            if second[1](v):
                if looks[1](v) and (back[0][1](v), back[1][1](v)) not in defined:
                    return False
                defined.append((i, j))
        return sorted(defined) == list(itertools.product(range(n), range(m)))

    return text, is_well_formed


def holds_for_small_calls(is_well_formed):
    return all(
        is_well_formed(n, m, data)
        for n, m in itertools.product(range(4), range(5))
        for data in itertools.product(range(m + 1), repeat=n)
    )


def test_no_faulty_kernel_is_accepted(write_spec):
    accepted = faulty = 0
    for seed in range(80):
        text, is_well_formed = random_kernel(random.Random(seed))
        done = systolix("check", write_spec(text), status=None)
        is_sound = holds_for_small_calls(is_well_formed)
        assert done.returncode in ((0, 1) if is_sound else (1,)), text
        assert "[internal]" not in done.stderr, text
        accepted += done.returncode == 0
        faulty += not is_sound
    assert accepted >= 15
    assert faulty >= 15
