"""Walks through lines of JSON, checks that each is one valid object, and cuts out the values at some paths.

A helper that reads something gives the address after it, or 0 if it is not valid.
"""

from logtop.native.kernels.keys import id_of
from logtop.native.kernels.machine import (
    PAGE,
    Int32s,
    Int64s,
    copy,
    find,
    first_bytes,
    folded_product,
    helper,
    kernel,
    load1,
    load2,
    load4,
    load8,
    store1,
    store8,
)
from logtop.native.kernels.views import are_equal, keep_spare, prefetch_row, put, put_null, spare_end, text_at
from logtop.native.records import Input, Keys, Node, Outcome, Output

_SPACE, _TAB, _QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b' \t"\\,:-+.0'
_OBJECT, _LIST, _E = b"{[e"
_TRUE, _NULL, _FALS, _ALSE, _UNICODE_ESCAPE = (
    int.from_bytes(word, "little") for word in (b"true", b"null", b"fals", b"alse", b"\\u")
)
#: Any odd number with well-mixed bits would do. Guesses that collide cost only time.
_SCATTER = 0x1E3779B97F4A7C15
_ESCAPED, _MEANT = b'"\\/bfnrt', b'"\\/\b\f\n\r\t'


@helper
def _after_spaces(at: int, end: int) -> int:
    while at < end and load1(at) <= _SPACE and (load1(at) == _SPACE or load1(at) == _TAB):
        at += 1
    return at


@helper
def _is_at(at: int, end: int, byte: int) -> bool:
    return at < end and load1(at) == byte


@helper
def _code_unit(at: int, end: int) -> int:
    """Reads an escape such as \\u00e9, or gives -1."""
    if at + 6 > end or load2(at) != _UNICODE_ESCAPE:
        return -1
    unit = 0
    for step in range(2, 6):
        byte = load1(at + step)
        if not (_ZERO <= byte <= _ZERO + 9 or ord("a") <= byte | 32 <= ord("f")):
            return -1
        unit = unit << 4 | (byte & 15) + 9 * (byte >> 6)
    return unit


@helper
def _escape(at: int, end: int) -> tuple[int, int]:
    """Reads the escape at a backslash, and gives its character too. Half a surrogate pair gives "?"."""
    if _is_at(at + 1, end, _QUOTE):  # by far the commonest, where a line of text is wrapped in JSON
        return at + 2, _QUOTE
    for place in range(len(_ESCAPED)):
        if _is_at(at + 1, end, _ESCAPED[place]):
            return at + 2, int(_MEANT[place])
    unit = _code_unit(at, end)
    if 0xD800 <= unit < 0xDC00 <= _code_unit(at + 6, end) < 0xE000:
        return at + 12, 0x10000 + (unit - 0xD800 << 10) + _code_unit(at + 6, end) - 0xDC00
    return 0 if unit < 0 else at + 6, ord("?") if 0xD800 <= unit < 0xE000 else unit


@helper
def _string(at: int, end: int) -> tuple[int, bool]:
    """Reads a string from its opening quote, and says whether it has escapes. It may hold raw control characters."""
    at, has_escapes = find(at + 1, end, _QUOTE, _BACKSLASH), False
    while at and at < end and load1(at) == _BACKSLASH:
        at, has_escapes = _escape(at, end)[0], True
        at = find(at, end, _QUOTE, _BACKSLASH) if at else 0
    return at + 1 if at and at < end else 0, has_escapes


@helper
def _unescape(at: int, end: int, target: int) -> int:
    """Writes what the inside of a valid string stands for, which is never longer. Gives the address after that."""
    while at < end:
        size = find(at, end, _BACKSLASH, _BACKSLASH) - at
        copy(target, at, size)
        at, target = at + size, target + size
        if at < end:
            at, code = _escape(at, end)
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)  # as UTF-8
            store1(target, 0xFF80 >> more | code >> 6 * more if more else code)
            for step in range(more):
                store1(target + more - step, 0x80 | code >> 6 * step & 0x3F)
            target += more + 1
    return target


@helper
def _digits(at: int, end: int) -> int:
    start = at
    while at < end and _ZERO <= load1(at) <= _ZERO + 9:
        at += 1
    return at if at > start else 0


@helper
def _scalar(at: int, end: int) -> int:
    """Reads a number, true, false or null."""
    if load1(at) > _ZERO + 9:
        word = load4(at) if at + 4 <= end else 0
        is_false = word == _FALS and at + 5 <= end and load4(at + 1) == _ALSE
        return at + 4 if word in (_TRUE, _NULL) else at + 5 if is_false else 0
    at += load1(at) == _MINUS
    at = at + 1 if _is_at(at, end, _ZERO) else _digits(at, end)
    if at and _is_at(at, end, _POINT):
        at = _digits(at + 1, end)
    if at and at < end and load1(at) | 32 == _E:
        at = _digits(at + 1 + (_is_at(at + 1, end, _MINUS) or _is_at(at + 1, end, _PLUS)), end)
    return at


@helper
def _joined_strings(at: int, end: int, target: int) -> int:
    """Writes the strings of a valid list with ", " between them. Gives the address after that, or 0 if it has more."""
    is_first = True
    while load1(at) != _LIST + 2:
        at = _after_spaces(at + 1, end)
        if load1(at) != _QUOTE:
            return 0
        if not is_first:
            store1(target, _COMMA)
            store1(target + 1, _SPACE)
        after = _string(at, end)[0]
        target = _unescape(at + 1, after - 1, target if is_first else target + 2)
        at, is_first = _after_spaces(after, end), False
    return target


@helper
def _key(at: int, end: int, keys: Int64s, spare: int) -> tuple[int, int]:
    """Reads a key and its colon, and gives its id in `keys` too."""
    name = at + 1
    at, has_escapes = _string(at, end) if _is_at(at, end, _QUOTE) else (0, False)
    if not at:
        return 0, 0
    size = at - 1 - name
    if has_escapes or name & PAGE - 1 > PAGE - 8:
        name, size = spare, _unescape(name, at - 1, spare) - spare
    at = _after_spaces(at, end)
    return at + 1 if _is_at(at, end, _COLON) else 0, id_of(keys, name, size)


@helper
def _walk(
    at: int, end: int, keys: Int64s, nodes: Int32s, found: Int64s, levels: Int64s, guesses: int, spare: int
) -> int:
    """Notes in `found` the bounds of each wanted value, and whether it has escapes. Gives an `Outcome`.

    For each open list or object, `levels` has its opening byte, the node of the one around it, and its own node.
    A guess has the address and the size of a key in an earlier line, that key's id, and the number of the next guess.
    """
    at = _after_spaces(at, end)
    if not _is_at(at, end, _OBJECT):
        return Outcome.INVALID
    depth, parent, node, outcome, last_key = 0, 0, 1, Outcome.VALID, 0
    while True:
        if at == end:
            return Outcome.INVALID
        # A value begins here, and `node` says what is wanted of it.
        start, byte, has_escapes = at, load1(at), False
        if node < 0:
            found[3 * (Node.VALUE - node >> 1)] = start
        is_open = byte | 32 == _OBJECT
        if is_open:
            if depth == Node.DEEPEST:
                return Outcome.INVALID
            levels[3 * depth], levels[3 * depth + 1], levels[3 * depth + 2] = byte, parent, node
            depth, parent = depth + 1, max(node, 0) if byte == _OBJECT else 0
            at += 1
        elif byte == _QUOTE:
            at, has_escapes = _string(at, end)
        else:
            at = _scalar(at, end)
        if not at:
            return Outcome.INVALID
        while True:
            if node < 0 and not is_open:
                column = Node.VALUE - node >> 1
                is_refused = Node.VALUE - node & 1 and load1(found[3 * column]) | 32 == _OBJECT
                found[3 * column + 1], found[3 * column + 2] = -1 if is_refused else at, has_escapes
            at = _after_spaces(at, end)
            if not depth:
                return outcome if at == end else Outcome.INVALID
            if not _is_at(at, end, levels[3 * depth - 3] + 2):  # the closing bracket or brace
                break
            at, depth, is_open, has_escapes = at + 1, depth - 1, False, False
            parent, node = levels[3 * depth + 1], levels[3 * depth + 2]
        if not is_open:
            if not _is_at(at, end, _COMMA):
                return Outcome.INVALID
            at = _after_spaces(at + 1, end)
        node = 0
        if levels[3 * depth - 3] == _OBJECT:
            # Most lines have their keys in one order, so the key that followed the last one before is tried first.
            guess = guesses + 32 * (last_key & Node.GUESSES - 1)
            size = load8(guess + 8)
            if size and at + size + 8 <= end and are_equal(at, load8(guess), size):
                at, number, last_key = at + size, load8(guess + 16), load8(guess + 24)
            else:
                after, number = _key(at, end, keys, spare)
                if not after:
                    return Outcome.INVALID
                if after + 8 <= end:
                    letters = (
                        first_bytes(load8(at), after - at) ^ first_bytes(load8(max(at, after - 8)), after - at) << 1
                    )
                    last_key = folded_product(letters + depth, _SCATTER) >> 20
                    store8(guess, at)
                    store8(guess + 8, after - at)
                    store8(guess + 16, number)
                    store8(guess + 24, last_key)
                at = after
            node = nodes[parent * keys[Keys.COUNT] + number]
            if node < 0 and found[3 * (Node.VALUE - node >> 1) + 1]:  # of two equal keys, the first counts
                node = 0
            outcome = outcome if number else Outcome.HAS_NEW_KEY
            at = _after_spaces(at, end)


@kernel
def read_objects(
    column: Int64s,
    keys: Int64s,
    nodes: Int32s,
    output: Int64s,
    outcomes: int,
    found: Int64s,
    levels: Int64s,
    guesses: int,
) -> int:
    """Writes each line's outcome, and the text of each wanted value or null. Returns how many lines are not valid.

    `nodes` has a row for each object that has wanted keys, with an entry for each id in `keys`. The spare buffer must
    have room for the whole input, and eight bytes more.
    """
    height, invalid = column[Input.HEIGHT], 0
    for row in range(height):
        prefetch_row(column, row + 2)
        line, size, place = text_at(column, row)
        outcome = _walk(line, line + max(size, 0), keys, nodes, found, levels, guesses, spare_end(output))
        store1(outcomes + row, outcome)
        invalid += outcome == Outcome.INVALID
        for number in range(output[Output.WIDTH]):
            start, end, has_escapes = found[3 * number], found[3 * number + 1], found[3 * number + 2]
            found[3 * number + 1] = 0
            if outcome == Outcome.INVALID or end <= 0 or load1(start) == _NULL & 0xFF:
                put_null(output, number, row)
                continue
            target, written = spare_end(output), 0
            if load1(start) == _QUOTE:
                start, end = start + 1, end - 1
                written = _unescape(start, end, target) if has_escapes else 0
            elif load1(start) == _LIST:
                written = _joined_strings(start, end, target)
            if written:
                put(output, number, row, target, written - target, keep_spare(output, written - target))
            else:
                put(output, number, row, start, end - start, place + (start - line << 32))
    return invalid
