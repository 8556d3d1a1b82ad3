from bpnn.engines.cpu.codegen.target import CpuTarget, host


def runnable_targets():
    """The host, then the older instruction sets that it can also run."""
    own = host()
    older = [("skylake-avx512", 64, 32), ("haswell", 32, 16), ("x86-64", 16, 16)] if own.is_x86 else []
    return [
        own,
        *(CpuTarget(own.triple, cpu, "", *shape) for cpu, *shape in older if shape[0] <= own.vector_bytes),
    ]
