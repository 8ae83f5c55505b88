"""Time `zy.optimize_module` on long modules, from text to text. It fails if a time is over its limit."""

import argparse
import gc
import re
import sys
import time
from pathlib import Path

import zymase as zy

SECONDS = {10_000: 3, 100_000: 40}
PIPELINES = {"default": None, "Enzyme-JAX's 132 names": Path(__file__).with_name("enzyme_pipeline.txt").read_text()}

# Each block makes %y from %x. `T` is their type, and `T6` has six rows.
BLOCKS = {
    "arithmetic": """
        %a = stablehlo.multiply %x, %first : T
        %b = stablehlo.tanh %a : T
        %c = stablehlo.constant dense<1.0> : T
        %d = stablehlo.multiply %b, %c : T
        %y = stablehlo.add %d, %x : T""",
    "pads, slices and products": """
        %zero = stablehlo.constant dense<0.0> : tensor<f32>
        %a = stablehlo.pad %x, %zero, low = [1, 0], high = [1, 0], interior = [0, 0] : (T, tensor<f32>) -> T6
        %b = stablehlo.tanh %a : T6
        %c = stablehlo.transpose %first, dims = [1, 0] : (T) -> T
        %d = stablehlo.dot_general %b, %c, contracting_dims = [1] x [0] : (T6, T) -> T6
        %e = stablehlo.concatenate %d, %x, dim = 0 : (T6, T) -> T10
        %f = stablehlo.reshape %e : (T10) -> tensor<40xf32>
        %g = stablehlo.slice %f [12:28] : (tensor<40xf32>) -> tensor<16xf32>
        %h = stablehlo.reshape %g : (tensor<16xf32>) -> T
        %y = stablehlo.add %h, %x : T""",
    "loops": """
        %zero = stablehlo.constant dense<0> : tensor<i32>
        %one = stablehlo.constant dense<1> : tensor<i32>
        %four = stablehlo.constant dense<4> : tensor<i32>
        %count, %y = stablehlo.while(%i = %zero, %a = %x) : tensor<i32>, T cond {
          %more = stablehlo.compare LT, %i, %four : (tensor<i32>, tensor<i32>) -> tensor<i1>
          stablehlo.return %more : tensor<i1>
        } do {
          %b = stablehlo.dynamic_slice %a, %i, %zero, sizes = [1, 4] : (T, tensor<i32>, tensor<i32>) -> T1
          %c = stablehlo.sine %b : T1
          %d = stablehlo.dynamic_update_slice %a, %c, %i, %zero : (T, T1, tensor<i32>, tensor<i32>) -> T
          %next = stablehlo.add %i, %one : tensor<i32>
          stablehlo.return %next, %d : tensor<i32>, T
        }""",
}


def module(block, size):
    count = size // block.count("stablehlo.")

    def copy(k):
        given = {"x": f"%y{k - 1}" if k else "%first", "first": "%first"}
        return re.sub(r"%(\w+)", lambda name: given.get(name[1], f"{name[0]}{k}"), block)

    text = f"func.func @main(%first: T) -> T {{{''.join(map(copy, range(count)))}\nreturn %y{count - 1} : T\n}}"
    return re.sub(r"\bT(\d*)\b", lambda rows: f"tensor<{rows[1] or 4}x4xf32>", text)


def seconds(text, pipeline):
    gc.collect()  # Or a small module would pay for freeing the large one before it.
    start = time.process_time()
    zy.optimize_module(text, pipeline)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=list(SECONDS))
    sizes, too_slow = parser.parse_args().sizes, False
    seconds(module(BLOCKS["loops"], 100), None)  # The first call imports JAX.
    print(f"| Module | Pipeline | {' | '.join(f'{size:,} ops' for size in sizes)} |\n|---|---|{'---|' * len(sizes)}")
    for kind, block in BLOCKS.items():
        for name, pipeline in PIPELINES.items():
            times = {size: seconds(module(block, size), pipeline) for size in sizes}
            too_slow |= any(taken > SECONDS.get(size, taken) for size, taken in times.items())
            print(f"| {kind} | {name} | {' | '.join(f'{taken:.1f} s' for taken in times.values())} |", flush=True)
    return too_slow


if __name__ == "__main__":
    sys.exit(main())
