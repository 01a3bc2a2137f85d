"""The records and the codes that Python and the kernels share. A record is an array of integers, with named places."""

#: A view's offset has 31 bits, so a larger array is shown to Polars as overlapping buffers, 2**30 bytes apart.
WINDOW_BITS = 30


class Constants(type):
    """The type of a class that only names some numbers. Numba compiles those in as they are."""


class Input(metaclass=Constants):
    """A column of text that a kernel reads."""

    HEIGHT, VIEWS, BUFFERS, VALIDITY, FIRST_BIT = range(5)


class Output(metaclass=Constants):
    """Some columns of text that a kernel writes, one after another in memory."""

    HEIGHT, WIDTH, VIEWS, VALIDITY, SPARE, SPARE_BUFFER, SPARE_USED = range(7)


class Keys(metaclass=Constants):
    """A hash table of texts. The arena holds each key's id, size and text, and `STARTS` says where, for each id."""

    SEED, OTHER_SEED, TABLE, SLOTS, STARTS, COUNT, MOST, ARENA, ARENA_USED, ARENA_SIZE = range(10)
    #: So many keys are looked up together, so that the processor waits for their cache misses at the same time.
    BATCH = 64


class State(metaclass=Constants):
    """One state of a regex's automaton. Its places are in bytes, and its numbers take four each."""

    #: The four ranges of bytes that end its run. `RUN` is 0 if it has none, and 2 if the run passes other choices.
    RANGES, RUN = 0, 128
    #: Its template: how many bytes that takes, the state after them, and whether it passes other choices.
    LENGTH, NEXT, DROPS_CHOICES = 132, 136, 140
    #: How many texts did not fit the template. This and the numbers up to `TEMPLATE` begin anew with each column.
    MISSES = 144
    #: Its run is long, or of a length that often changes, so no template goes through it.
    IS_UNEVEN, LAST_LENGTH, CHANGES = 148, 152, 156
    #: Texts have often needed a choice that its template passed, so the template now ends before any choice.
    KEEPS_CHOICES, RESTARTS = 160, 164
    #: A range for each byte of the template, and the slots that it saves, each with an offset.
    TEMPLATE, SAVES, SAVE_COUNT = 168, 200, 4
    #: The number of an edge for each byte, and one for the `END` of the text.
    EDGES, END = 232, 256
    SIZE = 1280


class Edge(metaclass=Constants):
    """One way on from a state."""

    #: `TARGET` is a state or an outcome. `OTHER` is the edge to try if this one leads to no match, or 0. The slots of
    #: the groups that begin or end here are listed from `FIRST_SAVE` to `LAST_SAVE`.
    TARGET, OTHER, FIRST_SAVE, LAST_SAVE = range(4)
    SIZE = 4
    FAIL, MATCH, UNSURE, UNBUILT = -1, -2, -3, -4
    #: How many choices can be open at once.
    MOST_CHOICES = 512


class Node(metaclass=Constants):
    """What a JSON key leads to, in the table of keys that the scanner looks for."""

    #: One that is absent is 0. An object with wanted keys within it is its number, from 1 up. A value is `VALUE`, less
    #: twice the number of its column, and less 1 if it must not be a list or an object.
    VALUE = -1
    #: JSON may nest this deep.
    DEEPEST = 1024
    #: The scanner keeps this many guesses at the next key, each of four numbers.
    GUESSES = 1024


class Row(metaclass=Constants):
    """The options for cutting a row into cells, as bits."""

    #: A cell may be in quotes. Spaces around a cell's text are dropped. A run of separators counts as one.
    MAY_QUOTE, TRIMS, LINES_UP = 1, 2, 4


class Outcome(metaclass=Constants):
    """What a line of JSON turned out to be."""

    INVALID, VALID, HAS_NEW_KEY = range(3)


class Shape(metaclass=Constants):
    """One spelling of a date and a time: its width, and then a code for each of its bytes."""

    #: The codes from 0 stand for a digit of the year, the month, the day, the hour, the minute and the second. Apart
    #: from these two, any other code is the byte itself.
    MONTH_NAME, ANY = 6, 7
    SIZE = 32


class Array(metaclass=Constants):
    """The fields that we use of Arrow's `ArrowArray`, and the one of `ArrowSchema`."""

    LENGTH, OFFSET, BUFFER_COUNT, BUFFERS, RELEASE, PRIVATE_DATA = 0, 2, 3, 5, 8, 9
    SCHEMA_RELEASE = 7
    SIZE = 10
