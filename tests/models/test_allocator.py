import os
import platform
import subprocess
import sys

import pytest

SCRIPT = """
import resource, numpy, torch
from renobench.models import FNO
from renobench.support.allocator import keep_freed_memory

def mebibytes_left_by_a_freed_array():
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
    before = resident()
    numpy.ones(400 * 2**20, numpy.uint8)
    return (resident() - before) // 2**20

with torch.no_grad():
    FNO(width=32, depth=1)(torch.randn(20, 1, 128, 128))
print(mebibytes_left_by_a_freed_array())
keep_freed_memory()
print(mebibytes_left_by_a_freed_array())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc")
def test_only_an_explicit_call_makes_the_process_keep_freed_memory():
    untuned = {k: v for k, v in os.environ.items() if not k.startswith(("MALLOC_", "GLIBC_"))}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=untuned, text=True)
    after_a_model, after_the_call = map(int, output.split())
    assert after_a_model < 40
    assert after_the_call > 200
