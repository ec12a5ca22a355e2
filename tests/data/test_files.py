"""The same log, saved in many ways, gives the same samples; a broken one gives one message."""

import gzip

import pandas as pd
import pytest

from din_plugin import DinError
from din_plugin.data import prepare

from tests.data.logs import item_table, random_log, spec_with

LOG = random_log(rows=60)[["user", "item", "time", "rating"]]
CSV = LOG.to_csv(index=False)
MOMENTS = pd.to_datetime(LOG.time, unit="s")
SPEC = spec_with(
    label="rating>=3.5",
    context={"weekday": {"kind": "weekday"}, "hour": {"kind": "hour"}},
    behaviour={"history": {"extra": {"rating": {"kind": "number"}}}},
)


def dated(pattern):
    return LOG.assign(time=MOMENTS.dt.strftime(pattern)).to_csv(index=False)


def read(folder, content, name="log.csv", spec=SPEC, **source):
    content = content.encode() if isinstance(content, str) else content
    (folder / name).write_bytes(content)
    return prepare(spec.updated({"events": {"path": name, **source}}), folder)


@pytest.fixture(scope="module")
def clean():
    return prepare(SPEC, events=LOG)


SAME = {
    "plain.csv": CSV,
    "excel.CSV": "\ufeff" + LOG.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
    "tabs.tsv": LOG.to_csv(index=False, sep="\t"),
    "colons.dat": CSV.replace(",", "::"),
    "titled.csv": "Export, March,,\n\n" + CSV.replace("\nu1", "\n\n,,,\n  \nu1", 1),
    "header.csv": CSV.replace("user,item,time", " User,ITEM ,Time").replace(",", ", "),
    "it's [a] file*.csv": LOG.iloc[:, ::-1].assign(note='a "b",\nc').to_csv(index=False),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": LOG.to_json(orient="records", lines=True),
    "literals.json": "\n".join(map(repr, LOG.to_dict("records"))),
    "typed.parquet": LOG.assign(time=MOMENTS).to_parquet(),
    "milliseconds.csv": LOG.assign(time=LOG.time * 1000).to_csv(index=False),
    "zoned.csv": dated("%Y-%m-%dT02:00:00+02:00"),
    "day-first.csv": dated("%d.%m.%Y"),
    "month-first.csv": dated("%m/%d/%Y 12:00 AM"),
    "month-name.csv": dated("%d %b %Y"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_way_a_file_was_saved_changes_nothing(tmp_path, clean, name):
    summary = read(tmp_path, SAME[name], name).summary
    assert (summary["fingerprint"], summary["events"]) == (clean.fingerprint, len(LOG))


@pytest.mark.parametrize(
    "frame",
    [
        LOG.astype({"user": "category", "rating": object}).set_index("item"),
        LOG.assign(time=MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        LOG.assign(mixed=[1, "a"] * 30, span=pd.cut(LOG.rating, 3), odd=object()),
    ],
)
def test_the_types_in_a_dataframe_change_nothing(clean, frame):
    assert prepare(SPEC, events=frame).fingerprint == clean.fingerprint


def test_stated_layouts_and_globs(tmp_path, clean):
    for number, part in enumerate([LOG[:20], LOG[20:]]):
        text = part.assign(time=MOMENTS.dt.strftime("%Y%m%d"), note="é").to_csv(
            index=False, header=False
        )
        (tmp_path / f"part{number}.csv").write_text(text, "latin-1")
    source = {"columns": [*LOG, "note"], "encoding": "latin-1", "time_format": "%Y%m%d"}
    spec = SPEC.updated({"events": {"path": "part*.csv", **source}})
    assert prepare(spec, tmp_path).fingerprint == clean.fingerprint


def test_a_stated_decimal_mark_applies_to_text_only(tmp_path):
    grouped = LOG.assign(rating=[f"{r:.3f},0" for r in LOG.rating]).to_csv(sep=";")
    from_text = read(tmp_path, grouped, decimal=",", spec=SPEC.updated({"label": "rating>=3500"}))
    from_frame = prepare(SPEC.updated({"events": {"decimal": ","}}), events=LOG)
    means = [each.encoder.transforms["rating"].mean for each in (from_text, from_frame)]
    assert means[0] == pytest.approx(1000 * means[1])


def test_ids_stay_text(tmp_path):
    ids = ["007", "7", "9007199254740992001", "9007199254740992002", "NA"]
    text = "user,item,time\n" + "".join(f"{n},{item},1\n" for n, item in enumerate(ids))
    assert read(tmp_path, text, spec=spec_with()).encoder.items.ids.to_pylist() == ids


def test_column_names_stay_text(tmp_path, clean):
    name = "x\"; DROP TABLE log; --'"
    renamed = LOG.rename(columns={"user": name})
    for file, content in (("a.csv", renamed.to_csv()), ("a.parquet", renamed.to_parquet())):
        assert read(tmp_path, content, file, user=name).fingerprint == clean.fingerprint


def test_dropped_rows_are_counted(tmp_path, clean):
    summary = read(tmp_path, CSV + ",,,\n,001,1700006400,4\nu1,,1700006400,4\nu1,001,,4\n").summary
    assert summary["dropped"] == {"blank row": 1, "no user": 1, "no item": 1, "no time": 1}
    assert (summary["events"], summary["fingerprint"]) == (len(LOG) + 3, clean.fingerprint)


HEAD = "user,item,time,rating\n"
BROKEN = {
    "data row 1.*'01/02/2024' is ambiguous.*day_first": HEAD + "a,x,01/02/2024,4\n",
    "data row 2.*'2024-02-31' is not a time": HEAD + "a,x,2024-01-01,4\na,y,2024-02-31,1\n",
    "data row 61.*is not in seconds": CSV + "a,x,1700006400000,4\n",
    "no column 'rating'. Did you mean 'ratings'": CSV.replace("rating", "ratings"),
    "2 columns called 'time'": "user,item,time,time,rating\na,x,1,2,4\n",
    "data row 61, column 'rating': 'good'": CSV + "a,x,1700006400,good\n",
    "data row 61.*an empty cell gives no label": CSV + "a,x,1700006400,\n",
    "'1,234' is ambiguous.*decimal": HEAD + 'a,x,1,"1,234"\n',
    "'1.234' is ambiguous": HEAD.replace(",", ";") + "a;x;1;1.234\n",
    "rounded as a number": CSV + "a,9.0072E+18,1700006400,4\n",
    "no row is a positive": HEAD + "a,x,1,1\n",
    "cannot be read.*Line: 62": CSV + "a,x,1700006400,4,5\n",
    "cannot be read": CSV + 'a,"x,1700006400,4\nb,x,1700006400,4\n',
    "UTF-8": (CSV + "é,x,1700006400,4\n").encode("latin-1"),
    "only an order": HEAD + "a,x,1,1\na,y,2,5\n",
    "over 2 MB": "x" * 3_000_000,
    "is empty": "",
    "no row with all of": HEAD,
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_file_is_named_with_the_cause(tmp_path, message):
    with pytest.raises(DinError, match=rf"log\.csv.*{message}"):
        read(tmp_path, BROKEN[message])


def test_a_bad_click_is_refused():
    with pytest.raises(DinError, match=r"data row 2, column 'click': '2' is not 0 or 1"):
        prepare(spec_with(label="click"), events=LOG[:3].assign(click=[1, 2, 0]))


def test_python_literals_are_never_run(tmp_path):
    text = f"{{'user': open({str(tmp_path / 'made')!r}, 'w')}}"
    with pytest.raises(DinError, match="line 1 is not a plain Python literal"):
        read(tmp_path, text, "log.json")
    assert not (tmp_path / "made").exists()


def test_item_tables_are_checked():
    spec, items = spec_with(items={"key": "item"}, candidate={"category": {}}), item_table()
    repeated = pd.concat([items, items[3:4]])
    with pytest.raises(DinError, match=r"data row 41, column 'item': '003' is a duplicate"):
        prepare(spec, events=LOG, items=repeated)
    with pytest.raises(DinError, match="007 is not 7"):
        prepare(spec, events=LOG, items=items.assign(item=range(40)))
    lenient = spec.updated({"items": {"duplicates": "keep_one"}})
    assert prepare(lenient, events=LOG, items=repeated[repeated.item != LOG.item[0]]).summary[
        "notes"
    ] == {
        "item table rows left out (no id, or a repeated one)": 1,
        "items missing from the item table": 1,
        "events with no category": (LOG.item == LOG.item[0]).sum(),
    }
