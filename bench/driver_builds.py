"""How the time to compile a generated OpenCL kernel grows with its length.

    python3 bench/driver_builds.py --steps 100

Each kernel is made of that many steps of one kind, and then of ten times as many. The time is by
the clock, from the source to assembly or PTX, with an empty cache. No device is needed.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

COMMAND = Path(os.environ.get("SYSTOLIX_BUILD", "build")) / "bin" / "systolix"

# A step's number is k.
STEPS = {
    "arithmetic": "a = a * {k}.5f + b; b = b * b - a;",
    "loads": "a += in[i + {k} * n] * b; b -= in[{k}];",
    "stores": "a = a * b + in[i + {k}]; out[i + {k} * n] = a;",
    "branches": "if (a > in[{k}]) {{ b += in[i + {k}]; a *= b; }} else out[i] = a -= b;",
    "calls": "a = sin(a) + exp(b * {k}.5f); b = sqrt(fabs(a));",
    "loops": "for (int j = 0; j < n; j++) a = a * b + in[j + {k}];",
    "divergent loops": "for (int j = i; j < n + {k}; j += 7) a = a * b + in[j];",
    "nested loops": "for (int j = 0; j < n; j++) for (int m = 0; m < j; m++) a += in[m + {k}] * b;",
    "barriers": "own[id] = a; SYNC; a += own[(id + {k}) % 64]; SYNC;",
    "barrier loops": "for (int j = 0; j < n; j++) {{ own[id] = a; SYNC; a += own[j]; SYNC; }}",
}


def source_of(step: str, count: int) -> str:
    steps = "\n".join(step.format(k=k) for k in range(count))
    return f"""#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
    kernel void generated(global float *out, global const float *in, int n) {{
        local float own[64];
        int i = get_global_id(0), id = get_local_id(0);
        float a = in[i], b = in[i + n];
        {steps}
        out[i] = a + b;
    }}"""


def build_seconds(source: str, target: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "generated.cl"
        path.write_text(source)
        line = [str(COMMAND), "clc", str(path), "--target", target, "--local", "64", "--show-code"]
        env = {**os.environ, "SYSTOLIX_CACHE_DIR": folder}
        start = time.perf_counter()
        subprocess.run(line, env=env, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--only", default="", help="a pattern, such as 'cuda loops'")
    options = parser.parse_args()
    print(f"{'seconds':24} {options.steps:8} {10 * options.steps:8}")
    for target in "cpu", "cuda":
        for kind, step in STEPS.items():
            if re.search(options.only, name := f"{target} {kind}"):
                short, long = (
                    build_seconds(source_of(step, times * options.steps), target)
                    for times in (1, 10)
                )
                print(f"{name:24} {short:8.2f} {long:8.2f} {long / short:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
