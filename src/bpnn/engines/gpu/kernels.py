# mypy: ignore-errors
# Triton reads annotations as its own types, so these functions carry no others.
"""The one kernel, `walk`, and the tiles of work that it is made of. See `plan.py` for what it reads.

Programs never wait for each other: between phases stands either the end of a launch or, when one program
does everything, a barrier. Every place comes from the int64 table, so no offset can overflow. Every real
number comes from memory, since Triton would pass a float argument as float32.
"""

import triton
import triton.language as tl

from bpnn.engines import fused
from bpnn.engines.gpu import device, plan
from bpnn.engines.gpu.tracing import traced
from bpnn.nn import dropout, layers

INTERPRETED = tl.constexpr(device.INTERPRETED)
SMALL, NONE = tl.constexpr(plan.SMALL_TILE), tl.constexpr(plan.NONE)
HEADER_SIZE, OP_SIZE, STEP_SIZE = (
    tl.constexpr(len(x)) for x in (plan.Header._fields, plan.TileOp._fields, plan.STEP)
)
FETCH, FORWARD, LOSS, BACKWARD, GRADIENT, EMBEDDING_GRADIENT, UPDATE = (
    tl.constexpr(kind.value) for kind in plan.OpKind
)


def _places(fields, names):
    return [tl.constexpr(fields.index(name)) for name in names.split()]


KIND, DOWN, ACROSS, N_IN, N_OUT, PARTS = _places(plan.TileOp._fields, "kind down across n_in n_out parts")
A_IN, A_OUT, SLOPE, DELTA_IN, DELTA_OUT = _places(plan.TileOp._fields, "a_in a_out slope delta_in delta_out")
SUMS, N_SUMS, BLOCK, N_PENALISED = _places(plan.TileOp._fields, "sums n_sums block n_penalised")
ACTIVATION, KEYS, SLOT = _places(plan.TileOp._fields, "activation keys slot")
LABELLED, WEIGHTED, N_SLOTS = _places(plan.Header._fields, "labelled weighted n_slots")
MOVED, STATE_0, STATE_1, FACTORS = _places(plan.Header._fields, "moved state_0 state_1 factors")
N_NUMBERS, N_TERMS, N_MIXTURES = _places(plan.Header._fields, "numbers terms mixtures")
START, N_ROWS, DROPOUT, DROPOUT_KEY = _places(plan.STEP, "start n_rows dropout dropout_key")
INVERSE_WEIGHT, SIZE, DECAY, SHRINK = _places(plan.STEP, "inverse_weight size decay shrink")
(CONSTANTS,) = _places(plan.STEP, "constant_0")

_row_keys, _drop = traced(fused.row_keys, 2), traced(dropout.drop, 4)
_wave, _frequency_gradient = traced(layers.wave, 3), traced(layers.frequency_gradient, 2)
_exp_of_difference, _logarithm = traced(fused.exp_of_difference, 2), traced(fused.logarithm, 1)


@triton.jit(do_not_specialize=["first_op", "last_op", "first_step", "n_steps"])
def walk(
    table,
    clock,
    schedule,
    log,
    numbers,
    X,
    Y,
    weights,
    flat,
    signals,
    first_op,
    last_op,
    first_step,
    n_steps,
    activate: tl.constexpr,
    loss: tl.constexpr,
    update: tl.constexpr,  # None if nothing is learned
    SOFTMAX: tl.constexpr,
    CHAIN_RULE: tl.constexpr,
    EMBEDS: tl.constexpr,
    TILE: tl.constexpr,
    PRODUCTS: tl.constexpr,  # "ieee", "bf16", or "cublas" if they are made before the launch
):
    """Do some operations of some steps, counted from the clock's. The grid is (tiles, operations)."""
    # Left to hoist, the compiler would work out every kind's addresses up front, and run out of registers.
    for offset in tl.range(n_steps, disable_licm=True):
        now = tl.load(clock) + first_step + offset
        step, logged = schedule + now * STEP_SIZE, log + now * tl.load(table + N_SLOTS)
        listed, n_rows = numbers + tl.load(step + START).to(tl.int64), tl.load(step + N_ROWS).to(tl.int64)
        for number in tl.range(first_op + tl.program_id(1), last_op, tl.num_programs(1), disable_licm=True):
            op = table + HEADER_SIZE + number * OP_SIZE
            kind = tl.load(op + KIND)
            n_tiles = tl.load(op + PARTS) * tl.load(op + DOWN) * tl.load(op + ACROSS)
            for tile in tl.range(tl.program_id(0), n_tiles, tl.num_programs(0), disable_licm=True):
                slot = logged + tl.load(op + SLOT) + tile
                if kind == FETCH:
                    _fetch(table, op, tile, listed, n_rows, X, flat, signals, EMBEDS)
                elif kind == FORWARD:
                    _forward(table, op, tile, step, listed, n_rows, flat, signals, activate, TILE, PRODUCTS)
                elif kind == LOSS:
                    _loss(
                        table, op, tile, slot, listed, n_rows, Y, weights, signals, loss, SOFTMAX, CHAIN_RULE
                    )
                elif update is not None:
                    if kind == BACKWARD:
                        _backward(op, tile, n_rows, flat, signals, TILE, PRODUCTS)
                    elif kind == UPDATE:
                        _update_from_parts(table, op, tile, step, slot, flat, signals, update)
                    elif kind == EMBEDDING_GRADIENT:
                        if EMBEDS:
                            _embedding_gradient(table, op, tile, n_rows, flat, signals)
                    elif PRODUCTS != "cublas":
                        _gradient(table, op, tile, step, slot, n_rows, flat, signals, update, TILE, PRODUCTS)
            tl.debug_barrier()  # other threads will read what each has stored


@triton.jit
def _indices(op, tile, SIDE: tl.constexpr):
    """Return the tile's rows, (SIDE, 1), and its columns, (1, SIDE)."""
    across, span = tl.load(op + ACROSS), tl.arange(0, SIDE)
    return (tile // across % tl.load(op + DOWN)) * SIDE + span[:, None], tile % across * SIDE + span[None, :]


@triton.jit
def _only_if(condition, mask):
    return tl.where(condition, mask, False)  # the interpreter's `&` makes integers of a scalar and a mask


@triton.jit
def _product(left, in_left, left_stride, right, in_right, right_stride, first, last, PRODUCTS: tl.constexpr):
    """Σ left[k] · right[k] for k in [first, last). Those are a column and a row of pointers, with masks."""
    total = tl.full((left.shape[0], right.shape[1]), 0, left.dtype.element_ty)
    for start in range(first, last, SMALL):
        k = start + tl.arange(0, SMALL).to(tl.int64)
        x = tl.load(left + k[None, :] * left_stride, in_left & (k[None, :] < last), 0.0)
        y = tl.load(right + k[:, None] * right_stride, in_right & (k[:, None] < last), 0.0)
        if PRODUCTS == "bf16":
            x, y = x.to(tl.bfloat16, "rtne"), y.to(tl.bfloat16, "rtne")
            if INTERPRETED:  # which would multiply their bits as integers
                x, y = x.to(tl.float32), y.to(tl.float32)
        total = tl.dot(x, y, total, input_precision="ieee", out_dtype=total.dtype)
    return total


@triton.jit
def _made_by_cublas(op, signals, row, unit, n_rows, width):
    return tl.load(signals + tl.load(op + SUMS) + row * width + unit, (row < n_rows) & (unit < width), 0.0)


@triton.jit
def _embedding(table):
    """Return its numbers, terms and mixtures, and the places of its phases, mixing and gains."""
    numbers, terms = tl.load(table + N_NUMBERS), tl.load(table + N_TERMS)
    mixtures = tl.load(table + N_MIXTURES)
    return numbers, terms, mixtures, terms * numbers, 2 * terms * numbers, (2 + mixtures) * terms * numbers


@triton.jit
def _fetch(table, op, tile, listed, n_rows, X, flat, signals, EMBEDS: tl.constexpr):
    """a[1] = x for the step's rows, or their embedding."""
    row, unit = _indices(op, tile, SMALL)
    n_in, n_out = tl.load(op + N_IN), tl.load(op + N_OUT)
    inside, at = (row < n_rows) & (unit < n_out), signals + row * (n_out + 1) + unit
    own_row = X + tl.load(listed + row, row < n_rows, 0) * n_in
    a = tl.load(own_row + unit, inside & (unit < n_in), 0.0)
    if EMBEDS:
        numbers, terms, _, phases, mixing, gains = _embedding(table)
        own, mixed, beyond = flat + tl.load(op + BLOCK), (unit >= n_in) & (unit < n_out), unit - n_in
        x = tl.load(own_row + beyond % numbers, inside & mixed, 0.0)
        for term in range(terms):
            place = own + term * numbers + beyond % numbers
            wave, _slope = _wave(x, tl.load(place, mixed, 0.0), tl.load(place + phases, mixed, 0.0))
            share = tl.load(place + mixing + beyond // numbers * terms * numbers, mixed, 0.0)
            a += share * wave
        tl.store(at + tl.load(op + SLOPE), a, inside)
        a *= tl.load(own + gains + unit, unit < n_out, 0.0)
    tl.store(at + tl.load(op + A_OUT), a, inside)


@triton.jit
def _forward(
    table,
    op,
    tile,
    step,
    listed,
    n_rows,
    flat,
    signals,
    activate: tl.constexpr,
    TILE: tl.constexpr,
    PRODUCTS: tl.constexpr,
):
    """z[l+1] = W[l]ᵀ a[l] + b[l] and, in a hidden layer, a[l+1] = f(z[l+1])."""
    row, unit = _indices(op, tile, TILE)
    n_in, n_out = tl.load(op + N_IN), tl.load(op + N_OUT)
    inputs, W = signals + tl.load(op + A_IN) + row * (n_in + 1), flat + tl.load(op + BLOCK) + unit
    if PRODUCTS == "cublas":
        a = _made_by_cublas(op, signals, row, unit, n_rows, n_out)
    else:
        a = _product(inputs, row < n_rows, 1, W, unit < n_out, n_out, 0, n_in, PRODUCTS)
    a += tl.load(W + n_in * n_out, unit < n_out, 0.0)
    inside, at = (row < n_rows) & (unit < n_out), signals + row * (n_out + 1) + unit
    if tl.load(op + SLOPE) != NONE:
        a, slope = activate(tl.load(op + ACTIVATION), a)
        share = tl.load(step + DROPOUT).to(a.dtype)
        if share > 0:
            step_key = tl.load(step + DROPOUT_KEY).to(tl.int64).to(tl.uint32)
            row_number = tl.load(listed + row, row < n_rows, 0).to(tl.uint32)
            unit_key = tl.load(table + tl.load(op + KEYS) + unit, unit < n_out, 0).to(tl.uint32)
            a, slope = _drop(a, slope, _row_keys(row_number, step_key) + unit_key, share)
        tl.store(at + tl.load(op + SLOPE), slope, inside)
    tl.store(at + tl.load(op + A_OUT), a, inside)


@triton.jit
def _output_terms(z, y, labelled, weight, largest, log_sum, unit, inside, loss: tl.constexpr):
    """`z` and `y` point to the start of each row."""
    target = tl.load(y + tl.where(labelled, 0, unit), inside, 0.0)
    target = tl.where(labelled, (target == unit.to(target.dtype)).to(target.dtype), target)
    return loss(tl.load(z + unit, inside, 0.0) - largest - log_sum, target, weight)


@triton.jit
def _loss(
    table,
    op,
    tile,
    slot,
    listed,
    n_rows,
    Y,
    weights,
    signals,
    loss: tl.constexpr,
    SOFTMAX: tl.constexpr,
    CHAIN_RULE: tl.constexpr,
):
    """The outputs, the loss, δ[L] and the curvature of a band of rows."""
    row, span = _indices(op, tile, SMALL)
    n_out, labelled, present = tl.load(op + N_OUT), tl.load(table + LABELLED) != 0, row < n_rows
    at, row_number = signals + row * (n_out + 1), tl.load(listed + row, present, 0)
    z, y = at + tl.load(op + A_IN), Y + row_number * tl.where(labelled, 1, n_out)
    weight = tl.load(weights + row_number, _only_if(tl.load(table + WEIGHTED) != 0, present), 1.0)
    zeros = tl.full((SMALL, 1), 0, weight.dtype)
    largest, log_sum, pull = zeros, zeros, zeros
    if SOFTMAX:
        largest, total = tl.load(z, present, 0.0), zeros
        for start in range(0, n_out, SMALL):
            values = tl.load(z + start + span, present & (start + span < n_out), -float("inf"))
            largest = tl.maximum(largest, tl.max(values, 1, keep_dims=True))
        for start in range(0, n_out, SMALL):
            values = tl.load(z + start + span, present & (start + span < n_out), -float("inf"))
            total += tl.sum(_exp_of_difference(values, largest), 1, keep_dims=True)
        log_sum = _logarithm(total)
    if CHAIN_RULE:
        for start in range(0, n_out, SMALL):
            inside = present & (start + span < n_out)
            terms = _output_terms(z, y, labelled, weight, largest, log_sum, start + span, inside, loss)
            pull += tl.sum(tl.where(inside, terms[1], 0.0), 1, keep_dims=True)
    losses = tl.full((SMALL, SMALL), 0, tl.float64)
    for start in range(0, n_out, SMALL):
        unit = start + span
        inside = present & (unit < n_out)
        own, delta, curvature, a = _output_terms(z, y, labelled, weight, largest, log_sum, unit, inside, loss)
        if CHAIN_RULE:
            delta -= a * pull
        losses += tl.where(inside, own, 0.0).to(tl.float64)
        tl.store(at + tl.load(op + A_OUT) + unit, a, inside)
        tl.store(at + tl.load(op + DELTA_OUT) + unit, delta, inside)
        tl.store(at + tl.load(op + SLOPE) + unit, curvature, inside)
    tl.store(slot, tl.sum(losses))


@triton.jit
def _backward(op, tile, n_rows, flat, signals, TILE: tl.constexpr, PRODUCTS: tl.constexpr):
    """δ[l] = (W[l] δ[l+1]) · f'(z[l])."""
    row, unit = _indices(op, tile, TILE)
    n_in, n_out, slope = tl.load(op + N_IN), tl.load(op + N_OUT), tl.load(op + SLOPE)
    later = signals + tl.load(op + DELTA_OUT) + row * (n_out + 1)
    W = flat + tl.load(op + BLOCK) + unit * n_out
    if PRODUCTS == "cublas":
        delta = _made_by_cublas(op, signals, row, unit, n_rows, n_in)
    else:
        delta = _product(later, row < n_rows, 1, W, unit < n_in, 1, 0, n_out, PRODUCTS)
    inside, at = (row < n_rows) & (unit < n_in), signals + row * (n_in + 1) + unit
    delta *= tl.load(at + slope, _only_if(slope != NONE, inside), 1.0)
    tl.store(at + tl.load(op + DELTA_IN), delta, inside)


@triton.jit
def _gradient(
    table,
    op,
    tile,
    step,
    slot,
    n_rows,
    flat,
    signals,
    update: tl.constexpr,
    TILE: tl.constexpr,
    PRODUCTS: tl.constexpr,
):
    """Σ a[l] δ[l+1]ᵀ over one part of the rows. If that is all of them, the weights move at once."""
    source, unit = _indices(op, tile, TILE)
    n_in, n_out = tl.load(op + N_IN), tl.load(op + N_OUT)
    part = tile // (tl.load(op + DOWN) * tl.load(op + ACROSS))
    part_rows = (n_rows - 1) // tl.load(op + PARTS) + 1
    first, last = part * part_rows, tl.minimum((part + 1) * part_rows, n_rows)
    a, delta = signals + tl.load(op + A_IN) + source, signals + tl.load(op + DELTA_OUT) + unit
    grad = _product(a, source <= n_in, n_in + 1, delta, unit < n_out, n_out + 1, first, last, PRODUCTS)
    inside, index = (source <= n_in) & (unit < n_out), source * n_out + unit
    if tl.load(op + SUMS) == NONE:
        _update(table, op, step, slot, flat, index, inside, grad, update)
    else:
        tl.store(signals + tl.load(op + SUMS) + part * (n_in + 1) * n_out + index, grad, inside)


@triton.jit
def _embedding_gradient(table, op, tile, n_rows, flat, signals):
    """The sums over a band of rows, which is one part."""
    row, unit = _indices(op, tile, SMALL)
    n_in, n_out = tl.load(op + N_IN), tl.load(op + N_OUT)
    numbers, terms, mixtures, phases, mixing, gains = _embedding(table)
    inside, at = (row < n_rows) & (unit < n_out), signals + row * (n_out + 1) + unit
    own = flat + tl.load(op + BLOCK) + unit
    sums = signals + tl.load(op + SUMS) + tile // tl.load(op + ACROSS) * (gains + n_out) + unit
    deltas, before_gains = at + tl.load(op + DELTA_OUT), tl.load(at + tl.load(op + SLOPE), inside, 0.0)
    tl.store(sums + gains, _over_rows(tl.load(deltas, inside, 0.0) * before_gains), unit < n_out)
    if tile % tl.load(op + ACROSS) * SMALL < numbers:
        waved = unit < numbers
        for term in range(terms):
            place = term * numbers
            frequency, phase = tl.load(own + place, waved, 0.0), tl.load(own + place + phases, waved, 0.0)
            wave, slope = _wave(before_gains, frequency, phase)
            for_wave = tl.full(wave.shape, 0, wave.dtype)
            for mixture in range(mixtures):
                output, share = n_in + mixture * numbers, mixing + mixture * terms * numbers + place
                delta = tl.load(deltas + output, inside & waved, 0.0)
                delta *= tl.load(own + gains + output, waved, 0.0)
                tl.store(sums + share, _over_rows(delta * wave), waved)
                for_wave += delta * tl.load(own + share, waved, 0.0)
            tl.store(sums + place, _over_rows(_frequency_gradient(for_wave * slope, before_gains)), waved)
            tl.store(sums + place + phases, _over_rows(for_wave * slope), waved)


@triton.jit
def _over_rows(values):
    return tl.sum(values, 0, keep_dims=True)


@triton.jit
def _update_from_parts(table, op, tile, step, slot, flat, signals, update: tl.constexpr):
    count = tl.load(op + N_OUT)
    index = tile * SMALL * SMALL + tl.arange(0, SMALL * SMALL).to(tl.int64)
    grad = tl.full(index.shape, 0, tl.float64)
    for part in range(tl.load(op + N_SUMS)):
        grad += tl.load(signals + tl.load(op + SUMS) + part * count + index, index < count, 0.0)
    _update(table, op, step, slot, flat, index, index < count, grad.to(flat.dtype.element_ty), update)


@triton.jit
def _update(table, op, step, slot, flat, index, inside, grad, update: tl.constexpr):
    """Move these of the operation's parameters, and log their squares. A batch of weight 0 moves none."""
    at, inside = flat + tl.load(op + BLOCK) + index, _only_if(tl.load(step + INVERSE_WEIGHT) != 0, inside)
    moved, factors = tl.load(table + MOVED), tl.load(table + FACTORS)
    first, second = tl.load(table + STATE_0), tl.load(table + STATE_1)
    weight, first_state, second_state, square = update(
        grad,
        tl.load(at + moved, inside, 0.0),
        tl.load(at + first, _only_if(first != NONE, inside), 0.0),
        tl.load(at + second, _only_if(second != NONE, inside), 0.0),
        tl.load(step + INVERSE_WEIGHT).to(grad.dtype),
        tl.load(step + SIZE).to(grad.dtype),
        tl.load(step + CONSTANTS).to(grad.dtype),
        tl.load(step + CONSTANTS + 1).to(grad.dtype),
        tl.load(step + CONSTANTS + 2).to(grad.dtype),
        tl.load(step + CONSTANTS + 3).to(grad.dtype),
        tl.load(step + CONSTANTS + 4).to(grad.dtype),
        tl.load(step + DECAY).to(grad.dtype),
        tl.load(step + SHRINK).to(grad.dtype),
        (index < tl.load(op + N_PENALISED)).to(grad.dtype),
        tl.load(at + factors, _only_if(factors != NONE, inside), 1.0),
    )
    tl.debug_barrier()  # the thread that stores a value need not be the only one that loads it
    tl.store(at + moved, weight, inside)
    tl.store(at + first, first_state, _only_if(first != NONE, inside))
    tl.store(at + second, second_state, _only_if(second != NONE, inside))
    tl.store(slot, tl.sum(square.to(tl.float64)))
