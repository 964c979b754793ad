"""Shows a loop nest before and after loop-invariant code motion, and times its kernel both ways."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from bindings import COMMAND

PROGRAM = """\
func.func @main(%x: f32) -> f32 {
  %zero = arith.constant 0.0 : f32
  %total = affine.for %i = 0 to 1000 iter_args(%outer = %zero) -> f32 {
    %partial = affine.for %j = 0 to 1000 iter_args(%sum = %outer) -> f32 {
      %scale = math.tanh %x : f32
      %number = arith.index_cast %i : index to i32
      %row = arith.sitofp %number : i32 to f32
      %angle = arith.mulf %scale, %row : f32
      %term = math.atan %angle : f32
      %next = arith.addf %sum, %term : f32
      affine.yield %next : f32
    }
    affine.yield %partial : f32
  }
  return %total : f32
}
"""
PASS = "loop-invariant-code-motion"
NOISE = 1.15


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default=str(COMMAND), help="the tilewright command")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    def tilewright(*arguments: str) -> str:
        return subprocess.run(
            [options.command, *arguments], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "loops.mlir"
        path.write_text(PROGRAM)
        print("Before:", tilewright("opt", str(path)), sep="\n")
        print("After:", tilewright("opt", str(path), f"--{PASS}"), sep="\n")
        bench = ["bench", str(path), "--device", options.device, "--json"]
        before = json.loads(tilewright(*bench, "--disable-pass", PASS))["median_ms"]
        after = json.loads(tilewright(*bench))["median_ms"]
    print(
        f"On {options.device}: {before:.3f} ms without the pass, {after:.3f} ms with it ({before / after:.2f}x)."
    )
    if before / after < NOISE:
        print("The pass gains nothing here: the code generator after it hoists the same code anyway.")


if __name__ == "__main__":
    main()
