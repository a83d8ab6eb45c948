from truefleet.core.memo import Memo


def test_a_value_is_computed_once_until_the_memo_is_full():
    asked = []
    memo = Memo(lambda key: asked.append(key) or key.upper(), 2)
    assert [memo[key] for key in "abaca"] == list("ABACA")
    assert asked == list("abca") and len(memo) == 2
