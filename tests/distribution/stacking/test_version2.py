"""Tables are read for a stack of format 2 as that format read them."""

from sklearn_lld._tables.frames import read_frame
from sklearn_lld.distribution._stacking.version2 import _encode


def test_only_the_very_spelling_is_a_known_level():
    encoding = {"kind": "category", "levels": ["a", "1", ""], "words": []}
    frame = read_frame([["a"], ["A"], ["1"], ["01"], [None], ["NA"]])
    assert _encode(frame, [encoding])[1][:, 0].tolist() == [1, 0, 2, 0, 3, 0]
