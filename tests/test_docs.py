"""The code in the README, the docs and the docstrings runs, and the reference is complete."""

import doctest
import importlib
import io
import json
import re
import textwrap
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, redirect_stdout
from functools import cache
from http.client import HTTPConnection
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIServer, make_server

import pytest
from matplotlib import pyplot

import tercet

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\b.*\n((?:.*\n)*?)\1```$", re.MULTILINE)
OUTPUT = re.compile(r"\n\n```output\n((?:.*\n)*?)```")
# Such a page starts with the names and the files that another one leaves, which spares it a fit.
CONTINUES = re.compile(r"<!-- continues (\S+) -->")


def read(path):
    return path.read_text(encoding="utf-8")


PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in read(page)
]
MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("src/**/*.py"))
    if ">>> " in read(path)
]


def first_words(output):
    """Numbers, and the lines that depend on them, differ from one machine to another."""
    return re.findall(r"[A-Za-z_]{2,}", output.partition("\n")[0])


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a page once, and gives its folder and its names."""

    @cache
    def run(page):
        text = read(ROOT / page)
        earlier = CONTINUES.search(text)
        folder, names = run(f"docs/{earlier[1]}") if earlier else (tmp_path_factory.mktemp("p"), {})
        names, blocks = names | {"__name__": "__main__"}, list(BLOCK.finditer(text))
        assert len(blocks) == len(re.findall(r"^ *```python\b", text, re.MULTILINE))
        for block in blocks:
            # Blank lines in front make a traceback point at the page's own line.
            source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
            with chdir(folder), redirect_stdout(io.StringIO()) as printed:
                exec(compile(source, ROOT / page, "exec"), names)
            if shown := OUTPUT.match(text, block.end()):
                assert first_words(printed.getvalue()) == first_words(shown[1])
        return folder, names

    return run


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_from_top_to_bottom(run, page):
    run(page)


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples_print_what_they_show(module):
    result = doctest.testmod(importlib.import_module(module))
    assert result.attempted and not result.failed


@pytest.fixture
def post(run):
    """Sends a body to the endpoint of docs/serving.md, and gives the status and the answer."""

    class Server(ThreadingMixIn, WSGIServer):
        request_queue_size = 16

    def post(body):
        connection = HTTPConnection(*server.server_address, timeout=60)
        connection.request("POST", "/", body)
        with connection.getresponse() as response:
            return response.status, json.load(response, parse_constant=pytest.fail)

    with make_server("127.0.0.1", 0, run("docs/serving.md")[1]["app"], Server) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield post
        server.shutdown()


def test_the_endpoint_gives_each_thread_its_own_rows_prediction(run, post):
    _, names = run("docs/serving.md")
    rows = [*names["coupons"][:23].to_dict("records"), dict.fromkeys(names["coupons"])]
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(post, map(json.dumps, rows)))
    expected = names["model"].predict_table(rows).to_dict("records")
    assert answers == [(200, [pytest.approx(each, rel=1e-4)]) for each in expected]
    assert expected[-1]["extrapolating"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"grain": 20, "carbon": 0.3}', "no column 'supplier'"),
        ('{"grain": "fine", "carbon": 0.3, "supplier": "North"}', "'fine' in row 0"),
        ('{"grain": Infinity, "carbon": 0.3, "supplier": "North"}', "not finite"),
        (f'{{"grain": {10**400}, "carbon": 0.3, "supplier": "North"}}', "not finite"),
        ("null", "a dict"),
        ("[20, 0.3]", "2D array"),
        ("grain=20", "Expecting value"),
    ],
    ids=lambda text: text[:24],
)
def test_the_endpoint_says_what_is_wrong_with_a_request(post, body, cause):
    status, answer = post(body)
    assert status == 400 and cause in answer["error"]


def test_the_estimator_works_inside_shap_and_mapie(fits):
    import shap
    from known_tables import independent
    from mapie.regression import SplitConformalRegressor

    X, y = independent()
    model = tercet.StagedRegressor().fit(X[:100], y[:100])
    explainer = shap.KernelExplainer(model.predict, X[:10])
    total = explainer.shap_values(X[-1:], silent=True).sum() + explainer.expected_value
    assert total == pytest.approx(model.predict(X[-1:])[0])
    wrapped = SplitConformalRegressor(model, confidence_level=0.9).conformalize(X[100:], y[100:])
    lower, upper = wrapped.predict_interval(X[:100])[1][..., 0].T
    assert ((lower < y[:100]) & (y[:100] < upper)).mean() > 0.8


def test_the_small_install_asks_for_the_same_versions():
    whole, small = (
        tomllib.loads(read(ROOT / folder / "pyproject.toml"))["project"]
        for folder in (".", "predict-only")
    )
    assert (small["version"], small["scripts"]) == (whole["version"], whole["scripts"])
    for wanted in small["dependencies"]:  # it may add an upper limit
        assert any(wanted.startswith(each) for each in whole["dependencies"]), wanted


def test_the_reference_has_every_public_name():
    reference = "".join(read(page) for page in ROOT.glob("docs/api/*.md"))
    assert set(re.findall(r"^::: tercet\.(\w+)$", reference, re.MULTILINE)) == set(tercet.__all__)
