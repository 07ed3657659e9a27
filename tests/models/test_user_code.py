"""A user's object trains, is hashed and is exported as it is, however it was made."""

import json
import pickle
import sys
import textwrap
import types

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

from gele_ray import InputError, Row, Study, load_model, read_results
from gele_ray.models import LinearSvm, from_sklearn, from_torch
from gele_ray.models.source.code import Code
from tests.custom_models import Mean
from tests.support import Listed, python, sweep_here

TEXT = "One two three four five six"
HEAD = "import dataclasses, enum, functools, os, random, re, threading\nimport numpy as np\n"

# Each sets `f`, which depends on the number N.
WAYS = {
    "a default from a loop": """
        made = []
        for n in (N, 9):
            def cut(text, keep=n):
                return text[:keep]
            made.append(cut)
        f = made[0]""",
    "two closures of one factory": """
        def part(stop):
            def words(text):
                return text[:stop]
            return words
        first, second = part(1), part(N)
        def f(text):
            return first(text) + second(text)""",
    "a lambda beside another": "g, f = (lambda t: t.upper()), (lambda t: t[:N])",
    "a lambda from a lambda": "f = (lambda n: lambda t: t[:n])(N)",
    "a partial": """
        def cut(text, keep):
            return text[:keep]
        f = functools.partial(cut, keep=N)""",
    "a library's partial": "f = functools.partial(re.compile('.{%d}$' % N).sub, '')",
    "a pattern from a file": """
        STOP = re.compile("|".join(open(WORDS).read().split()))
        def f(text):
            return STOP.sub("", text)""",
    "a default from the environment": """
        def f(text, keep=int(os.environ["KEEP"])):
            return text[:keep]""",
    "a name that is bound twice": """
        def f(text):
            return text[:N]
        inner = f
        def f(text, inner=inner):
            return inner(text).upper()""",
    "a decorator": """
        def cutting(keep):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(text):
                    return function(text)[:keep]
                return wrapper
            return decorate
        @cutting(len(open(WORDS).read()))
        def f(text):
            return text.lower()""",
    "a cached helper": """
        @functools.lru_cache(maxsize=None)
        def stem(word):
            return word[:N]
        def f(text):
            return " ".join(map(stem, text.split()))""",
    "an instance": """
        class Cut:
            def __init__(self, keep):
                self.__keep, self.lock = keep, threading.Lock()
            def __call__(self, text):
                return text[:self.__keep]
        f = Cut(N)""",
    "a bound method of a dataclass": """
        class Side(enum.Enum):
            LEFT, RIGHT = 1, -1
        @dataclasses.dataclass(frozen=True)
        class Cut:
            keep: int = 1
            side: Side = Side.LEFT
            def cut(self, text):
                return text[:self.keep][::self.side.value]
        f = Cut(N, Side.RIGHT).cut""",
    "a class that is changed from outside": """
        class Limits:
            keep = 1
            unread = open(WORDS).read()
        Limits.keep = N
        def f(text):
            return text[:Limits.keep]""",
    "a fitted estimator": """
        from sklearn.feature_extraction.text import CountVectorizer
        WORDS_SEEN = CountVectorizer(max_features=N).fit(["one two two three three three"])
        def f(text):
            return " ".join(sorted(WORDS_SEEN.vocabulary_))""",
    "an array and a tensor": """
        import torch
        A, T = np.ones(N, dtype="f4"), torch.arange(N)
        def f(text):
            return f"{A.sum()} {T.sum()} {T.dtype}"
        """,
    "a neighbouring file": """
        import neighbour
        neighbour.KEEP = N
        f = lambda text: neighbour.cut(text)""",
}


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Runs the source as a study file would be run, and returns its `f`."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "neighbour.py").write_text(
        "import sqlite3\nKEEP, UNUSED = 0, sqlite3.connect(':memory:')\n"
        "def cut(text):\n    return text[:KEEP]\n"
    )

    def run(source, n=2):
        (tmp_path / "words.txt").write_text(" ".join(TEXT.split()[:n]))
        monkeypatch.setenv("KEEP", str(n))
        (file := tmp_path / "study.py").write_text(HEAD + textwrap.dedent(source))
        monkeypatch.setitem(sys.modules, "__study__", module := types.ModuleType("__study__"))
        vars(module).update(N=n, WORDS="words.txt", __file__=str(file))
        exec(compile(file.read_text(), file, "exec"), vars(module))
        return module.f

    yield run
    sys.modules.pop("neighbour", None)


@pytest.mark.parametrize("way", WAYS)
def test_the_copy_the_source_and_the_hash_follow_the_real_object(make, way):
    found = {}
    for n in (2, 3):
        function = make(WAYS[way], n)
        found[n] = function(TEXT), pickle.loads(pickle.dumps(Code.of(function)))
    assert found[2][0] != found[3][0] and found[2][1].key() != found[3][1].key()
    assert Code.of(make(f"# a comment\n\n{textwrap.dedent(WAYS[way])}")).key() == found[2][1].key()
    make("f = None", 5)  # the files change, and neither may read them again
    for expected, code in found.values():
        assert code.export_obstacle() is None
        assert code.load()(TEXT) == Code(code.title, code.files).load()(TEXT) == expected


def test_a_worker_needs_none_of_the_users_files_and_finds_the_same_hashes(make, tmp_path):
    ways = [way for way in WAYS if way not in ("a fitted estimator", "an array and a tensor")]
    for number, way in enumerate(ways):
        make(WAYS[way])
        (tmp_path / "study.py").rename(tmp_path / f"way{number}.py")
    hashing = f"""if True:
        import pickle, runpy, sys
        from gele_ray.models.source.code import Code
        given = {{"N": 2, "WORDS": "words.txt"}}
        made = [runpy.run_path(f"way{{n}}.py", given, "__study__")["f"] for n in range({len(ways)})]
        codes = [(Code.of(f), f({TEXT!r})) for f in made]
        open("codes", "wb").write(pickle.dumps(codes))
        print([code.key() for code, _ in codes])"""
    keys = [python("-c", hashing, cwd=tmp_path, PYTHONHASHSEED=seed) for seed in "12"]
    assert keys[0].stdout == keys[1].stdout != "", keys[0].stderr
    for file in tmp_path.glob("*.py"):
        file.unlink()
    sys.modules.pop("neighbour")
    for code, expected in pickle.loads((tmp_path / "codes").read_bytes()):
        assert code.load()(TEXT) == expected


# As f31f56a hashed them. Their runs were right, and must be found again.
RELEASED = {
    "e2b3dd65d72b6a3688782ebb": ("f = str.lower"),
    "fdb3d304bd9f661cee1ef108": (
        "P = re.compile('|'.join(['a', 'b']), re.I)\ndef f(t, n=N): return P.sub('', t)[:n]"
    ),
    "7280b14c99aee8bce7ae2d28": ("def outer(n):\n def f(t): return t[:n]\n return f\nf = outer(N)"),
    "15a4d367f49265e5b6af6e94": (
        "from random import shuffle\nS = {'a', 'b'}\ndef f(t): return shuffle([*S]) or t"
    ),
    "9f10a7f18807137dba74dba0": ("@functools.lru_cache(maxsize=9)\ndef f(t): return t"),
    "ac795f5b8667757e5d6f9334": (
        "import textwrap\nW = textwrap.TextWrapper(width=9)\ndef f(t): return W.fill(t)"
    ),
    "9b6a5a177144a1c70dca17af": (
        "import logging\nL = logging.getLogger('x')\ndef f(t): return L.info(t) or t"
    ),
    "2edb8b3e8ebd3a9252f2030b": (
        "@dataclasses.dataclass\nclass C:\n n: int = 3\ndef f(t): return t[:C().n]"
    ),
    "c5a951c305d063d2937c8fc6": (
        "M = None\ndef f(t):\n global M\n M = M or re.compile('a')\n return M.sub('', t)"
    ),
}


@pytest.mark.parametrize("key", RELEASED)
def test_code_that_was_cut_out_faithfully_keeps_its_hash(make, key):
    assert Code.of(make(RELEASED[key])).key() == key


def test_a_copy_draws_from_the_generators_that_a_run_seeds(make):
    import random

    code = Code.of(make("from random import random as draw\nf = lambda: draw()"))
    random.seed(1)
    drawn = code.load()()
    assert drawn == random.Random(1).random()


def test_loading_leaves_the_users_own_class_as_it_is(make):
    kind = make("class f:\n def size(self): return N")
    code = Code.of(kind)
    kind.size.__globals__["N"] = 7
    assert code.load()().size() == 2 and kind().size() == 7


def test_a_file_that_is_read_at_every_call_is_hashed_and_bars_an_export(make):
    source = "def f(text): return open('words.txt').read()"
    codes = [Code.of(make(source, n)) for n in (2, 3)]
    assert codes[0].key() != codes[1].key()
    assert "names the file words.txt" in codes[0].export_obstacle()


class FromFile(Mean):
    def __init__(self, words, classes, vectors=None):
        super().__init__(words, classes)


def test_so_is_a_file_that_a_setting_names(make):
    def identity(n):
        make("f = None", n)
        return from_torch(FromFile, vectors="words.txt").identity()

    assert identity(2) == identity(2) != identity(3)


def test_a_file_that_was_edited_after_its_import_is_not_taken_for_the_code(make, tmp_path):
    old = make("def f(text): return text.lower()")
    new = make("def f(text): return  text.upper()")
    code = Code.of(old)
    assert code.load()("a") == "a" and code.key() != Code.of(new).key()
    assert "source of f cannot be found" in code.export_obstacle()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import sqlite3\nD = sqlite3.connect(':memory:')\nf = lambda t: D", "holds a Connection"),
        ("def f(text): return later(text)", "`later`, which is not defined"),
        ("def f(text):\n import neighbour", "imports `neighbour` inside a function"),
    ],
)
def test_what_cannot_be_hashed_is_refused_with_the_cause(make, source, cause):
    with pytest.raises(InputError, match=cause):
        Code.of(make(source))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("ab'\n\\é") | st.binary(),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3)
        | st.tuples(inner)
        | st.frozensets(st.text("ab"))
        | st.dictionaries(st.text("ab"), inner, min_size=1, max_size=3)
    ),
    max_leaves=6,
)


@pytest.fixture(autouse=True)
def with_denormals():
    """Hypothesis draws no floats once an earlier test has set this process up as a worker."""
    torch.set_flush_denormal(False)


def holding(value):
    return lambda: value


@settings(max_examples=40)
@given(VALUES, VALUES)
def test_closures_share_a_hash_only_if_they_hold_the_same(first, second):
    def spelt(value):
        return json.dumps(value, default=lambda v: sorted(v) if type(v) is frozenset else repr(v))

    codes = [Code.of(holding(value)) for value in (first, second)]
    assert codes[0].key() != codes[1].key() or spelt(first) == spelt(second)
    assert spelt(Code("f", codes[0].files).load()()) == spelt(first)


def cue_at_word_five(split, rows=60):
    rng = np.random.default_rng(len(split))
    words = [[f"w{n}" for n in rng.integers(30, size=8)] for _ in range(rows)]
    return [
        (" ".join([*text[:4], f"cue{n % 2}", *text[4:]]), "ab"[n % 2])
        for n, text in enumerate(words)
    ]


DATA = Listed({split: cue_at_word_five(split) for split in ("train", "validation", "test")})


def words_between(start, stop):
    def words(text):
        return text.split()[start:stop]

    return words


def test_closures_in_an_estimator_score_and_export_as_in_scikit_learn(tmp_path):
    parts = [TfidfVectorizer(analyzer=words_between(*span)) for span in [(0, 3), (3, 9)]]
    parts.append(TfidfVectorizer(analyzer=lambda text: [text[-1]]))
    pipeline = make_pipeline(make_union(*parts), LogisticRegression())
    study = Study(datasets=[DATA], models={"both": from_sklearn(pipeline)}, seeds=1)
    score = sweep_here(study, tmp_path / "results").results.score("listed", "both")
    read_results(tmp_path / "results").export(tmp_path / "model")
    texts = [text for text, _ in DATA.splits["test"]]
    fitted = clone(pipeline).fit(*zip(*DATA.splits["train"], strict=True))
    assert score.mean == pytest.approx(100 * fitted.score(*zip(*DATA.splits["test"], strict=True)))
    predicting = (
        "import gele_ray, json, sys\n"
        f"model = gele_ray.load_model(sys.argv[1], trust_code=True)\n"
        f"print(json.dumps(model.predict({texts})))"
    )
    printed = python("-c", predicting, tmp_path / "model")
    assert json.loads(printed.stdout or "0") == fitted.predict(texts).tolist(), printed.stderr


def test_rows_that_differ_in_a_default_are_different_runs(tmp_path):
    rows = {
        f"first {n}": Row(LinearSvm(), preprocess=lambda t, n=n: " ".join(t.split()[:n]))
        for n in (1, 5)
    }
    results = sweep_here(Study(datasets=[DATA], models=rows), tmp_path / "results").results
    assert results.score("listed", "first 1").mean < 70
    assert results.score("listed", "first 5").mean == 100
    read_results(tmp_path / "results").export(tmp_path / "model")
    assert load_model(tmp_path / "model", trust_code=True).predict(["a b c d cue1 cue0 cue0"]) == [
        "b"
    ]


def test_functions_that_share_a_loops_variable_are_refused():
    rows = {f"first {n}": Row(LinearSvm(), preprocess=lambda t: t[:n]) for n in (1, 5)}  # noqa: B023
    with pytest.raises(InputError, match=r"'first 1' and 'first 5' .* do the same"):
        Study(datasets=[DATA], models=rows)


def test_a_row_that_cannot_be_exported_is_trained_and_says_why(make, tmp_path, capsys):
    source = "class C:\n def cut(self, t): return t\nC.cut = lambda self, t: t[:99]\n"
    source += "def f(t): return C().cut(t)"
    study = Study(datasets=[DATA], models={"m": Row(LinearSvm(), preprocess=make(source))})
    assert sweep_here(study, tmp_path / "results").results.score("listed", "m").mean == 100
    with pytest.raises(InputError, match="cannot be written as source, as it was changed after"):
        read_results(tmp_path / "results").export(tmp_path / "model")
