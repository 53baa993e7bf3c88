"""Instructions that only touch a lane's own registers."""

import operator
from functools import cache, partial, reduce

import numpy as np

from . import floats, integers
from .faults import Fault
from .ptx import TYPES, parts

FLOAT_KINDS = {"f16", "bf16", "f32", "f64"}
COMMON = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")}
COMMON |= {"mov": lambda a: a, "selp": lambda a, b, choice: np.where(choice, a, b)}
FLOAT = COMMON | {
    "copysign": lambda sign, a: np.copysign(a, sign),
    "div": operator.truediv,
    "fma": floats.fused,
    "mad": floats.fused,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
}
INTEGER = COMMON | {
    "and": operator.and_,
    "bfe": integers.extract_field,
    "bfi": integers.insert_field,
    "brev": integers.reverse_bits,
    "clz": integers.leading_zeros,
    "div": integers.divide,
    "lop3": integers.look_up,
    "max": np.maximum,
    "min": np.minimum,
    "not": operator.invert,
    "or": operator.or_,
    "popc": integers.count_bits,
    "prmt": integers.permute,
    "rem": np.fmod,
    "shl": integers.shift_left,
    "shr": integers.shift_right,
    "xor": operator.xor,
}
OTHER_SOURCES = {  # where a source's type is not the instruction's
    "bfe": {1: "u32", 2: "u32"},
    "bfi": {2: "u32", 3: "u32"},
    "selp": {2: "pred"},
    "shl": {1: "u32"},
    "shr": {1: "u32"},
}
ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
ORDERS |= {"lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge}


def execute(lanes, instruction):
    if instruction.modifiers[-1].endswith("x2"):
        return _execute_pair(lanes, instruction)
    function, kinds = _decode(instruction.opcode)
    lanes.put(instruction.operands[0], function(*map(lanes.get, instruction.operands[1:], kinds)))


def _execute_pair(lanes, instruction):
    """Two values in each register."""
    result, *sources = instruction.operands
    kind, function, halves = instruction.modifiers[-1][:-2], _decode(instruction.opcode[:-2])[0], []
    bits = int(kind[-2:])
    for shift in (0, bits):
        values = [(lanes.get(source, f"u{2 * bits}") >> shift).astype(f"u{bits // 8}") for source in sources]
        halves.append(function(*(floats.from_bfloat16(v) if kind == "bf16" else v.view(TYPES[kind]) for v in values)))
    if instruction.name == "setp":
        for name, half in zip(parts(result), halves, strict=True):
            lanes.put(name, half)
    else:
        lanes.put(result, _paired(*halves))


def _paired(low, high):
    size = low.itemsize
    return low.view(f"u{size}") | high.view(f"u{size}").astype(f"u{2 * size}") << 8 * size


@cache
def _decode(opcode):
    """An instruction's function, and the types of its sources."""
    name, *options, kind = opcode.split(".")
    kinds = [OTHER_SOURCES.get(name, {}).get(index, kind) for index in range(4)]
    if name == "cvt":
        function = _conversion(options[:-1], options[-1], kind)
    elif name == "cvta" and "global" in options:
        function = COMMON["mov"]
    elif name == "setp":
        function, kinds[2] = _comparison(*options), "pred"
    elif kind in FLOAT_KINDS:
        function = _float_operation(name, set(options), kind)
    else:
        function = _integer_operation(name, options, kind)
        if "wide" in options:
            kinds[2] = _doubled(kind)
    if function is None:
        approximate = {"approx", "full"}.intersection(options)
        raise Fault("an approximate instruction" if approximate else "an instruction that is not simulated")
    return function, kinds


def _doubled(kind):
    return f"{kind[0]}{2 * int(kind[1:])}"


def _float_operation(name, options, kind):
    if "ftz" in options:
        function = _float_operation(name, options - {"ftz"}, kind)
        return function and (lambda *sources: floats.flushed(function(*map(floats.flushed, sources))))
    if name in ("min", "max") and options <= {"NaN", "abs", "xorsign"}:
        function = partial(_extreme, floats.extreme(name, "NaN" in options), options)
    elif name in FLOAT and options <= {"rn"}:
        function = floats.fused_wide if (name, kind) == ("fma", "bf16") else FLOAT[name]
    else:
        return None
    return (lambda *sources: floats.to_bfloat16(function(*sources))) if kind == "bf16" else function


def _extreme(choose, options, *sources):
    result = reduce(choose, map(abs, sources) if "abs" in options else sources)
    if "xorsign" in options:
        return np.where(np.signbit(sources[0]) ^ np.signbit(sources[1]), -result, result)
    return result


def _integer_operation(name, options, kind):
    match name, options:
        case "mul" | "mad", ["lo"]:
            product = operator.mul
        case "mul" | "mad", ["hi"]:
            product = integers.high_product
        case "mul" | "mad", ["wide"]:
            product = partial(np.multiply, dtype=TYPES[_doubled(kind)])
        case "mul24" | "mad24", ["lo" | "hi" as half]:
            product = partial(integers.product_24, half == "hi")
        case "shf", [direction, mode]:
            return partial(integers.funnel_shift, direction == "l", mode == "wrap")
        case "bfind", [] | ["shiftamt"]:
            return partial(integers.find_top_bit, bool(options))
        case "min" | "max", ["relu"]:
            return lambda a, b: np.maximum(INTEGER[name](a, b), 0)
        case _:
            return None if options else INTEGER.get(name)
    return product if name.startswith("mul") else lambda a, b, c: product(a, b) + c


def _comparison(order, *join):
    if join:  # with a third source, a predicate
        combine, compare = INTEGER.get(".".join(join)), _comparison(order)
        return combine and (lambda a, b, c: combine(compare(a, b), c))
    if order in ("nan", "num"):
        return lambda a, b: ((a != a) | (b != b)) == (order == "nan")
    if order.endswith("u"):
        return lambda a, b: ORDERS[order[:2]](a, b) | (a != a) | (b != b)
    return (lambda a, b: (a < b) | (a > b)) if order == "ne" else ORDERS[order]


def _conversion(options, to, source):
    if to.endswith("x2"):
        single = _conversion(options, to[:-2], source)
        return single and (lambda high, low: _paired(single(low), single(high)))
    match options:
        case [rounding] if rounding in floats.WHOLE_ROUNDINGS:
            whole = floats.WHOLE_ROUNDINGS[rounding]
            finish = _conversion([], to, source) if to in FLOAT_KINDS else partial(floats.to_integer, dtype=TYPES[to])
            return lambda a: finish(whole(a))
        case [] | ["rn"]:
            return floats.to_bfloat16 if to == "bf16" else lambda a: a.astype(TYPES[to])
        case ["rz" | "rm" | "rp" as rounding] if to != "bf16":
            return partial(floats.round_toward, dtype=TYPES[to], rounding=rounding)
    return None
