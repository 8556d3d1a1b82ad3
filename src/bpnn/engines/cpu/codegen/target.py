"""The CPU that code is compiled for."""

from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class CpuTarget(NamedTuple):
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def cache_bytes(self) -> int:
        """Half of a core's second-level cache, on the CPUs that have such vectors."""
        return 2**19 if self.vector_bytes == 64 else 2**18

    @property
    def has_bf16(self) -> bool:
        return "+avx512bf16" in self.features

    @property
    def has_slow_roots(self) -> bool:
        """Intel's 512-bit square root takes 19 to 31 cycles; AMD's is faster than a refined estimate."""
        return self.vector_bytes == 64 and not self.cpu.startswith("znver")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))


@cache
def host() -> CpuTarget:
    triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
    features = llvm.get_host_cpu_features()
    if not triple.startswith("x86_64"):
        return CpuTarget(triple, cpu, features.flatten(), 16, 32)
    if features.get("avx512vl"):
        return CpuTarget(triple, cpu, features.flatten(), 64, 32)
    return CpuTarget(triple, cpu, features.flatten(), 32 if features.get("avx2") else 16, 16)
