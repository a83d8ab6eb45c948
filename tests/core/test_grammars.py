from concurrent.futures import ThreadPoolExecutor

from truefleet.core.grammars import parser


def test_threads_can_parse_one_language_at_once():
    source = b"def f(x):\n    return [x + 1]\n" * 3000

    def count(_):
        return parser("python").parse(source).root_node.child_count

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(count, range(12))) == {3000}
