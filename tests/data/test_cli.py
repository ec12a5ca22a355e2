import json
import subprocess
import sys

import pytest

from din_plugin.cli import main
from din_plugin.data import infer_spec, load_spec, prepare

from tests.data.logs import item_table, random_log


@pytest.fixture
def din(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder with a log; gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    random_log().to_csv("log.csv", index=False)
    item_table().assign(sold=range(40)).to_csv("items.csv", index=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["din", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_init_then_inspect(din, tmp_path):
    options = ("--items", "items.csv", "--label", "rating>=4", "--out", "specs/[b].yaml")
    assert din("init", "log.csv", *options)[0] == 0
    spec, text = load_spec("specs/[b].yaml"), (tmp_path / "specs/[b].yaml").read_text()
    assert list(spec.candidate) == ["item", "category", "tags", "price"]
    assert list(spec.behaviour["history"].extra) == ["rating"]
    assert "# sold:" in text
    assert "# type:" in text
    summary, log = json.loads(din("inspect", "specs/[b].yaml", "--json")[1]), random_log()
    counts = [len(log), log.user.nunique(), log.item.nunique()]
    assert [summary[key] for key in ("events", "users", "items")] == counts
    assert din("inspect", "specs/[b].yaml")[1].startswith("[b]: 150 events")
    assert "--force" in din("init", "log.csv", *options)[2]


def test_init_asks_for_what_it_cannot_tell(din):
    names = {"user": "wer: #1", "item": "was\nnun", "rating": "Größe\nx: y"}
    random_log().rename(columns=names).to_parquet("odd.parquet")
    code, _, error = din("init", "odd.parquet")
    assert code == 1
    assert "--user COLUMN --item COLUMN" in error
    assert din("init", "odd.parquet", "--user", names["user"], "--item", names["item"])[0] == 0
    assert prepare("spec.yaml").fingerprint == prepare(infer_spec("log.csv")).fingerprint


def test_init_reads_a_log_without_a_header(din):
    random_log().to_csv("bare.csv", index=False, header=False)
    assert "no header" in din("init", "bare.csv")[2]
    assert din("init", "bare.csv", "--columns", "user,item,time,rating,type")[0] == 0
    assert prepare("spec.yaml").summary["events"] == 150


def test_a_click_column_becomes_the_label():
    log = random_log().assign(Clicked=lambda log: log.rating > 3)
    items = item_table().rename(columns={"item": "code"})
    spec = infer_spec(log, items)
    assert (spec.label.column, spec.items.key) == ("Clicked", "code")
    samples = prepare(spec, events=log, items=items)
    assert samples.train.history_lengths.max() < log[log.Clicked].user.value_counts().max() + 1


def test_the_data_commands_do_not_load_tensorflow():
    script = (
        "import sys; from din_plugin.cli import app; "
        "app(['inspect', 'shop'], standalone_mode=False); print('tensorflow' in sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert output.startswith("shop (simulated)")
    assert output.endswith("False\n")
