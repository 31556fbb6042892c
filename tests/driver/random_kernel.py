"""Random OpenCL kernels with divergence and barriers, and what they must compute.

Each piece is generated as its text and as a function that runs it on NumPy arrays with an element
for each work-item. A statement's function takes the mask of those that reach it, and returns the
mask of those that go on to the next.
"""

import math
import random

import numpy as np

U = np.uint32
VARIABLES, PRIVATE, TABLE, OUTPUTS, COUNTERS = 4, 8, 4096, 3, 4
GROUPS = [(64,), (256,), (48,), (19,), (7,), (1,), (16, 8), (32, 3), (8, 8), (2, 12), (5, 3, 2)]

OPERATORS = {
    "({} + {})": np.add,
    "({} - {})": np.subtract,
    "({} * {})": np.multiply,
    "({} & {})": np.bitwise_and,
    "({} | {})": np.bitwise_or,
    "({} ^ {})": np.bitwise_xor,
    "({} >> {})": lambda a, b: a >> (b & 31),
    "({} << {})": lambda a, b: a << (b & 31),
    "({} / ({} | 1))": lambda a, b: a // (b | 1),
    "({} % ({} | 2))": lambda a, b: a % (b | 2),
    "(uint)((int){} / (int)({} % 99 + 1))": lambda a, b: np.trunc(a.view(np.int32) / (b % 99 + 1))
    .astype(np.int64)
    .astype(U),
    "min({}, {})": np.minimum,
    "max({}, {})": np.maximum,
    "(uint)(uchar)({} + {})": lambda a, b: (a + b) & 255,
    "(uint)(((ulong){} + {}) >> 1)": lambda a, b: ((a.astype(np.uint64) + b) >> 1).astype(U),
}
COMPARISONS = {
    "{} < {}": np.less,
    "{} >= {}": np.greater_equal,
    "(int){} > (int){}": lambda a, b: a.view(np.int32) > b.view(np.int32),
    "(({} ^ {}) & 1)": lambda a, b: (a ^ b) & 1 == 1,
    "{} % 5 == {} % 3": lambda a, b: a % 5 == b % 3,
}


class Kernel:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.group = GROUPS[seed % len(GROUPS)]
        self.groups = (*[2] * (len(self.group) - 1), 5)  # enough to merge, and one left over
        self.items = tuple(np.multiply(self.group, self.groups).tolist())
        self.size, self.count = math.prod(self.group), math.prod(self.items)
        self.table = np.random.default_rng(seed).integers(0, 1 << 32, TABLE, U)
        self.counters, self.agreed, self.loops = [], ["group"], []
        body, self.run = self.block(depth=3, together=self.random.random() < 0.7, least=5)
        self.source = f"""
            kernel void test(global uint *out, global uint *totals, global const uint *table) {{
                local uint shared[{self.size}];
                uint x = get_local_id(0), y = get_local_id(1), gx = get_global_id(0);
                uint id = (get_local_id(2) * get_local_size(1) + y) * get_local_size(0) + x;
                uint group = (get_group_id(2) * get_num_groups(1) + get_group_id(1))
                             * {self.groups[0]} + get_group_id(0);
                uint i = group * {self.size} + id, v0 = i, v1 = table[i], v2 = 3, v3 = x;
                uint own[{PRIVATE}] = {{0}};
                uint4 quad = (uint4)(1, 2, 3, 4);
                shared[id] = 0;
                {body}
                out[i] = v0 + 3 * v1 + 5 * v2 + 7 * v3 + own[v0 % {PRIVATE}] + quad.y - quad.w;
            }}"""

    def expected(self):
        """The arrays `out` and `totals`."""
        i = np.arange(self.count, dtype=U)
        local, group = i % self.size, i // self.size
        x, y = local % self.group[0], local // self.group[0] % (*self.group, 1)[1]
        self.names = {"i": i, "id": local, "group": group, "x": x, "y": y}
        self.names["gx"] = group % self.groups[0] * self.group[0] + x
        self.names |= {"v0": i, "v1": self.table[i], "v2": self.same(3), "v3": x}
        self.own, self.shared = np.zeros((self.count, PRIVATE), U), self.same(0)
        self.quad = np.tile(np.arange(1, 5, dtype=U), (self.count, 1))
        self.out, self.totals = np.zeros((OUTPUTS, self.count), U), np.zeros(COUNTERS, U)
        mask, v = self.run(np.ones(self.count, bool)), [self.names[f"v{k}"] for k in range(4)]
        total = v[0] + 3 * v[1] + 5 * v[2] + 7 * v[3] + self.own[i, v[0] % PRIVATE]
        self.out[0, mask] = (total + self.quad[:, 1] - self.quad[:, 3])[mask]
        return self.out, self.totals

    def check(self, queue, *builds):
        """Runs it once with each text of build options."""
        expected = self.expected()
        for options in builds:
            results = [np.zeros_like(array) for array in expected]
            queue.build(self.source, options)(self.items, *results, self.table, group=self.group)
            for result, wanted in zip(results, expected, strict=True):
                assert np.array_equal(result, wanted), f"{options}\n{self.source}"

    def same(self, number):
        return np.full(self.count, number, U)

    def constant(self):
        number = self.random.choice([0, 1, 2, 3, 4, 8, 15, 16, 17, 31, 64, 2**31 - 5, 2**32 - 3])
        return f"{number}u", lambda: self.same(number)

    def name(self, names):
        name = self.random.choice(names)
        return name, lambda: self.names[name]

    def combine(self, table, left, right):
        form, apply = self.random.choice(list(table.items()))
        return form.format(left[0], right[0]), lambda: apply(left[1](), right[1]())

    def index(self, depth=2):
        """An expression that is linear in the work-item's place, or nearly so."""
        if depth == 0:
            return self.name(["i", "id", "x", "gx", "y", *self.counters])
        other = self.constant() if self.random.random() < 0.7 else self.uniform(0)
        return self.combine(OPERATORS, self.index(depth - 1), other)

    def uniform(self, depth=1):
        if depth == 0:
            return self.name(self.agreed)
        return self.combine(OPERATORS, self.uniform(depth - 1), self.constant())

    def load(self):
        if self.random.random() < 0.5:
            text, place = self.index(self.random.randrange(3))
            return f"table[{text} % {TABLE}]", lambda: self.table[place() % TABLE]
        stride, start = self.random.choice([(1, 0), (1, 5), (2, 1), (3, 0), (-1, 2000)])
        text, place = self.name(["i", "id", "gx"])
        return (
            f"table[(int){text} * {stride} + {start}]",
            lambda: self.table[place().astype(int) * stride + start],
        )

    def value(self, depth=2):
        pick = self.random.random()
        if depth and pick < 0.5:
            return self.combine(OPERATORS, self.value(depth - 1), self.value(depth - 1))
        if depth and pick < 0.6:
            (c, test), (a, on), (b, off) = self.condition(), self.value(0), self.value(depth - 1)
            return f"({c} ? {a} : {b})", lambda: np.where(test(), on(), off())
        if depth and pick < 0.7:
            text, place = self.value(0)
            return f"own[{text} % {PRIVATE}]", lambda: self.own[self.names["i"], place() % PRIVATE]
        variable = self.name([f"v{k}" for k in range(VARIABLES)])
        return self.random.choice([variable, variable, self.load(), self.index(1), self.uniform()])

    def condition(self):
        left = self.random.choice([self.value(0), self.index(self.random.randrange(2))])
        right = self.random.choice([self.value(0), self.constant(), self.uniform(0)])
        return self.combine(COMPARISONS, left, right)

    def group_value(self):
        """The group agrees on it, though the compiler cannot always tell."""
        text, value = self.uniform()
        if self.random.random() < 0.3:
            hidden = f"table[({text} + (x * x + x) % 2) % {TABLE}]"
            return hidden, lambda: self.table[value() % TABLE]
        return text, value

    def assign(self, name, mask, values):
        self.names[name] = np.where(mask, values, self.names.get(name, self.same(0)))

    def plain(self):
        (text, value), (where, place) = self.value(), self.value(0)
        name, row = f"v{self.random.randrange(VARIABLES)}", self.random.randrange(1, OUTPUTS)

        def to_variable(mask):
            self.assign(name, mask, value() + self.names[name])

        def to_private(mask):
            self.own[mask, place()[mask] % PRIVATE] = value()[mask]

        def to_output(mask):
            self.out[row, mask] += value()[mask]

        def to_vector(mask):
            self.quad[mask] = (self.quad[:, [1, 2, 3, 0]] * 3 + value()[:, None])[mask]

        def to_counter(mask):
            np.add.at(self.totals, place()[mask] % COUNTERS, value()[mask])

        statement, do = self.random.choice(
            [(f"{name} += {text};", to_variable)] * 4
            + [
                (f"own[{where} % {PRIVATE}] = {text};", to_private),
                (f"out[{row * self.count} + i] += {text};", to_output),
                (f"quad = quad.yzwx * 3 + {text};", to_vector),
                (f"atomic_add(totals + {where} % {COUNTERS}, {text});", to_counter),
            ]
        )
        return statement, lambda mask: do(mask) or mask

    def exchange(self):
        (text, value), (where, place) = self.value(1), self.index(1)
        name = f"v{self.random.randrange(VARIABLES)}"

        def run(mask):
            self.shared[mask] = value()[mask]
            other = self.names["group"] * self.size + place() % self.size
            self.assign(name, mask, self.names[name] ^ self.shared[other])
            return mask

        fence = "barrier(CLK_LOCAL_MEM_FENCE);"
        return f"shared[id] = {text}; {fence} {name} ^= shared[{where} % {self.size}]; {fence}", run

    def test(self, together):
        if together:
            return self.combine(COMPARISONS, self.group_value(), self.uniform(0))
        return self.condition()

    def branch(self, depth, together):
        text, test = self.test(together)
        (on_text, on), (off_text, off) = (self.block(depth - 1, together, k) for k in (1, 0))

        def run(mask):
            taken = test()
            return on(mask & taken) | off(mask & ~taken)

        return f"if ({text}) {{ {on_text} }} else {{ {off_text} }}", run

    def switch(self, depth):
        text, value = self.value(1)
        self.loops.append(None)
        cases = [(*self.block(depth - 1, False, 1), self.random.random() < 0.6) for _ in range(3)]
        self.loops.pop()

        def run(mask):
            choice, falling = value() % 4, np.zeros_like(mask)
            done = mask & (choice == 3)
            for number, (_, case, breaks) in enumerate(cases):
                falling = case(falling | mask & (choice == number))
                done, falling = done | falling & breaks, falling & (not breaks)
            return done | falling

        body = (f"case {k}: {c[0]} {'break;' * c[2]}" for k, c in enumerate(cases))
        return f"switch ({text} % 4) {{ {' '.join(body)} }}", run

    def loop(self, depth, together):
        counter = f"k{len(self.counters)}"
        text, bound = (
            self.group_value() if together or self.random.random() < 0.4 else self.value(0)
        )
        exits = {"together": together}
        self.counters.append(counter)
        self.agreed += [counter] * together
        self.loops.append(exits)
        body_text, body = self.block(depth - 1, together, 1)
        self.loops.pop()
        self.agreed = [name for name in self.agreed if name != counter]
        self.counters.pop()

        def run(mask):
            exits["break"] = np.zeros_like(mask)
            for k in range(5):
                self.assign(counter, mask, self.same(k))
                goes_on = self.names[counter] < bound() % 5
                exits["break"] |= mask & ~goes_on
                exits["continue"] = np.zeros_like(mask)
                mask = body(mask & goes_on) | exits["continue"]
            return exits["break"]

        return (
            f"for (uint {counter} = 0; {counter} < {text} % 5; {counter}++) {{ {body_text} }}",
            run,
        )

    def jump(self, together):
        exits = self.loops[-1] if self.loops else None
        word = self.random.choice(["break", "continue"]) if exits else "return"
        if not exits or self.random.random() < 0.2 or (exits["together"] and not together):
            word, together = "return", together and self.random.random() < 0.5
        text, test = self.test(together)
        if word == "return" and not together:
            (rare, value), common = self.value(0), test
            text, test = f"({text}) && {rare} % 4 == 1", lambda: common() & (value() % 4 == 1)

        def run(mask):
            taken = test()
            if word != "return":
                exits[word] = exits[word] | mask & taken
            return mask & ~taken

        return f"if ({text}) {word};", run

    def statement(self, depth, together):
        pick = self.random.random()
        stays_together = together and self.random.random() < 0.5
        if depth and pick < 0.2:
            return self.branch(depth, stays_together)
        if depth and pick < 0.4:
            return self.loop(depth, stays_together)
        if depth and pick < 0.44:
            return self.switch(depth)
        if 0.44 <= pick < 0.54:
            return self.jump(together)
        return self.exchange() if together and pick > 0.75 else self.plain()

    def block(self, depth, together, least):
        """`together` says that all of a group's remaining work-items run it, or none."""
        count = self.random.randint(least, least + 2)
        statements = [self.statement(depth, together) for _ in range(count)]

        def run(mask):
            for _, statement in statements:
                mask = statement(mask) if mask.any() else mask
            return mask

        return "\n".join(text for text, _ in statements), run
