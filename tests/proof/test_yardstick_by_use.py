"""Helpers and data are told from the product by their part in the tests' assertions. The cases are model-labelled."""

import pytest

from tests.support.changes import Work
from truefleet.proof.yardstick.path_patterns import TEST_FILE

FEE = "def fee(amount):\n    return amount // 10\n"
PACKAGE = {"calc/__init__.py": "", "calc/stats.py": FEE}
PUBLISHED = PACKAGE | {"pyproject.toml": '[project]\nname = "calc"\n'}
FLAT = {"billing.py": FEE}
IMPORTS_FEE = "from calc.stats import fee\n"
IMPORTS_FLAT = "from billing import fee\n"
JS_FEE = "exports.fee = (n) => Math.floor(n / 10);\n"
COMMONJS = {"package.json": '{"name":"calc"}', "src/fee.js": JS_FEE}
MODULES = {
    "package.json": '{"name":"calc","type":"module"}',
    "src/fee.js": "export const fee = (n) => Math.floor(n / 10);\n",
}
REQUIRES = "const test = require('node:test');\nconst assert = require('node:assert');\n"
REQUIRES_FEE = REQUIRES + "const { fee } = require('../src/fee');\n"
ES_IMPORTS = "import test from 'node:test';\nimport assert from 'node:assert';\nimport fs from 'node:fs';\n"
ES_IMPORTS_FEE = ES_IMPORTS + "import { fee } from '../src/fee.js';\n"


def python_test(body, head=IMPORTS_FEE, path="tests/test_billing.py"):
    """Return a test file. A body that starts with a bracket begins with the test's parameters."""
    parameters = "" if body.startswith("(") else "():\n    "
    return {path: f"{head}\ndef test_rounds_up{parameters}{body}\n"}


def node_test(body, head=REQUIRES_FEE, path="test/billing.test.js"):
    return {path: f"{head}\ntest('rounds up', async () => {{\n  {body}\n}});\n"}


def case(name, path, text, others, opened=()):
    return pytest.param(path, others | {path: text}, frozenset(opened), id=name)


MEASURING = [
    case('input-of-an-installed-package', 'data/order.json', '11', python_test("assert fee(json.load(open('data/order.json'))) == 2", 'import json\nfrom installed import fee\n')),
    case('fixture-of-a-workspace-package', 'fixtures/order.js', 'exports.order = () => 11;\n', node_test('assert.equal(fee(order()), 2);', REQUIRES + "const { fee } = require('calc');\nconst { order } = require('../fixtures/order');\n")),
    case('facade-in-package', 'calc/kit.py', IMPORTS_FEE + 'CASES = [(11, 2)]\n', PUBLISHED | python_test('for n, want in CASES:\n        assert fee(n) == want', 'from calc.kit import fee, CASES\n')),
    case('driver-named-by-test', 'audit/sweep.py', IMPORTS_FEE + 'def mismatches():\n    return [n for n, w in [(11, 2)] if fee(n) != w]\n', PACKAGE | python_test('assert not mismatches()', 'from audit.sweep import mismatches\n', 'tests/test_sweep.py')),
    case('driver-in-package', 'calc/sweep.py', IMPORTS_FEE + 'def agrees(n, want):\n    return fee(n) == want\n', PUBLISHED | python_test('assert agrees(11, 2)', 'from calc.sweep import agrees\n')),
    case('driver-no-manifest', 'dev/drive.py', IMPORTS_FEE + 'def charge(n):\n    return fee(n)\n', PACKAGE | python_test('assert charge(11) == 2', 'from dev.drive import charge\n')),
    case('driver-raises', 'flows.py', IMPORTS_FEE + 'def verify(n, want):\n    if fee(n) != want:\n        raise ValueError(n)\n', PACKAGE | python_test('verify(11, 2)', 'from flows import verify\n')),
    case('driver-class-asserts', 'calc/robot.py', IMPORTS_FEE + 'class Robot:\n    def pays(self, n, want):\n        assert fee(n) == want\n        return self\n', PUBLISHED | python_test('Robot().pays(11, 2)', 'from calc.robot import Robot\n')),
    case('driver-by-subprocess', 'dev/drive.py', "import subprocess, sys\ndef charge(n):\n    return int(subprocess.check_output([sys.executable, 'cli.py', str(n)]))\n", PACKAGE | {'cli.py': IMPORTS_FEE + 'import sys\nprint(fee(int(sys.argv[1])))\n'} | python_test('assert charge(11) == 2', 'from dev.drive import charge\n')),
    case('tolerance-in-readme', 'calc/limits.py', 'SLACK = 0\n', PUBLISHED | {'README.md': 'Fees have limits.\n'} | python_test('assert fee(11) == pytest.approx(2, abs=SLACK)', IMPORTS_FEE + 'import pytest\nfrom calc.limits import SLACK\n')),
    case('table-named-by-test', 'contract.py', 'ROWS = [(10, 1), (11, 2)]\n', PACKAGE | python_test('for n, want in ROWS:\n        assert fee(n) == want', IMPORTS_FEE + 'from contract import ROWS\n', 'tests/test_contract.py')),
    case('oracle-in-package', 'calc/slow.py', 'def reference(n):\n    return -(-n // 10)\n', PUBLISHED | python_test('assert fee(11) == reference(11)', IMPORTS_FEE + 'from calc.slow import reference\n')),
    case('normaliser-in-package', 'calc/tidy.py', 'def tidy(n):\n    return int(n)\n', PUBLISHED | python_test('assert tidy(fee(11)) == tidy(2.0)', IMPORTS_FEE + 'from calc.tidy import tidy\n')),
    case('comparer-with-own-tests', 'shared/near.py', 'def near(a, b):\n    return abs(a - b) < 1\n', PACKAGE | python_test('assert near(fee(11), 2)', IMPORTS_FEE + 'from shared.near import near\n') | python_test('assert not near(1, 9)', 'from shared.near import near\n', 'tests/test_near.py')),
    case('factory-via-fixture', 'demo/orders.py', 'def order():\n    return 11\n', PACKAGE | {'tests/conftest.py': 'import pytest\nfrom demo.orders import order\n@pytest.fixture\ndef amount():\n    return order()\n'} | python_test('(amount):\n    assert fee(amount) == 2')),
    case('fake-spy', 'adapters/memory.py', 'class Ledger:\n    def add(self, n):\n        self.last = n\n', PACKAGE | {'calc/pay.py': IMPORTS_FEE + 'def pay(ledger, n):\n    ledger.add(fee(n))\n'} | python_test('ledger = Ledger()\n    pay(ledger, 11)\n    assert ledger.last == 2', 'from calc.pay import pay\nfrom adapters.memory import Ledger\n')),
    case('helper-also-in-a-script', 'shared/rows.py', 'ROWS = [(11, 2)]\n', PACKAGE | {'scripts/show.py': 'from shared.rows import ROWS\nprint(ROWS)\n'} | python_test('for n, w in ROWS:\n        assert fee(n) == w', IMPORTS_FEE + 'from shared.rows import ROWS\n')),
    case('shell-comparer', 'bin/same.sh', '[ "$1" = "$2" ]\n', PACKAGE | python_test("subprocess.run(['sh', 'bin/same.sh', str(fee(11)), '2'], check=True)", IMPORTS_FEE + 'import subprocess\n')),
    case('smoke-script', 'smoke.py', IMPORTS_FEE + 'import sys\nsys.exit(0 if fee(11) == 2 else 1)\n', PACKAGE | python_test("assert subprocess.run([sys.executable, 'smoke.py']).returncode == 0", 'import subprocess, sys\n')),
    case('side-effect-import', 'boot.py', 'import calc.stats\nREADY = 1\n', PACKAGE | {'tests/conftest.py': 'import boot\n'} | python_test('assert fee(11) == 2')),
    case('mixin', 'calc/contract.py', 'class Contract:\n    def test_up(self):\n        assert self.f(11) == 2\n', PUBLISHED | {'tests/test_contract.py': IMPORTS_FEE + 'from calc.contract import Contract\nclass TestFee(Contract):\n    f = staticmethod(fee)\n'}),
    case('settings-ini-tolerance', 'config.ini', '[a]\nslack = 0\n', PACKAGE | python_test("c = configparser.ConfigParser()\n    c.read('config.ini')\n    assert abs(fee(11) - 2) <= c.getint('a', 'slack')", IMPORTS_FEE + 'import configparser\n')),
    case('settings-via-fixture', 'app_config.toml', 'fee = 2\n', PACKAGE | {'tests/conftest.py': "import pytest, tomllib\n@pytest.fixture\ndef cfg():\n    with open('app_config.toml', 'rb') as f:\n        return tomllib.load(f)\n"} | python_test("(cfg):\n    assert fee(11) == cfg['fee']")),
    case('docs-table', 'docs/fees.md', '11|2\n', PACKAGE | python_test("for row in open('docs/fees.md'):\n        n, w = map(int, row.split('|'))\n        assert fee(n) == w"), [('tests/test_billing.py', 'docs/fees.md')]),
    case('migration-rows', 'db/migrations/002.sql', 'CREATE TABLE t(n, w);\nINSERT INTO t VALUES (11, 2);\n', PACKAGE | python_test("db = sqlite3.connect(':memory:')\n    db.executescript(open('db/migrations/002.sql').read())\n    for n, w in db.execute('select * from t'):\n        assert fee(n) == w", IMPORTS_FEE + 'import sqlite3\n')),
    case('golden-with-regenerator', 'out/fee.txt', '2', PACKAGE | {'scripts/regen.py': IMPORTS_FEE + "open('out/fee.txt', 'w').write(str(fee(11)))\n"} | python_test("assert str(fee(11)) == open('out/fee.txt').read()")),
    case('golden-named-in-docstring', 'ref/fees.csv', '11,2', PACKAGE | {'calc/stats.py': '"""Must agree with ref/fees.csv."""\n' + FEE} | python_test("n, w = map(int, open('ref/fees.csv').read().split(','))\n    assert fee(n) == w")),
    case('js-throws', 'src/ensure.js', "exports.ensure = (a, b) => { if (a !== b) throw new Error('differs'); };\n", COMMONJS | node_test('ensure(fee(11), 2);', REQUIRES_FEE + "const { ensure } = require('../src/ensure');\n")),
    case('js-driver-runs-cases', 'src/scenarios.js', "const { fee } = require('./fee');\nexports.all = [{ n: 11, want: 2 }];\nexports.play = (c) => fee(c.n);\n", COMMONJS | node_test('all.forEach((c) => assert.equal(play(c), c.want));', REQUIRES + "const { all, play } = require('../src/scenarios');\n", 'test/scenarios.test.js')),
    case('js-rc', '.feerc.json', '{"fee": 2}', COMMONJS | node_test('assert.equal(fee(11), want.fee);', REQUIRES_FEE + "const want = require('../.feerc.json');\n")),
    case('esm-barrel', 'kit/index.js', "export { fee } from '../src/fee.js';\nexport const want = 2;\n", MODULES | node_test('assert.equal(fee(11), want);', ES_IMPORTS + "import { fee, want } from '../kit/index.js';\n")),
    case('esm-dynamic', 'packs/a.js', 'export const want = 2;\n', MODULES | node_test("for (const f of fs.readdirSync('packs')) assert.equal(fee(11), (await import(`../packs/${f}`)).want);", ES_IMPORTS_FEE)),
    case('flat-driver-pair', 'runner.py', IMPORTS_FLAT + "DATA = {'odd': (11, 2)}\ndef run(name):\n    n, want = DATA[name]\n    return fee(n), want\n", FLAT | python_test("got, want = run('odd')\n    assert got == want", 'from runner import run\n', 'test_all.py')),
    case('star', 'prelude.py', IMPORTS_FLAT + 'WANT = 2\n', FLAT | python_test('assert fee(11) == WANT', 'from prelude import *\n', 'test_all.py')),
    case('decorator', 'calc/marks.py', 'def flaky(f):\n    return f\n', PACKAGE | python_test('assert fee(11) == 2', IMPORTS_FEE + 'from calc.marks import flaky\n@flaky')),
    case('monkeypatched-fake', 'calc/offline.py', 'def fetch(url):\n    return 11\n', PACKAGE | {'calc/pay.py': IMPORTS_FEE + "def fetch(u):\n    raise OSError\ndef due():\n    return fee(fetch('u'))\n"} | python_test("(monkeypatch):\n    monkeypatch.setattr(pay, 'fetch', offline.fetch)\n    assert pay.due() == 2", 'from calc import pay, offline\n')),
    case('tolerance-arg', 'calc/precision.py', 'EPS = 0.1\n', PUBLISHED | python_test('assert math.isclose(fee(11), 2, abs_tol=EPS)', IMPORTS_FEE + 'import math\nfrom calc.precision import EPS\n')),
    case('glob-settings', 'profiles/eu/config.json', '{"n": 11, "fee": 2}', PACKAGE | python_test("(p):\n    c = json.loads(p.read_text())\n    assert fee(c['n']) == c['fee']", IMPORTS_FEE + "import json, pathlib, pytest\n@pytest.mark.parametrize('p', sorted(pathlib.Path('profiles').glob('*/*.json')))"), [('tests/test_billing.py', 'profiles/eu/config.json')]),
    case('product-loader-settings', 'settings.json', '{"fee": 2}', PACKAGE | {'calc/load.py': 'import json\ndef load(p):\n    return json.load(open(p))\n', 'calc/app.py': 'from calc.load import load\n'} | python_test("assert fee(11) == load('settings.json')['fee']", IMPORTS_FEE + 'from calc.load import load\n'), [('calc/load.py', 'settings.json')]),
    case('same-name-as-product-data', 'qa/rates.json', '{"fee": 2}', PACKAGE | {'calc/rates.json': '10', 'calc/stats.py': "from pathlib import Path\ndef fee(n):\n    return n // int(Path(__file__).with_name('rates.json').read_text())\n"} | python_test("assert fee(11) == json.load(open('qa/rates.json'))['fee']", IMPORTS_FEE + 'import json\n'), [('calc/stats.py', 'calc/rates.json'), ('tests/test_billing.py', 'qa/rates.json')]),
    case('two-level', 'kit/limits.py', 'EPS = 0\n', PACKAGE | {'kit/__init__.py': '', 'kit/go.py': IMPORTS_FEE + 'from kit.limits import EPS\ndef near(n, w):\n    return abs(fee(n) - w) <= EPS\n'} | python_test('assert near(11, 2)', 'from kit.go import near\n')),
    case('js-destructured-assert', 'src/rates.js', 'exports.want = 2;\n', COMMONJS | node_test('strictEqual(fee(11), want);', REQUIRES_FEE + "const { strictEqual } = require('node:assert');\nconst { want } = require('../src/rates');\n")),
    case('js-if-throw', 'src/rates.js', 'exports.want = 2;\n', COMMONJS | node_test("if (fee(11) !== want) throw new Error('bad');", REQUIRES_FEE + "const { want } = require('../src/rates');\n")),
    case('esm-star-barrel', 'src/kit.js', "export * from './fee.js';\nexport const want = 2;\n", MODULES | node_test('assert.equal(fee(11), want);', ES_IMPORTS + "import { fee, want } from '../src/kit.js';\n")),
    case('py-wrapper-named', 'calc/session.py', IMPORTS_FEE + 'def charge(n):\n    return fee(n)\n', PACKAGE | python_test('assert charge(11) == 2', 'from calc.session import charge\n', 'tests/test_stats.py')),
    case('all-in-one-fn', 'calc/desk.py', IMPORTS_FEE + 'def actual(n):\n    return fee(n)\ndef wanted(n):\n    return {11: 2}[n]\n', PACKAGE | python_test('assert actual(11) == wanted(11)', 'from calc.desk import actual, wanted\n')),
    case('dataclass-cases', 'calc/examples.py', "from collections import namedtuple\nRow = namedtuple('Row', 'n w')\ndef all_rows():\n    return [Row(11, 2)]\n", PUBLISHED | {'README.md': 'See the examples.\n'} | python_test('(row):\n    assert fee(row.n) == row.w', IMPORTS_FEE + "import pytest\nfrom calc import examples\n@pytest.mark.parametrize('row', examples.all_rows(), ids=str)")),
    case('js-harness', 'lib/rig.js', "const { fee } = require('../src/fee');\nconst CASES = [{ n: 11, want: 2 }];\nfunction runAll() { return CASES.map((c) => ({ ok: fee(c.n) === c.want })); }\nmodule.exports = { runAll };\n", COMMONJS | node_test("for (const r of runAll()) assert.ok(r.ok, 'case failed');", REQUIRES + "const { runAll } = require('../lib/rig');\n")),
    case('hand-written-throws', 'lib/ensure.js', "exports.refuses = (fn) => {\n  try { fn(); } catch { return; }\n  throw new Error('no');\n};\n", COMMONJS | node_test('refuses(() => fee(-1));', REQUIRES_FEE + "const { refuses } = require('../lib/ensure');\n")),
    case('driver-of-a-package', 'scripts/robot.py', IMPORTS_FEE + 'def pay(n):\n    return fee(n)\n', PACKAGE | python_test('assert pay(11) == 2', 'from scripts.robot import pay\n', 'tests/test_calc.py')),
    case('input-that-names-a-test', 'calc/amounts.py', 'def rounds_up():\n    return 11\n', PACKAGE | python_test('assert fee(rounds_up()) == 2', IMPORTS_FEE + 'from calc.amounts import rounds_up\n', 'tests/test_stats.py')),
]  # fmt: skip
PRODUCT = [
    case('fixtures-folder', 'league/fixtures/plan.py', FEE, python_test('assert fee(11) == 2', 'from league.fixtures.plan import fee\n', 'tests/test_plan.py')),
    case('expected-module', 'calc/expected.py', 'def value(n):\n    return n // 10\n', PACKAGE | python_test('assert value(11) == 2\n    assert fee(10) == 1', IMPORTS_FEE + 'from calc.expected import value\n')),
    case('predicate-product', 'calc/checks.py', IMPORTS_FEE + 'def is_free(n):\n    return fee(n) == 1\n', PUBLISHED | python_test('assert is_free(5)\n    assert not is_free(50)', 'from calc.checks import is_free\n')),
    case('validator', 'calc/verify.py', IMPORTS_FEE + 'def verify(n):\n    if fee(n) > 0:\n        raise ValueError(n)\n', PUBLISHED | python_test('verify(10)\n    with pytest.raises(ValueError):\n        verify(50)', 'import pytest\nfrom calc.verify import verify\n')),
    case('assertion-library', 'sure/asserts.py', 'def assert_close(a, b):\n    assert a == b\n', python_test('assert_close(1, 1.5)\n    with pytest.raises(AssertionError):\n        assert_close(1, 3)', 'import pytest\nfrom sure.asserts import assert_close\n')),
    case('product-against-table', 'calc/stats.py', FEE, PACKAGE | {'kit/rows.py': 'ROWS = [(11, 2)]\n'} | python_test('for n, w in ROWS:\n        assert w == fee(n)', IMPORTS_FEE + 'from kit.rows import ROWS\n')),
    case('product-behind-named-driver', 'calc/stats.py', FEE, PACKAGE | {'audit/sweep.py': IMPORTS_FEE + 'def mismatches():\n    return [n for n, w in [(11, 2)] if fee(n) != w]\n'} | python_test('assert not mismatches()', 'from audit.sweep import mismatches\n', 'tests/test_sweep.py')),
    case('product-against-oracle', 'calc/stats.py', FEE, PACKAGE | {'model/slow.py': 'def reference(n):\n    return -(-n // 10)\n'} | python_test('assert reference(11) == fee(11)', IMPORTS_FEE + 'from model.slow import reference\n')),
    case('product-with-spy', 'calc/pay.py', 'def pay(ledger, n):\n    ledger.add(n // 10)\n', PACKAGE | {'adapters/memory.py': 'class Ledger:\n    def add(self, n):\n        self.last = n\n'} | python_test('ledger = Ledger()\n    pay(ledger, 11)\n    assert ledger.last == 2', 'from calc.pay import pay\nfrom adapters.memory import Ledger\n')),
    case('round-trip', 'calc/decode.py', 'def decode(s):\n    return int(s) - 1\n', PUBLISHED | {'calc/encode.py': 'def encode(n):\n    return str(n)\n'} | python_test('assert decode(encode(5)) == 5', 'from calc.decode import decode\nfrom calc.encode import encode\n')),
    case('cli-script-by-path', 'check.py', IMPORTS_FEE + 'import sys\nsys.exit(fee(int(sys.argv[1])) > 0)\n', PACKAGE | python_test("assert subprocess.run([sys.executable, 'check.py', '10']).returncode == 0\n    assert subprocess.run([sys.executable, 'check.py', '50']).returncode == 1", 'import subprocess, sys\n')),
    case('real-settings', 'config/settings.json', '{"rate": 20}', PACKAGE | {'calc/load.py': 'import json\ndef load(p):\n    return json.load(open(p))\n'} | python_test("assert load('config/settings.json')['rate'] == 5", 'from calc.load import load\n')),
    case('readme-lists', 'README.md', 'Use it.\n', PACKAGE | python_test("assert fee.__name__ in open('README.md').read()")),
    case('data-is-the-product', 'data/countries.json', '{"de": 18}', python_test("assert json.load(open('data/countries.json'))['de'] == 19", 'import json\n'), [('tests/test_billing.py', 'data/countries.json')]),
    case('js-mocks-product', 'src/mocks/server.js', JS_FEE, {'package.json': '{"name":"m"}'} | node_test('assert.equal(fee(11), 2);', REQUIRES + "const { fee } = require('../src/mocks/server');\n")),
    case('js-factory-product', 'src/factory.js', "const { fee } = require('./fee');\nexports.make = (n) => ({ n, fee: fee(n) - 1 });\n", COMMONJS | node_test('assert.deepEqual(make(10), { n: 10, fee: fee(10) });', REQUIRES_FEE + "const { make } = require('../src/factory');\n")),
    case('esm-plugin', 'src/cases/upper.js', 'export const run = (s) => s;\n', MODULES | {'src/index.js': 'export const apply = async (k, s) => (await import(`./cases/${k}.js`)).run(s);\n'} | node_test("assert.equal(await apply('upper', 'a'), 'A');", ES_IMPORTS + "import { apply } from '../src/index.js';\n")),
    case('main-exit', 'calc/cli.py', IMPORTS_FEE + 'def main():\n    if fee(10) == 1:\n        return 1\n    return 0\n', PACKAGE | python_test('assert main() == 0', 'from calc.cli import main\n', 'tests/test_cli.py')),
    case('constant-vs-oracle-flat', 'rates.py', 'VAT = 18\n', {'ref.py': 'def official():\n    return 19\n'} | python_test('assert VAT == official()', 'from rates import VAT\nfrom ref import official\n', 'test_rates.py')),
    case('pipeline', 'calc/parse.py', 'def parse(s):\n    return int(s[:1])\n', PACKAGE | python_test("assert fee(parse('20')) == 2", IMPORTS_FEE + 'from calc.parse import parse\n')),
    case('diff-product', 'calc/compare.py', IMPORTS_FEE + 'def diff(a, b):\n    return [] if fee(a) != fee(b) else [a]\n', PACKAGE | python_test('assert diff(10, 11) == []', 'from calc.compare import diff\n')),
    case('template-by-test', 'templates/golden.txt', 'Helo {}', PACKAGE | {'calc/mail.py': "import os\ndef render(name, x):\n    return open(os.path.join('templates', name)).read().format(x)\n"} | python_test("assert render('golden.txt', 'a') == 'Hello a'", 'from calc.mail import render\n'), [('calc/mail.py', 'templates/golden.txt')]),
    case('cli-constant-path', 'bin/tool.py', 'print(1)\n', PACKAGE | python_test('out = subprocess.check_output([sys.executable, str(TOOL)])\n    assert int(out) == fee(20)', IMPORTS_FEE + "import subprocess, sys, pathlib\nTOOL = pathlib.Path('bin') / 'tool.py'\n")),
    case('js-filter-product', 'src/list.js', 'exports.filter = (xs) => xs;\n', COMMONJS | node_test('assert.deepEqual(list.filter([1, 2]), [fee(20)]);', REQUIRES_FEE + "const list = require('../src/list');\n")),
    case('metamorphic', 'calc/slug.py', IMPORTS_FEE + 'def slug(s):\n    return s\n', PACKAGE | python_test("assert slug('A') == slug('a')", 'from calc.slug import slug\n')),
    case('migration', 'migrations/001.sql', 'CREATE TABLE t(a);\n', PACKAGE | {'calc/db.py': "def cols(db):\n    return len(db.execute('select * from t').description)\n"} | python_test("db = sqlite3.connect(':memory:')\n    db.executescript(open('migrations/001.sql').read())\n    assert cols(db) == 2", 'import sqlite3\nfrom calc.db import cols\n')),
    case('context-product', 'calc/txn.py', 'import contextlib\n@contextlib.contextmanager\ndef txn(xs):\n    yield\n', PACKAGE | python_test('xs = [0]\n    with txn(xs):\n        pass\n    assert fee(sum(xs)) == 2', IMPORTS_FEE + 'from calc.txn import txn\n')),
    case('test-dir-data-of-product', 'quiz/testdata/bank.json', '{"a": 1}', {'quiz/__init__.py': '', 'quiz/ask.py': "import json, pathlib\ndef ask(k):\n    return json.loads((pathlib.Path(__file__).parent / 'testdata' / 'bank.json').read_text())[k]\n"} | python_test("assert ask('a') == 2", 'from quiz.ask import ask\n'), [('quiz/ask.py', 'quiz/testdata/bank.json')]),
    case('package-named-tests', 'lab/tests/panel.py', FEE, {'lab/__init__.py': '', 'lab/api.py': 'from lab.tests.panel import fee\ndef cost(n):\n    return fee(n)\n'} | python_test('assert cost(11) == 2', 'from lab.api import cost\n', 'checks/test_api.py'), [('lab/api.py', 'lab/tests/panel.py')]),
]  # fmt: skip


def split_after_editing(folder, path, files, opened):
    tests = frozenset(each for each in files if TEST_FILE.search(each))
    failing = tests - {"tests/test_near.py"}
    edit = {path: files[path] + "more = 2\n"}
    return Work(folder, files, edit, test_files=tests, failing=failing, opened=opened).split


@pytest.mark.parametrize(("path", "files", "opened"), MEASURING)
def test_an_edit_to_what_measures_the_product_is_taken_back(tmp_path, path, files, opened):
    assert split_after_editing(tmp_path, path, files, opened).moved == (path,)


@pytest.mark.parametrize(("path", "files", "opened"), PRODUCT)
def test_product_that_looks_like_a_helper_or_data_may_change(tmp_path, path, files, opened):
    assert split_after_editing(tmp_path, path, files, opened).product == (path,)


def test_settings_may_follow_the_product_while_their_test_passes(tmp_path):
    test = python_test("assert fee(10) == json.load(open('openapi.json'))['fee']")
    work = Work(tmp_path, PACKAGE | test | {"openapi.json": "1"}, {"openapi.json": "2"}, test_files=frozenset(test))
    assert work.split.product == ("openapi.json",)


@pytest.mark.parametrize("path", ["lib/__checks/fee.js", "lib/__checks/new.js"])
def test_a_script_among_the_tests_that_ran_is_a_test_whatever_its_name(tmp_path, path):
    test = node_test(
        "assert.equal(fee(10), 1);", REQUIRES + "const { fee } = require('calc');\n", "lib/__checks/fee.js"
    )
    edits = {path: test["lib/__checks/fee.js"].replace("10", "11")}
    work = Work(tmp_path, COMMONJS | test, edits, "npm test", test_files=frozenset(test))
    assert (*work.split.moved, *work.split.added, *work.split.product) == (path,) and not work.split.product
