"""Example data: a few input records, chosen so that every operator of a plan shows each thing that it does.

No operator is inverted: every guess is tested by a replay.
"""

from activedata.dataflow.illustrating.cases import Measures
from activedata.dataflow.illustrating.illustration import Example, Illustration, Table, Unreached

__all__ = ["Example", "Illustration", "Measures", "Table", "Unreached"]
