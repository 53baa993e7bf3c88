"""Reading arrays in Numba: whole vectors at once, half floats, and stack buffers."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

INT32, INT64 = ir.IntType(32), ir.IntType(64)
_FAR = INT64(1 << 62)


def declare(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, arguments), name)


def float_type(dtype: Any) -> Any:
    return types.float64 if dtype == types.float64 else types.float32


def _shaped(scalar: Any, other: Any) -> Any:
    return ir.VectorType(scalar, other.type.count) if isinstance(other.type, ir.VectorType) else scalar


def splat(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INT32, lanes)(None))


def widen(context: Any, builder: Any, bits: Any, dtype: Any) -> Any:
    """Turn the raw bits of a float, or of a vector of them, into float32 or float64."""
    if not isinstance(dtype, types.Record):
        return builder.bitcast(bits, _shaped(context.get_value_type(dtype), bits))
    single = _shaped(ir.FloatType(), bits)
    if "bfloat16" in dtype.fields:
        wide = builder.zext(bits, _shaped(INT32, bits))
        return builder.bitcast(builder.shl(wide, wide.type(16)), single)
    triple, _, features = context.codegen().magic_tuple()
    if triple.startswith("x86") and "+f16c" not in features:  # LLVM would call a function that Numba lacks
        raise TypingError("this CPU has no float16 instructions")
    return builder.fpext(builder.bitcast(bits, _shaped(ir.HalfType(), bits)), single)


class Row:
    """Code for the elements of an array from an index to the end of the last axis, as raw bits."""

    def __init__(self, context: Any, builder: Any, argument_types: Any, values: Any) -> None:
        array_type, index_type = argument_types[:2]
        array = context.make_array(array_type)(context, builder, values[0])
        if isinstance(index_type, types.BaseTuple):
            parts = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
        else:
            parts = zip([values[1]], [index_type], strict=True)
        index = [context.cast(builder, value, value_type, types.intp) for value, value_type in parts]
        self.builder = builder
        self.start = cgutils.get_item_pointer(
            context, builder, array_type, array, index, boundscheck=context.enable_boundscheck
        )
        self.itemsize = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
        self.element = ir.IntType(8 * self.itemsize)
        self.left = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
        is_dense = array_type.layout == "C"
        self.stride = INT64(self.itemsize) if is_dense else cgutils.unpack_tuple(builder, array.strides)[-1]

    def whole(self, shape: Any, skip: int = 0) -> Any:
        """A pointer to a vector, for elements that lie side by side."""
        return self.builder.bitcast(self.builder.gep(self.start, [INT64(skip)]), shape.as_pointer())

    def read(self, lanes: int) -> Any:
        builder, shape = self.builder, ir.VectorType(self.element, lanes)
        result, pieces = cgutils.alloca_once(builder, shape), cgutils.alloca_once(builder, shape)
        with builder.if_else(self.is_whole(lanes), likely=True) as (whole, piecemeal):
            with whole:
                builder.store(builder.load(self.whole(shape), align=1), result)
            with piecemeal:
                builder.store(shape(None), pieces)
                self._copy(pieces, lanes, into_array=False)
                builder.store(builder.load(pieces), result)
        return builder.load(result)

    def prefetch(self, elements: int, distance: int) -> None:
        """Ask for the cache lines of so many elements, `distance` bytes ahead. A hint cannot fault."""
        builder, byte = self.builder, ir.IntType(8).as_pointer()
        hint = declare(builder, "llvm.prefetch.p0", ir.VoidType(), [byte, INT32, INT32, INT32])
        for offset in range(distance, distance + elements * self.itemsize, 64):
            builder.call(hint, [cgutils.pointer_add(builder, self.start, offset, byte), INT32(0), INT32(3), INT32(1)])

    def first(self) -> Any:
        return self.builder.load(self.whole(self.element), align=1)

    def write(self, vector: Any) -> None:
        builder = self.builder
        pieces = cgutils.alloca_once(builder, vector.type)
        with builder.if_else(self.is_whole(vector.type.count), likely=True) as (whole, piecemeal):
            with whole:
                builder.store(vector, self.whole(vector.type), align=1)
            with piecemeal:
                builder.store(vector, pieces)
                self._copy(pieces, vector.type.count, into_array=True)

    def is_whole(self, lanes: int) -> Any:
        dense = self.builder.icmp_signed("==", self.stride, INT64(self.itemsize))
        return self.builder.and_(dense, self.builder.icmp_signed(">=", self.left, INT64(lanes)))

    def _copy(self, pieces: Any, lanes: int, into_array: bool) -> None:
        builder, pointer = self.builder, self.element.as_pointer()
        count = builder.select(builder.icmp_signed("<", self.left, INT64(lanes)), self.left, INT64(lanes))
        with cgutils.for_range(builder, count) as loop:
            in_array = cgutils.pointer_add(builder, self.start, builder.mul(loop.index, self.stride), pointer)
            in_pieces = builder.gep(builder.bitcast(pieces, pointer), [loop.index])
            # Atomic access to the stack slot is free, and keeps LLVM from growing this short loop into a call.
            if into_array:
                builder.store(builder.load_atomic(in_pieces, "monotonic", self.itemsize), in_array, align=1)
            else:
                builder.store_atomic(builder.load(in_array, align=1), in_pieces, "monotonic", self.itemsize)


@intrinsic
def element(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` with no negative indices: floats as float64, and other types, but for uint64, as int64."""
    dtype = array.dtype
    is_float = isinstance(dtype, types.Float | types.Record)
    result = types.float64 if is_float else dtype if dtype == types.uint64 else types.int64

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = Row(context, builder, signature.args, values).first()
        if is_float:
            return context.cast(builder, widen(context, builder, bits, dtype), float_type(dtype), result)
        if dtype == types.boolean:
            bits = builder.icmp_unsigned("!=", bits, bits.type(0))
        return context.cast(builder, bits, dtype, result)

    return result(array, index), lower


@intrinsic(prefer_literal=True)
def look_ahead(typing: Any, array: Any, index: Any, elements: Any) -> Any:
    """Start fetching so many later elements, since work on the ones at `index` leaves the memory bus idle."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        Row(context, builder, signature.args, values).prefetch(elements.literal_value, 4096)

    return types.none(array, index, elements), lower


@intrinsic
def whole_number(typing: Any, value: Any) -> Any:
    """An `element` as an int64. A value that is no int64 becomes one that is far outside every label table."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (number,) = values
        if value == types.int64:
            return number
        if value == types.uint64:
            return builder.select(builder.icmp_signed("<", number, INT64(0)), _FAR, number)
        whole = builder.call(declare(builder, "llvm.fptosi.sat.i64.f64", INT64, [number.type]), [number])
        return builder.select(builder.fcmp_ordered("==", builder.sitofp(whole, number.type), number), whole, _FAR)

    return types.int64(value), lower


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64."""
    return types.int64(types.uint64), lambda context, builder, _, values: builder.cttz(values[0], cgutils.false_bit)


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda context, builder, signature, values: builder.bitcast(values[0], INT64)


@intrinsic(prefer_literal=True)
def scratch(typing: Any, rows: Any, columns: Any, like: Any) -> Any:
    """An uninitialised 2-D array on the caller's stack, of a numpy type, or of an array's `float_type`."""
    array_type = types.Array(float_type(like.dtype) if isinstance(like, types.Array) else like.dtype, 2, "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = context.get_data_type(array_type.dtype)
        itemsize, width = context.get_abi_sizeof(item), columns.literal_value
        with builder.goto_entry_block():
            data = builder.alloca(item, rows.literal_value * width)
            data.align = 64
        array = context.make_array(array_type)(context, builder)
        shape, strides = [INT64(rows.literal_value), INT64(width)], [INT64(width * itemsize), INT64(itemsize)]
        populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
        return array._getvalue()

    return array_type(rows, columns, like), lower


@intrinsic
def flattened(typing: Any, array: Any) -> Any:
    """A 1-D view of an array's memory. It may be read only if the array has no gaps, but serves for hints anyway."""
    flat_type = array.copy(ndim=1, layout="C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole, flat = (
            context.make_array(array)(context, builder, values[0]),
            context.make_array(flat_type)(context, builder),
        )
        size = whole.itemsize
        populate_array(flat, data=whole.data, shape=[whole.nitems], strides=[size], itemsize=size, meminfo=None)
        return flat._getvalue()

    return flat_type(array), lower
