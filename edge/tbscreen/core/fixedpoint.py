"""Logarithms in integer arithmetic, so that every machine computes the same bits.

A value x is held as the integer floor(x * ONE). Each call takes a bounded number of steps.
"""

BITS = 96
ONE = 1 << BITS
NANO = 10**9

# Stirling's series for log-gamma: B(2n) / (2n (2n - 1)), from DLMF 5.11.1.
_STIRLING = ((1, 12), (-1, 360), (1, 1260), (-1, 1680), (1, 1188), (-691, 360360))
# From here up, the first omitted term of the series is below 1e-17.
_STIRLING_FROM = 16 * ONE


def _twice_atanh(z: int) -> int:
    square, total, denominator = z * z >> BITS, 0, 1
    while z:
        total += z // denominator
        z = z * square >> BITS
        denominator += 2
    return 2 * total


def _log_ratio(above: int, below: int) -> int:
    return _twice_atanh(((above - below) << BITS) // (above + below))


_LOG_2 = _log_ratio(2, 1)
# Starting from the nearest 64th below makes the series converge in about seven terms.
_LOG_OF_64THS = {step: _log_ratio(step, 64) for step in range(64, 128)}


def log(x: int) -> int:
    """Natural logarithm of a positive fixed-point value."""
    if x <= 0:
        raise ValueError("the logarithm needs a positive value")
    doublings = x.bit_length() - 1 - BITS
    mantissa = x >> doublings if doublings >= 0 else x << -doublings
    step = mantissa >> (BITS - 6)
    return doublings * _LOG_2 + _LOG_OF_64THS[step] + _log_ratio(mantissa, step << (BITS - 6))


def log_gamma_unscaled(x: int) -> int:
    """log(gamma(x) / sqrt(2 pi)). The constant is left out as it cancels in every ratio."""
    skipped = ONE
    while x < _STIRLING_FROM:
        skipped = skipped * x >> BITS
        x += ONE
    total = ((x - ONE // 2) * log(x) >> BITS) - x - log(skipped)
    power = (ONE << BITS) // x
    square = power * power >> BITS
    for numerator, denominator in _STIRLING:
        total += power * numerator // denominator
        power = power * square >> BITS
    return total


def from_nano(billionths: int) -> int:
    return (billionths << BITS) // NANO


def to_nano(x: int) -> int:
    """Round to billionths, halves upward."""
    return (x * NANO + ONE // 2) >> BITS
