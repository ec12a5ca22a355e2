import base64
import runpy
from pathlib import Path

import pytest

RECIPES = Path(__file__).parents[2] / "recipes"

pytestmark = pytest.mark.slow


def run(name, *arguments):
    return runpy.run_path(str(RECIPES / name))["main"](list(map(str, arguments)))


def test_the_notebook_shows_tables_and_the_picture(tmp_path):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    notebook = nbformat.read(RECIPES / "quickstart.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    _, spec, comparison, picture = (output["data"] for output in outputs if "data" in output)
    assert "<table" in spec["text/html"] and "category" in spec["text/html"]
    assert "<table" in comparison["text/html"] and "deepfm" in comparison["text/html"]
    assert base64.b64decode(picture["image/png"]).startswith(b"\x89PNG")


def test_din_learns_inside_a_tfrs_model():
    assert run("tfrs_ranking.py", "--epochs", 2) > 0.8


def test_reranking_reorders_the_same_shortlists():
    table = run("match_and_rerank.py", "--epochs", 2, "--k", 50)
    assert table["recall@50"].nunique() == 1 and table["recall@50"].min() > 0.25
    assert table["ndcg@10"].nunique() >= 3
    assert table["validation ndcg@10"].iloc[-2:].max() == table["validation ndcg@10"].max()
