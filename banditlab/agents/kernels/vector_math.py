"""Branch-free float32 maths, so that the loops that call it compile to SIMD.

A call to libm or to a stateful generator would keep a loop scalar. Each function here is
accurate to a few parts in ten million.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from banditlab.agents.kernels.compiling import inline, kernel

f32 = np.float32
i32 = np.int32
u32 = np.uint32


def _bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


_bits_of: Any = intrinsic(lambda typing, value: (types.int32(types.float32), _bitcast))
_from_bits: Any = intrinsic(lambda typing, value: (types.float32(types.int32), _bitcast))


@inline
def exp(x: f32) -> f32:
    """e**x, with x held within ±60 so that products of results stay normal numbers."""
    x = min(max(x, f32(-60)), f32(60))
    power = np.floor(x * f32(1.442695041) + f32(0.5))
    r = x - power * f32(0.693147181)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return series * _from_bits(i32((i32(power) + 127) << 23))


@inline
def _twice_atanh(z: f32) -> f32:
    """log((1 + z) / (1 - z)) for |z| <= 1/3."""
    s = z * z
    series = f32(2 / 7) + s * (f32(2 / 9) + s * f32(2 / 11))
    return z * (f32(2) + s * (f32(2 / 3) + s * (f32(2 / 5) + s * series)))


@inline
def log(x: f32) -> f32:
    """The natural logarithm of a positive normal number."""
    bits = _bits_of(x)
    power = i32(i32(bits - 0x3F3504F3) >> 23)  # leaves a mantissa between √½ and √2
    mantissa = _from_bits(i32(bits - (power << 23)))
    return f32(power) * f32(0.693147181) + _twice_atanh((mantissa - f32(1)) / (mantissa + f32(1)))


@inline
def softplus_and_slope(x: f32) -> tuple[f32, f32]:
    """log(1 + e**x) and its derivative."""
    small = exp(-abs(x))
    value = max(x, f32(0)) + _twice_atanh(small / (f32(2) + small))
    return value, (f32(1) if x > 0 else small) / (f32(1) + small)


@inline
def _scramble(x: u32) -> u32:
    """MurmurHash3's 32-bit finaliser."""
    x = u32(u32(x ^ (x >> u32(16))) * u32(0x85EBCA6B))
    x = u32(u32(x ^ (x >> u32(13))) * u32(0xC2B2AE35))
    return u32(x ^ (x >> u32(16)))


@kernel
def fill_normal(out: np.ndarray, key: int) -> None:
    """Fill `out`, of even length, with the standard normal noise that a 64-bit `key` names."""
    half = len(out) // 2
    cosines, sines = out[:half], out[half:]
    low, high = u32(key), u32(key >> 32)
    for i in range(half):
        first = _scramble(u32(u32(u32(i) * u32(0x9E3779B9)) + low))
        second = _scramble(u32(first ^ high))
        # Box-Muller, from the sine and cosine of half the angle.
        radius = np.sqrt(f32(-2) * log((f32(i32(first >> u32(9))) + f32(0.5)) * f32(2.0**-23)))
        t = f32(i32(second)) * f32(np.pi * 2.0**-32)
        s = t * t
        sin = f32(-1 / 5040) + s * (f32(1 / 362880) + s * f32(-1 / 39916800))
        sin = t * (f32(1) + s * (f32(-1 / 6) + s * (f32(1 / 120) + s * sin)))
        cos = f32(-1 / 720) + s * (f32(1 / 40320) + s * f32(-1 / 3628800))
        cos = f32(1) + s * (f32(-1 / 2) + s * (f32(1 / 24) + s * cos))
        cosines[i] = radius * (cos * cos - sin * sin)
        sines[i] = radius * f32(2) * sin * cos


def new_key(rng: np.random.Generator) -> int:
    """A key for `fill_normal`."""
    return rng.bit_generator.random_raw() >> 1
