"""Random contractions: a kernel, its data, its result by NumPy, and a schedule for tensor cores.

Subscripts, conditions and element-wise work are text that reads the same in a kernel and in Python.
"""

import math
import random
from dataclasses import dataclass

import numpy as np


@dataclass
class Format:
    types: tuple  # of the two operands
    sum: str
    line: int  # elements of the depth in 128 bytes
    slice: int  # and in one instruction
    registers: int  # for each element of the tile


FORMATS = {
    "f32": Format(("f32", "f32"), "f32", 32, 16, 3),
    "f16": Format(("f16", "f16"), "f32", 64, 16, 1),
    "bf16": Format(("bf16", "bf16"), "f32", 64, 16, 1),
    "mixed": Format(("f16", "f32"), "f32", 32, 16, 3),
    "f64": Format(("f64", "f64"), "f64", 16, 16, 2),
    "i8": Format(("i8", "i8"), "i32", 128, 32, 1),
    "u8": Format(("u8", "i8"), "i32", 128, 32, 1),
}
DTYPES = {"f16": "f2", "bf16": "f4", "f32": "f4", "f64": "f8", "i8": "i1", "u8": "u1", "i32": "i4"}
UNITS = {"f16": 2.0**-11, "bf16": 2.0**-8, "f32": 2.0**-24, "f64": 2.0**-53, "i32": 0, "i8": 0}


def as_numbers(array):
    """bf16 comes back from the command as raw bytes."""
    if array.dtype.kind == "V":
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array


class Contraction:
    def __init__(self, seed, scale=1):
        """`scale` multiplies the rows, the columns and the depth."""
        self.rng = rng = random.Random(seed)
        self.data = np.random.default_rng(seed)
        names = ["f32", *FORMATS, "f32", "f32"]
        self.format = FORMATS[names[seed % len(names)]]
        self.is_integer = self.format.sum == "i32"
        # Only aligned tensors can be copied as they lie.
        self.grain = rng.choice([1, self.format.line // 8])
        self.extents = {}
        self.batch = self.add_loops("b", rng.choice([0, 0, 1]), 3, grain=1)
        self.rows = self.add_loops("ih", rng.choice([1, 1, 2]), 100 * scale)
        self.columns = self.add_loops("jl", rng.choice([1, 1, 2]), 50 * scale)
        self.depth = self.add_loops("km", rng.choice([1, 1, 2]), 3 * self.format.line * scale)

        self.dimensions = [
            {loop.upper(): loop for loop in self.batch + side + self.depth}
            for side in (self.rows, self.columns)
        ]
        self.guards, self.requirements = [], []
        for loop, tap in zip(self.rows, "uv", strict=False):
            if rng.random() < 0.35:
                self.add_window(loop, tap)
        self.dimensions = [dict(self.shuffled(each.items())) for each in self.dimensions]
        works = ["{}", "{}", "{}", "max({}, 0)", "min({}, 0)" if self.is_integer else "abs({})"]
        self.work = rng.choices(works, k=2)
        self.free = self.shuffled(self.batch + self.rows + self.columns)
        self.epilogue = rng.choice(["plain", "plain", "narrow", "bias", "two", "conditional"])
        self.inputs = {name: self.draw_operand(side) for side, name in enumerate("XY")}
        self.inputs["bias"] = self.data.integers(-9, 9, self.extents[self.free[-1]])

    def count(self, loops):
        return math.prod(self.extents[loop] for loop in loops)

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def add_loops(self, names, count, total, grain=None):
        grain = grain or self.grain
        for name in names[:count]:
            extent = self.rng.uniform(0.5, 1.5) * total ** (1 / count)
            self.extents[name] = grain * max(round(extent / grain), 1)
        return list(names[:count])

    def add_window(self, loop, tap):
        """Slides a new depth loop along one of the first operand's dimensions."""
        rng = self.rng
        taps, stride, dilation = rng.choice([2, 3]), rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 2])
        self.extents[tap] = taps
        self.depth.append(tap)
        self.dimensions[1][tap.upper()] = tap
        size, pad = f"W{loop}", rng.choice([0, 1, 2])
        place = rng.choice([tap, f"({tap.upper()} - 1 - {tap})"])
        subscript = f"{stride} * {loop} + {dilation} * {place} - {pad}"
        reach = f"{stride} * ({loop.upper()} - 1) + {dilation} * ({tap.upper()} - 1) + 1"
        self.extents[size.lower()] = max(self.evaluate(reach) - 2 * pad, 1)
        if pad and rng.random() < 0.3:  # a transposed convolution
            self.guards.append(f"({loop} + {pad} - {tap}) % 2 == 0")
            subscript = f"({loop} + {pad} - {tap}) / 2"
        if pad:
            self.guards += [f"0 <= {subscript}", f"{subscript} < {size.upper()}"]
        else:
            self.requirements.append(f"{size.upper()} >= {reach}")
        del self.dimensions[0][loop.upper()]
        self.dimensions[0][size.upper()] = subscript

    def draw_operand(self, side):
        name = self.format.types[side]
        shape = [self.extents[size.lower()] for size in self.dimensions[side]]
        if self.is_integer:
            return self.data.integers(0, 256, shape).astype(DTYPES[name])
        values = self.data.standard_normal(shape).astype(DTYPES[name])
        return (values.view(np.uint32) >> 16 << 16).view(np.float32) if name == "bf16" else values

    def evaluate(self, text, **names):
        sizes = {loop.upper(): extent for loop, extent in self.extents.items()}
        return eval(
            text.replace("/", "//"), {"max": np.maximum, "min": np.minimum, **sizes, **names}
        )

    # The kernel

    def scalars(self):
        """The extents that no input's shape gives."""
        shown = {*self.dimensions[0], *self.dimensions[1], self.free[-1].upper()}
        return {i.upper(): self.extents[i] for i in self.rows if i.upper() not in shown}

    def outputs(self):
        narrow = "i8" if self.is_integer else ["f16", "bf16"][self.extents["i"] % 2]
        first = narrow if self.epilogue == "narrow" else self.format.sum
        return {"Z": first, **({"R": self.format.sum} if self.epilogue == "two" else {})}

    def operand_text(self, side):
        access = f"{'XY'[side]}[{', '.join(self.dimensions[side].values())}]"
        value = f"{self.format.sum}({access})"
        value = self.work[side].format(value)
        return f"({' && '.join(self.guards)} ? {value} : 0)" if self.guards and not side else value

    def text(self):
        def loops(names):
            return ", ".join(f"{loop} in 0..{loop.upper()}" for loop in names)

        outputs, cell, last = self.outputs(), ", ".join(self.free), self.free[-1]
        parameters = [
            *(
                f"{'XY'[s]}: {self.format.types[s]}[{', '.join(self.dimensions[s])}]"
                for s in (0, 1)
            ),
            f"bias: {self.format.sum}[{last.upper()}]",
            *(f"{size}: i32 in 1..100000" for size in self.scalars()),
        ]
        results = [f"{name}: {kind}[{cell.upper()}]" for name, kind in outputs.items()]
        equations = {
            "plain": [f"Z[{cell}] = s"],
            "narrow": [f"Z[{cell}] = {outputs['Z']}(s)"],
            "bias": [f"Z[{cell}] = max(s + bias[{last}], 0)"],
            "two": [f"Z[{cell}] = s", f"R[{cell}] = bias[{last}] - s"],
            "conditional": [f"Z[{cell}] = s when i >= j", f"Z[{cell}] = -s when i < j"],
        }[self.epilogue]
        product = f"{self.operand_text(0)} * {self.operand_text(1)}"
        lines = [
            f"kernel drawn({', '.join(parameters)}) -> ({', '.join(results)}) {{",
            *(f"    require {requirement}" for requirement in self.requirements),
            f"    for {loops(self.free)} {{",
            f"        let s = sum({product} for {loops(self.depth)})",
            *(f"        {equation}" for equation in equations),
            "    }\n}\n",
        ]
        return "\n".join(lines)

    # The result

    def indices(self, loops):
        return dict(zip(loops, np.ix_(*(range(self.extents[i]) for i in loops)), strict=True))

    def operand_values(self, side, loops):
        at, tensor = self.indices(loops), self.inputs["XY"[side]].astype(np.float64)
        subscripts = [self.evaluate(text, **at) for text in self.dimensions[side].values()]
        flat = np.ravel_multi_index(np.broadcast_arrays(*subscripts), tensor.shape, mode="clip")
        values = self.evaluate(self.work[side].format("x"), x=tensor.ravel()[flat])
        for guard in [] if side else self.guards:
            values = values * self.evaluate(guard, **at)
        return values

    def assert_right(self, found):
        loops = [self.batch + side + self.depth for side in (self.rows, self.columns)]
        x, y = (self.operand_values(side, loops[side]) for side in (0, 1))
        pattern = f"{''.join(loops[0])},{''.join(loops[1])}->{''.join(self.free)}"
        s = np.einsum(pattern, x, y, optimize=True)
        magnitude = np.einsum(pattern, abs(x), abs(y), optimize=True)
        at, bias = self.indices(self.free), self.inputs["bias"]
        expected = {
            "narrow": [s.astype(np.int64).astype(np.int8) if self.is_integer else s],
            "bias": [np.maximum(s + bias, 0)],
            "two": [s, bias - s],
            "conditional": [np.where(at["i"] >= at["j"], s, -s)],
        }.get(self.epilogue, [s])
        units = 32 + self.count(self.depth) / 8  # tensor cores truncate once for 16 terms
        for kind, result, wanted in zip(self.outputs().values(), found, expected, strict=True):
            allowed = units * UNITS[self.format.sum] * magnitude + UNITS[kind] * abs(wanted)
            wrong = np.argwhere(~(abs(as_numbers(result) - wanted.astype(np.float64)) <= allowed))
            assert len(wrong) == 0, f"{len(wrong)} of {wanted.size} are wrong, from {wrong[0]} on"

    # The schedule

    def share_out(self, total, loops):
        """Boxes for some of the loops, whose product is `total`. Wasteful ones are slow to run."""

        def draw(left=total):
            boxes = {}
            for loop in self.shuffled(loops)[: self.rng.choice([1, 2, 3])]:
                boxes[loop] = self.rng.choice([n for n in range(1, left + 1) if left % n == 0])
                left //= boxes[loop]
            boxes[loop] *= left
            return {loop: box for loop, box in boxes.items() if box > 1}

        def count_boxes(boxes):
            return math.prod(math.ceil(self.extents[i] / boxes.get(i, 1)) for i in loops)

        return min((draw() for _ in range(6)), key=count_boxes)

    def schedule(self, is_complete, arch="sm_90a"):
        """Asks for tensor cores. All but the tile's sides is left open unless `is_complete`."""
        rng, form = self.rng, self.format
        rows = rng.choice([64, 128, 128, 192, 256] if is_complete else [64, 128])
        most = {64: 128, 128: 64, 192: 48, 256: 32}[rows] * 3 // form.registers
        most //= 1 if arch == "sm_90a" or form.registers == 3 else 2
        step = 16 if self.is_integer else 8
        columns = rng.choice([n for n in [*range(step, 129, step), 64, 64, 128, 256] if n <= most])
        sides = self.shuffled([("X", self.rows), ("Y", self.columns)])
        boxes = {**self.share_out(rows, sides[0][1]), **self.share_out(columns, sides[1][1])}
        lines = [f"space {', '.join(2 * loop for loop in boxes)}"]
        if is_complete:
            depth = rng.choice([form.slice, form.line, form.line, 2 * form.line])
            boxes |= self.share_out(depth, self.depth)
            slots = min(4, (140 << 10) // ((rows + columns) * 128 * math.ceil(depth / form.line)))
            if rng.random() < 0.3:
                lines.append(f"blocks {', '.join(self.free + self.depth)}")
            for name, _ in sides:
                stages = [rng.choice(["dram >> ", ""]), f"fifo({rng.randint(1, slots)}) >> sram"]
                lines.append(f"{name} >> {''.join(stages)}")
        lines = [f"tile {loop} by {box} as {2 * loop}" for loop, box in boxes.items()] + lines
        return "\n    ".join(["schedule drawn on cuda {", *lines]) + "\n}\n"
