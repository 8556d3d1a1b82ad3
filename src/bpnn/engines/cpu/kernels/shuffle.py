"""Shuffles as RandomState.permutation does, with the same draws from the caller's own generator."""

from bpnn.engines.cpu.codegen.emitter import Emitter
from bpnn.engines.cpu.codegen.values import BIT, I32, I64, IrValue
from bpnn.engines.cpu.codegen.vector_math import minimum
from bpnn.engines.cpu.kernels.control import may_go_on

WORDS, FAR = 624, 397  # MT19937 (Matsumoto and Nishimura, 1998)
LANES = 8


def shuffle(k: Emitter, is_twister: bool) -> None:
    """Fisher-Yates. `generator` holds the addresses of a bit generator's state and of its next_uint32."""
    (count,), (order, generator, stop) = k.integers(1), k.pointers(3)
    state, words, top = k.load_pointer(generator), k.stack(4 * WORDS), k.variable(count - 1)
    with k.loop(minimum(count * 4, 2**19), 64) as offset:  # the epoch has pushed it out of the cache
        k.prefetch(order + offset)
    with k.while_(lambda: (top.value > 0) & may_go_on(k, stop)):
        first = top.value
        bits = k.integer(-1) >> first.intrinsic("ctlz", BIT(1))  # the fewest that can spell it
        drawn = minimum(first - (bits >> 1), WORDS)  # none is wasted, even if all are accepted
        if is_twister:  # the usual generator is several times faster run here than called for each word
            drawn = _twister_words(k, state, words, drawn)
        else:
            with k.loop(drawn) as index:
                k.store(k.call_pointer(k.load(generator + 8, "q"), I32, state), words + index * 4)
        with k.loop(drawn, never_empty=True) as index:
            # A word above `top` is rejected. Swapping in place instead avoids an unpredictable branch.
            i, word = top.value, k.load_index(words, index) & bits
            here, there = order + i * 4, order + word.intrinsic("umin", i.ir) * 4
            pair = k.load(here, "I"), k.load(there, "I")
            k.store(pair[1], here)
            k.store(pair[0], there)
            top.value = i - (word <= i).convert("zext", I64)


def _twister_words(k: Emitter, state: IrValue, out: IrValue, wanted: IrValue) -> IrValue:
    """Draw up to `wanted` words, and return how many. NumPy's state is the words, then a cursor."""
    cursor = state + 4 * WORDS
    with k.when(k.load(cursor, "I") >= WORDS):
        _twist(k, state)
        k.store(k.wrap(I32(0)), cursor)
    place = k.load(cursor, "I").convert("zext", I64)
    count = minimum(wanted, WORDS - place)

    def temper(index: IrValue, mask: IrValue | None) -> None:
        word = k.load(state + (place + index) * 4, "I", LANES, mask)
        word ^= word >> 11
        word ^= (word << 7) & 0x9D2C5680
        word ^= (word << 15) & 0xEFC60000
        k.store(word ^ (word >> 18), out + index * 4, mask)

    k.sweep(count, LANES, True, temper)
    k.store((place + count).convert("trunc", I32), cursor)
    return count


def _twist(k: Emitter, words: IrValue) -> None:
    # The words wrap round, so they fall into three stretches by where their two neighbours lie.
    near = WORDS - FAR
    stretches = (0, near, 1, FAR), (near, WORDS - 1, 1, -near), (WORDS - 1, WORDS, 1 - WORDS, -near)
    for first, end, following, far in stretches:
        whole = end - (end - first) % LANES
        for start, stop, lanes in ((first, whole, LANES), (whole, end, 1)):
            with k.loop(stop, lanes, start) as index:
                own, after, distant = (
                    k.load(words + (index + n) * 4, "I", lanes) for n in (0, following, far)
                )
                joined = (own & 0x80000000) | (after & 0x7FFFFFFF)
                k.store(distant ^ (joined >> 1) ^ ((joined & 1) * 0x9908B0DF), words + index * 4)
