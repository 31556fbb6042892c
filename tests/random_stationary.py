"""Random kernels with a stationary plane. They use integers, so every result is exact."""

import random


def elimination(rng: random.Random) -> str:
    """A plane that each step updates from one of its rows and one of its columns."""
    first = rng.choice([0, 0, 1, 3])
    mirror = rng.random() < 0.3
    at_i, at_j = ("M - 1 - s", "N - 1 - s") if mirror else ("s", "s")

    def span(at: str, size: str) -> str:
        return rng.choice([f"0..{size}", f"0..={at}" if mirror else f"{at}..{size}"])

    rows, columns = span(at_i, "M"), span(at_j, "N")
    loops = [f"i in {rows}", f"j in {columns}"]
    rng.shuffle(loops)
    plane = rng.choice(["X[b, {k}, {i}, {j}]", "X[{j}, b, {i}, {k}]"]).format
    own, pivot = plane(k="k", i="i", j="j"), plane(k="k", i=at_i, j=at_j)
    row, column = plane(k="k", i=at_i, j="j"), plane(k="k", i="i", j=at_j)
    reduce = rng.choice(["sum", "min", "max"])
    left = rng.choice(
        [
            column,
            f"{column} / ({pivot} | 1)",
            f"{column} + A[b, i, {at_j}]",
            f"{reduce}({own} + A[b, {at_i}, j] for j in {columns})",
        ]
    )
    top = rng.choice(
        [
            row,
            f"{row} ^ T(s)",
            f"{row} - {reduce}({column} for i in {rows})",
            f"{reduce}({own} * Left[b, i, s] for i in {rows})",
        ]
    )
    update = rng.choice(
        [
            f"{own} - Left[b, i, s] * Top[b, s, j]",
            f"max({own}, Left[b, i, s] + Top[b, s, j]) + A[b, i, j]",
            f"i == {at_i} ? {own} / (Top[b, s, j] | 1) : {own} + {column} * {row}",
            f"(i + j) % 3 == 0 ? {own} ^ {pivot} : {own} + Left[b, i, s] * Top[b, s, j]",
        ]
    )

    def within(index: str, extent: str) -> str:
        begin, end = extent.split("..")
        return f"{index} >= {begin} && {index} <{end if end[0] == '=' else ' ' + end}"

    return f"""
kernel random(A: T[B, M, N]) -> (Left: T[B, M, K], Top: T[B, K, N], Pivot: T[K, B]) {{
    let K = min(M, N)
    for b in 0..B {{
        for i in 0..M, j in 0..N {{ {plane(k=first, i="i", j="j")} = A[b, i, j] * 3 + T(j) }}
        for k in {first}..K + {first} {{
            let s = k - {first}
            for i in 0..M {{ Left[b, i, s] = {within("i", rows)} ? {left} : 7 }}
            for j in 0..N {{ Top[b, s, j] = {within("j", columns)} ? {top} : T(j) }}
            for {", ".join(loops)} {{ {plane(k="k + 1", i="i", j="j")} = {update} }}
            Pivot[s, b] = {pivot}
        }}
    }}
}}"""


def substitution(rng: random.Random) -> str:
    """Each row from a reduction over the rows before it."""
    mirror = rng.random() < 0.5
    earlier = ["i + 1..M", "i + 1..min(M, i + 4)"] if mirror else ["0..i", "max(0, i - 6)..i"]
    loops = ["r in 0..M", "j in 0..N"]
    rng.shuffle(loops)
    shape, x = rng.choice([("B, M, N", "X[b, {}, j]"), ("N, B, M", "X[j, b, {}]")])
    factor = rng.choice(["L[b, i, k]", "L[b, k, i]", "L[0, i, k] * A[b, k, j]", "L[b, k, k]"])
    if factor == "L[b, k, k]":  # Outer columns that share no line would have no plane.
        loops.sort(reverse=True)
    term = f"{x.format('k')} {rng.choice('*+^')} {factor}"
    total = f"{rng.choice(['sum', 'max', 'prod'])}({term} for k in {rng.choice(earlier)})"
    return f"""
kernel random(L: T[B, M, M], A: T[B, M, N]) -> (X: T[{shape}]) {{
    for b in 0..B, {", ".join(loops)} {{
        let i = {"M - 1 - r" if mirror else "r"}
        {x.format("i")} = A[b, i, j] - {total} {rng.choice(["", "/ (L[b, i, i] | 1)"])}
    }}
}}"""


def random_case(seed: int) -> tuple[str, list[str]]:
    """A spec and its sizes."""
    rng = random.Random(seed)
    kernel = rng.choice([elimination, elimination, substitution])(rng)
    sizes = [f"{name}={rng.choice([1, 2, 5, 8, 13, 17, 31, 37, 70])}" for name in "MN"]
    scalar = rng.choice(["i32", "i32", "i64", "i16", "u8"])
    return f"type T = {scalar}\n{kernel}\n", [f"B={rng.choice([1, 3, 9])}", *sizes]
