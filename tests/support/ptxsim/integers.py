"""Integer and bit operations that numpy lacks."""

import numpy as np

_SET_BITS = np.array([byte.bit_count() for byte in range(256)], "u4")
_REVERSED = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], "u1")


def divide(a, b):
    """Toward zero."""
    return (a - np.fmod(a, b)) // b


def shift_left(a, amount):
    return a << np.minimum(amount, 64).astype(a.dtype)


def shift_right(a, amount):
    return a >> np.minimum(amount, 64).astype(a.dtype)


def funnel_shift(left, wraps, low, high, amount):
    amount = (amount & 31 if wraps else np.minimum(amount, 32)).astype("u8")
    return ((high.astype("u8") << 32 | low) >> (32 - amount if left else amount)).astype("u4")


def high_product(a, b):
    if a.itemsize < 8:
        wide = f"{a.dtype.kind}8"
        return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)
    (a_high, a_low), (b_high, b_low) = ((part.view("u8") >> 32, part.view("u8") & 0xFFFFFFFF) for part in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 32)
    carry = a_low * b_high + (middle & 0xFFFFFFFF) >> 32
    unsigned = (a_high * b_high + (middle >> 32) + carry).view(a.dtype)
    return unsigned - (a < 0) * b - (b < 0) * a


def product_24(high, a, b):
    """32 bits of the 48-bit product of the low 24 bits."""
    return ((a << 8 >> 8).astype("i8") * (b << 8 >> 8).astype("i8") >> 16 * high).astype(a.dtype)


def extract_field(a, start, length):
    bits = 8 * a.itemsize
    spare = bits - np.minimum(length & 255, bits)
    return shift_right(shift_left(shift_right(a, start & 255), spare), spare)


def insert_field(a, b, start, length):
    mask = shift_left(shift_left(np.ones((1, 1), a.dtype), length & 255) - 1, start & 255)
    return b & ~mask | shift_left(a, start & 255) & mask


def permute(a, b, selector):
    both, result = b.astype("u8") << 32 | a, 0
    for place in range(4):
        choice = selector >> 4 * place & 15
        byte = (both >> 8 * (choice & 7) & 255).astype("u4")
        result = result | np.where(choice & 8, (byte >> 7) * 255, byte) << 8 * place
    return result


def look_up(a, b, c, table):
    """Bit 4a + 2b + c of `table`, for each bit of the three."""
    result = np.zeros((1, 1), a.dtype)
    for row in range(8):
        if table.item() >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


def count_bits(a):
    return _SET_BITS[_bytes(a)].sum(-1, dtype="u4")


def reverse_bits(a):
    return np.ascontiguousarray(_REVERSED[_bytes(a)][..., ::-1]).view(a.dtype)[..., 0]


def leading_zeros(a):
    for power in range(a.itemsize.bit_length() + 2):
        a = a | a >> (1 << power)
    return count_bits(~a)


def find_top_bit(as_shift, a):
    """The highest bit that differs from the sign, or all ones if there is none."""
    magnitude = np.where(a < 0, ~a, a).view(f"u{a.itemsize}")
    zeros = leading_zeros(magnitude)
    return np.where(magnitude == 0, np.uint32(0xFFFFFFFF), zeros if as_shift else 8 * a.itemsize - 1 - zeros)


def _bytes(a):
    return np.ascontiguousarray(a).view("u1").reshape(*a.shape, a.itemsize)
