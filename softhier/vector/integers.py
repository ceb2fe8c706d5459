"""Shifts and divisions, as NumPy defines them for every count and divisor."""

from softhier.ir.values import size_of
from softhier.vector.lanes import Lanes
from softhier.vector.logic import as_integers, choose, compare, is_nonzero, joined


def _is_signed(x: Lanes) -> bool:
    return x.dtype.startswith("int")


def _is_power_of_two(x: Lanes) -> bool:
    return x.number is not None and x.number > 0 and int(x.number).bit_count() == 1


def shifted_left(x: Lanes, count: Lanes) -> Lanes:
    width = 8 * size_of(x.dtype)
    if count.number is not None:
        return x << int(count.number) if 0 <= count.number < width else x.like(0)
    return choose(compare("lt", count.bits, width), x.apply("shl", count & (width - 1)), 0)


def shifted_right(x: Lanes, count: Lanes) -> Lanes:
    width = 8 * size_of(x.dtype)
    if count.number is not None and 0 <= count.number < width:
        return x >> int(count.number)
    signs = (x >> (width - 1)).bits if _is_signed(x) else x.bits.like(0)
    quotient = (x.bits ^ signs).apply("quot", x.bits.like(1).apply("shl", count.bits & (width - 1)))
    return (choose(compare("lt", count.bits, width), quotient, 0) ^ signs).view(x.dtype)


def floor_quotient(x: Lanes, y: Lanes) -> Lanes:
    if _is_power_of_two(y):
        return x >> (int(y.number or 0).bit_length() - 1)
    quotient = x.apply("quot", choose(is_nonzero(y), y, 1))
    if _is_signed(x):
        is_too_high = joined("and", is_nonzero(x - quotient * y), compare("lt", x ^ y, 0))
        quotient -= as_integers(is_too_high, size_of(x.dtype)).view(x.dtype)
    return choose(is_nonzero(y), quotient, 0)


def remainder(x: Lanes, y: Lanes) -> Lanes:
    if _is_power_of_two(y):
        return x & (y - 1)
    return choose(is_nonzero(y), x - floor_quotient(x, y) * y, 0)
