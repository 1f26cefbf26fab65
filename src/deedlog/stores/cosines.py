"""Comparing vectors where the database cannot. It is quicker with numpy, and needs none."""

from array import array
from collections.abc import Sequence
from importlib.util import find_spec
from math import hypot
from operator import mul

from deedlog.events.search import Vector


def cosines(vectors: Sequence[Vector], query: Vector) -> list[float]:
    if find_spec("numpy") is None:
        return plain_cosines(vectors, query)
    import numpy

    rows = numpy.frombuffer(b"".join(vectors), numpy.int8).reshape(-1, len(query)).astype(numpy.float32)
    wanted = numpy.frombuffer(query, numpy.int8).astype(numpy.float32)
    lengths = numpy.sqrt(numpy.einsum("ij,ij->i", rows, rows)) * numpy.linalg.norm(wanted)
    return list((numpy.einsum("ij,j->i", rows, wanted) / lengths).tolist())


def plain_cosines(vectors: Sequence[Vector], query: Vector) -> list[float]:
    wanted = array("b", query).tolist()
    length = hypot(*wanted)
    return [sum(map(mul, row, wanted)) / (hypot(*row) * length) for row in (array("b", each) for each in vectors)]
