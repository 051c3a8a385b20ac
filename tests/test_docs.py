"""Every docstring example and every Python block of the manual runs."""

import doctest
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
MODULES = ["", ".capacity", ".datasets", ".metrics", ".model_selection", ".plotting"]
PUBLIC = {
    name: getattr(module, name)
    for module in (importlib.import_module(f"sklearn_lld{name}") for name in MODULES)
    for name in module.__all__
}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_example(name):
    text = inspect.getdoc(PUBLIC[name])
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("name", PUBLIC)
def test_is_in_the_reference(name):
    assert re.search(rf"\b{name}$", (ROOT / "docs/api.rst").read_text(), re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": page.stem}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), namespace)


def test_the_label_distribution_half_loads_no_torch():
    program = """
import sys
import sklearn_lld.datasets, sklearn_lld.metrics, sklearn_lld.model_selection
sklearn_lld.IISLLDRegressorCV().fit([[0], [1], [2], [3]], [0, 1, 2, 3]).predict([[1]])
sys.exit("torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
