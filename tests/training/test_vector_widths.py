"""Other processors' tiles. A width is fixed at import, so each runs in a process of its own."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

from snugfit.training.jit import vector_registers

AVX512 = "+avx,+avx2,+fma,+avx512f,+avx512vl,+avx512dq,+avx512bw"
ASSEMBLY = """
from numba import typeof
from snugfit import Recipe
from snugfit.tasks import Regression
from snugfit.training.compiled import layers, matmul
from snugfit.training.compiled.trainer import Examples, Fold, Job, _start, np

rows = Examples(np.zeros((1, 1), np.float32), np.zeros(1), np.ones(1))
state = _start(Job((Recipe(),), Fold(Regression(), rows, None, seed=0)))
for kernel, arguments in (
    (layers.forward, (state.net, state.settings, 0, False, 0, 0)),
    (layers.backward, (state.net, 0, False)),
):
    kernel.compile(tuple(map(typeof, arguments)))
    print(*kernel.inspect_asm().values())
"""


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("triple", "features", "expected"),
    [
        ("x86_64-unknown-linux-gnu", AVX512, (16, 32)),
        ("x86_64-pc-windows-msvc", "+avx,+avx2,-avx512f", (8, 16)),
        ("x86_64-unknown-linux-gnu", "", (4, 16)),
        ("arm64-apple-darwin", "", (4, 32)),
        ("aarch64-unknown-linux-gnu", "+neon", (4, 32)),
    ],
)
def test_the_width_follows_the_processor(triple, features, expected):
    assert vector_registers(triple, features) == expected


@pytest.mark.parametrize("vectors", ["16x32", "4x32"])
def test_other_widths_match_the_oracles(vectors):
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("against_oracles", "lookups")]
    chosen = "singular_values or padding or wide_layers or small_table or (everything and many)"
    python("-m", "pytest", "-qx", *files, "-k", chosen, SNUGFIT_VECTORS=vectors)


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="needs x86")
def test_avx512_tiles_stay_in_full_width_registers(monkeypatch):
    monkeypatch.delenv("SNUGFIT_VECTORS", raising=False)
    assembly = python("-c", ASSEMBLY, NUMBA_CPU_NAME="skylake-avx512", NUMBA_CPU_FEATURES=AVX512)
    loops = re.findall(r"^\.?(LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\.?\1$", assembly, re.MULTILINE)
    tiles = [body for _, body in loops if body.count("vfmadd") == 16 and "vdiv" not in body]
    assert len(tiles) >= 3
    for body in tiles:
        assert not re.search(r"[xy]mm|zmm.*\(%rsp\)|\(%rsp\).*zmm", body)
