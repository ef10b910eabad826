"""Reads a line of comma-separated columns that ends in a bracketed list of integers."""

import numpy as np
from numba import njit

from firmware_bridge.devices.packets.table import widened

COMMA, SPACE, MINUS, COLON, QUOTE, OPEN, CLOSE, NEWLINE, ZERO, LETTER_A = b', -:"[]\n0a'
NOT_A_NUMBER = 1 << 62
MAX_COLUMN_DIGITS, MAX_LISTED_DIGITS = 10, 5
SEARCH_BYTES = 64  # tested at once, with vector instructions


@njit(cache=True)
def read_columns(line: np.ndarray, columns: np.ndarray, address_column: int) -> tuple[int, int]:
    """How many columns precede the list (0 if the line breaks off first), and where reading stopped."""
    count = first = value = 0
    numeric = True
    for at in range(len(line)):
        byte = widened(line[at])
        if 0 <= byte - ZERO <= 9:
            value = 10 * value + byte - ZERO
        elif byte == COMMA and count < len(columns):
            negative = line[first] == MINUS
            if count == address_column:
                columns[count] = _address(line, first, at)
            elif numeric and 0 < at - first - negative <= MAX_COLUMN_DIGITS:
                columns[count] = -value if negative else value
            else:
                columns[count] = NOT_A_NUMBER
            count, first, value, numeric = count + 1, at + 1, 0, True
        elif byte == OPEN and at - first == (line[at - 1] == QUOTE):
            return count, at + 1
        elif byte in (NEWLINE, COMMA, OPEN):
            return 0, at
        else:
            numeric &= byte == MINUS and at == first
    return 0, len(line)


@njit(cache=True)
def _address(line: np.ndarray, first: int, end: int) -> int:
    if end - first != len("00:16:ea:12:34:56"):
        return NOT_A_NUMBER
    address = 0
    for at in range(first, end):
        byte = widened(line[at])
        if (at - first) % 3 == 2:
            if byte != COLON:
                return NOT_A_NUMBER
        elif 0 <= byte - ZERO <= 9:
            address = address << 4 | byte - ZERO
        elif 0 <= (byte | SPACE) - LETTER_A <= 5:  # that bit makes a letter lower case
            address = address << 4 | (byte | SPACE) - LETTER_A + 10
        else:
            return NOT_A_NUMBER
    return address


@njit(cache=True)
def end_of_list(line: np.ndarray, at: int) -> int:
    """The first byte from `at` on that cannot be part of a list, or the line's length."""
    while at + SEARCH_BYTES <= len(line):
        all_listed = True
        for i in range(SEARCH_BYTES):
            all_listed &= _is_listed(line[np.uint64(at + i)])
        if not all_listed:
            break
        at += SEARCH_BYTES
    while at < len(line) and _is_listed(line[at]):
        at += 1
    return at


@njit(cache=True)
def ends_list(buffer: np.ndarray, at: int) -> bool:
    """Whether the bracket here follows several numbers."""
    return at >= MAX_COLUMN_DIGITS and end_of_list(buffer, at - MAX_COLUMN_DIGITS) == at


@njit(cache=True)
def count_integers(listed: np.ndarray) -> int:
    """How many a list holds, or −1 if it is malformed. `listed` includes its brackets."""
    count, malformed = np.uint16(0), False
    for i in range(len(listed) - 1):
        this, following = listed[i], listed[np.uint64(i + 1)]
        count = np.uint16(count + (_is_digit(this) & (not _is_digit(following))))
        malformed |= (this == MINUS) & (not _is_digit(following)) | _is_digit(this) & (following == MINUS)
    for i in range(len(listed) - MAX_LISTED_DIGITS):
        too_long = True
        for j in range(MAX_LISTED_DIGITS + 1):
            too_long &= _is_digit(listed[np.uint64(i + j)])
        malformed |= too_long
    return -1 if malformed else widened(count)


@njit(cache=True)
def read_integers(listed: np.ndarray, values: np.ndarray) -> None:
    """Fill `values` from a well-formed list. No branch depends on the text, since none could be predicted."""
    count = value = negative = was_digit = 0
    for i in range(len(listed)):
        if count == len(values):
            break
        byte = widened(listed[i])
        digit = widened(_is_digit(byte))
        values[np.uint64(count)] = (value ^ -negative) + negative
        count += was_digit & ~digit
        value = (10 * value + byte - ZERO) & -digit
        negative, was_digit = negative & digit | widened(byte == MINUS), digit


@njit(cache=True)
def _is_digit(byte: int) -> bool:
    return bool(np.uint8(byte - ZERO) <= np.uint8(9))


@njit(cache=True)
def _is_listed(byte: int) -> bool:
    return _is_digit(byte) | (byte == COMMA) | (byte == SPACE) | (byte == MINUS)
