"""The index gives the answers that puremagic would."""

import puremagic
import pytest

from activedata.adapters.files import signatures


def placed(head, row):
    if row.offset < 0:
        return head + row.byte_match.ljust(-row.offset, b"\x01")
    return head.ljust(row.offset, b"\x01")[: row.offset] + row.byte_match + head[row.offset + len(row.byte_match) :]


@pytest.mark.slow
def test_heads_that_match_the_same_signatures_get_the_same_answer():
    heads = [b"x", b"plain text\n", bytes(100)]
    for row in (*puremagic.magic_header_array, *puremagic.magic_footer_array):
        head = placed(b"", row)
        heads += [head, head[:-1], *(placed(head, more) for more in puremagic.multi_part_dict.get(row.byte_match, ()))]
    answers = {}
    for head in filter(None, dict.fromkeys(heads)):
        answer = sorted(signatures._ask(head))
        assert answers.setdefault(signatures._matches(head), answer) == answer, head
