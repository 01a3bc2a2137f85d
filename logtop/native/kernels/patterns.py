"""Runs the automaton of a regex over each text of a column, and cuts out its groups.

To follow one edge for each byte would be slow, so a state has two quicker ways on. A run takes all the bytes that stay
in the state, 16 at a time. A template takes up to 16 bytes that lead through the same edges as in an earlier text.
Templates are learnt from the texts, which affects only the speed.
"""

from logtop.native.kernels.machine import (
    PAGE,
    Int32s,
    Int64s,
    helper,
    kernel,
    load1,
    load4,
    marks_in_ranges,
    marks_outside,
    overhang,
    store1,
    store4,
    trailing_zeros,
)
from logtop.native.kernels.views import prefetch_row, put, put_null, text_at
from logtop.native.records import Edge, Input, Output, State

#: Each retry may read the text again, so this keeps the work linear. A text that needs more is left to Polars.
_MOST_RETRIES = 100
#: A state makes its template anew after so many texts that did not fit it.
_MISSES_PER_TEMPLATE = 64
#: An event is frequent once it has come so often, and in one of every so many rows besides.
_FEW = 8
#: The outcome of a text that must be read again without templates, which do not note the choices that they pass.
_CHOICE_DROPPED = -9


@helper
def _end_of_run(start: int, end: int, ranges: int) -> int:
    while start < end:
        if start & PAGE - 1 <= PAGE - 32:
            marks = marks_in_ranges(start, ranges)
            if not marks:
                start += 16
                marks = marks_in_ranges(start, ranges)
            step = 16
        else:
            back = overhang(start)
            marks, step = marks_in_ranges(start - back, ranges) >> 4 * back, 16 - back
        if marks:
            return min(start + (trailing_zeros(marks) >> 2), end)
        start += step
    return end


@helper
def _edge_of(state: int, symbol: int) -> int:
    return load4(state + State.EDGES + 4 * symbol)


@helper
def _make_template(states: int, edges: Int32s, first: int, at: int, end: int, no_slot: int) -> None:
    """Follows the edges for the text at hand, and notes for each byte the range of bytes that would do as well."""
    state, length, save_count, drops_choices = first, 0, 0, False
    for place in range(16):
        store1(first + State.TEMPLATE + place, 0)
        store1(first + State.TEMPLATE + 16 + place, 255)
    for place in range(State.SAVE_COUNT):
        store4(first + State.SAVES + 8 * place, no_slot)
    while length < min(16, end - at) and not (length and load4(state + State.IS_UNEVEN)):
        low = high = load1(at + length)
        edge = _edge_of(state, low)
        saves = range(edges[edge + Edge.FIRST_SAVE], edges[edge + Edge.LAST_SAVE])
        if edges[edge + Edge.TARGET] == Edge.UNBUILT:
            store4(first + State.MISSES, 0)  # to try again once it is built
        if edges[edge + Edge.TARGET] < 0 or save_count + len(saves) > State.SAVE_COUNT:
            break
        if edges[edge + Edge.OTHER] and load4(first + State.KEEPS_CHOICES):
            break
        while low and _edge_of(state, low - 1) == edge:
            low -= 1
        while high < 255 and _edge_of(state, high + 1) == edge:
            high += 1
        store1(first + State.TEMPLATE + length, low)
        store1(first + State.TEMPLATE + 16 + length, high - low)
        for place in saves:
            store4(first + State.SAVES + 8 * save_count, edges[place])
            store4(first + State.SAVES + 8 * save_count + 4, length)
            save_count += 1
        state, length = states + edges[edge + Edge.TARGET], length + 1
        drops_choices |= edges[edge + Edge.OTHER] != 0
    store4(first + State.LENGTH, length)
    store4(first + State.NEXT, state - states)
    store4(first + State.DROPS_CHOICES, drops_choices)


@helper
def _save(saved: Int64s, saves: int, at: int) -> None:
    """Saves all four slots of a template, which is quicker than to ask how many it uses."""
    saved[load4(saves)], saved[load4(saves + 8)] = at + load4(saves + 4), at + load4(saves + 12)
    saved[load4(saves + 16)], saved[load4(saves + 24)] = at + load4(saves + 20), at + load4(saves + 28)


@helper
def _is_frequent(counter: int, row: int) -> bool:
    """Counts one more event, and says whether such events come in many of the rows."""
    store4(counter, load4(counter) + 1)
    return load4(counter) > _FEW + row // _FEW


@helper
def _note_length(state: int, length: int, row: int) -> None:
    if length > 12 or (length != load4(state + State.LAST_LENGTH) and _is_frequent(state + State.CHANGES, row)):
        store4(state + State.IS_UNEVEN, 1)
    store4(state + State.LAST_LENGTH, length)


@helper
def _note_restart(state: int, row: int) -> None:
    if _is_frequent(state + State.RESTARTS, row):
        store4(state + State.KEEPS_CHOICES, 1)
        store4(state + State.LENGTH, 0)
        store4(state + State.MISSES, 0)


@helper
def _match(
    states: int, edges: Int32s, at: int, end: int, saved: Int64s, slot_count: int, choices: Int64s, row: int
) -> int:
    """Follows the regex's first choice at each byte, and goes back to the latest other choice when that fails.

    An open choice is three numbers: a state, and the range of addresses that its run took; or an inverted edge (~), and
    its address twice. Gives the outcome, or else a state that is not built yet. With -1 as `row`, it uses no templates.
    """
    state, depth, retries, dropped_at, dropped_by, is_stepping = states, 0, 0, -1, 0, row < 0
    while depth < 3 * (Edge.MOST_CHOICES - 1):
        run = load4(state + State.RUN)
        if load4(state + State.IS_UNEVEN) or (run and is_stepping):
            start, at = at, _end_of_run(at, end, state + State.RANGES)
            if run > 1:
                choices[depth], choices[depth + 1], choices[depth + 2] = state, start, at
                depth += 3
            if is_stepping and row >= 0:
                _note_length(state, at - start, row)
        if at < end and not is_stepping:
            length = load4(state + State.LENGTH)
            if 0 < length <= end - at and not overhang(at) and not marks_outside(at, state + State.TEMPLATE):
                _save(saved, state + State.SAVES, at)
                if load4(state + State.DROPS_CHOICES):
                    dropped_at, dropped_by = depth, state
                state, at = states + load4(state + State.NEXT), at + length
                continue
            misses = load4(state + State.MISSES)
            store4(state + State.MISSES, misses + 1)
            if not misses % _MISSES_PER_TEMPLATE:
                _make_template(states, edges, state, at, end, slot_count)
            if run and not load4(state + State.IS_UNEVEN):
                is_stepping = True
                continue
        is_stepping = row < 0
        edge = _edge_of(state, load1(at) if at < end else State.END)
        while edges[edge + Edge.TARGET] == Edge.FAIL:
            if depth <= dropped_at:
                _note_restart(dropped_by, row)
                return _CHOICE_DROPPED
            if not depth:
                return Edge.FAIL
            depth -= 3
            state, start, at = choices[depth], choices[depth + 1], choices[depth + 2]
            other = ~state if state < 0 else 0
            while at > start and not other:
                at -= 1
                other = edges[_edge_of(state, load1(at)) + Edge.OTHER]
            if at > start:
                choices[depth + 2] = at
                depth += 3
            if other:
                edge, retries = other, retries + 1
                if retries > _MOST_RETRIES:
                    return Edge.UNSURE
                for slot in range(1, slot_count, 2):  # a group counts only if its end is saved
                    saved[slot] = saved[slot] if saved[slot] < at else 0
        for place in range(edges[edge + Edge.FIRST_SAVE], edges[edge + Edge.LAST_SAVE]):
            saved[edges[place]] = at
        target = edges[edge + Edge.TARGET]
        if target < 0:
            return state - states if target == Edge.UNBUILT else target
        if edges[edge + Edge.OTHER]:
            choices[depth], choices[depth + 1], choices[depth + 2] = ~edges[edge + Edge.OTHER], at, at
            depth += 3
        state, at = states + target, at + 1
    return Edge.UNSURE


@kernel
def match(
    states: int,
    states_size: int,
    edges: Int32s,
    column: Int64s,
    first_row: int,
    output: Int64s,
    outcomes: int,
    saved: Int64s,
    choices: Int64s,
) -> int:
    """Writes each text's outcome, and each group's text or null. `saved` has two slots for each group, and one more.

    Returns the height. Or it stops at a row that needs a state which is not built, and puts that in the last slot.
    """
    height, width = column[Input.HEIGHT], output[Output.WIDTH]
    for state in range(states, states + (0 if first_row else states_size), State.SIZE):  # to be judged afresh
        for place in range(State.MISSES, State.TEMPLATE, 4):
            store4(state + place, 0)
    for row in range(first_row, height):
        prefetch_row(column, row + 8)
        start, size, place = text_at(column, row)
        outcome, attempt = Edge.FAIL if size < 0 else _CHOICE_DROPPED, row
        while outcome == _CHOICE_DROPPED:
            for group in range(width):
                saved[2 * group + 1] = 0
            outcome, attempt = _match(states, edges, start, start + size, saved, 2 * width, choices, attempt), -1
        if outcome >= 0:
            saved[2 * width] = outcome
            return row
        store1(outcomes + row, outcome)
        for group in range(width):
            first, last = saved[2 * group], saved[2 * group + 1]
            if outcome == Edge.MATCH and last:
                put(output, group, row, first, last - first, place + (first - start << 32))
            else:
                put_null(output, group, row)
    return height
