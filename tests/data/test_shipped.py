"""Every shipped spec runs: on the public files where they are at hand, or on their layout."""

import ast
import gzip
import json

import numpy as np
import pandas as pd
import pytest

from din_plugin.data import infer_spec, load_spec, prepare, simulate_shop

from tests.data.logs import DAY, random_log


def test_the_shop_buys_from_its_planted_interests():
    shop = simulate_shop()
    bought = shop.events.merge(shop.items).merge(shop.interests, how="left", indicator=True)
    assert 0.88 < (bought["_merge"] == "both").mean() < 0.93
    assert prepare("shop").summary["events"] == len(shop.events)


def write(path, rows, separator):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), "latin-1")


@pytest.mark.parametrize("name", ["ml-100k", "ml-1m"])
def test_the_older_movielens_layouts(tmp_path, name):
    log = random_log()
    ratings, films = log[["user", "item", "rating", "time"]].values, sorted(set(log.item))
    if name == "ml-100k":
        write(tmp_path / "u.data", ratings, "\t")
        flags = [0, 1, *[0] * 16, 1]
        write(tmp_path / "u.item", [[f, '"Café" (1995)', "", "", "", *flags] for f in films], "|")
        write(tmp_path / "u.user", [["u1", 24, "M", "writer", "T8H1N"]], "|")
    else:
        write(tmp_path / "ratings.dat", ratings, "::")
        write(
            tmp_path / "movies.dat", [[f, '"Café" (1995)', "Action|Western"] for f in films], "::"
        )
        write(tmp_path / "users.dat", [["u1", "M", 25, 20, "55455"]], "::")
    encoder = prepare(name, tmp_path).encoder
    assert encoder.transforms["genres"].vocabulary.to_pylist() == ["Action", "Western"]
    assert encoder.items.names([2]) == ['"Café" (1995)']


def test_the_taobao_ads_layout(tmp_path):
    log = random_log(days=8)
    clicks = {"clk": (log.rating > 3).astype(int), "pid": "430548_1007", "adgroup_id": log.item}
    times = log.time - log.time.min() + 1_494_000_000
    log[["user"]].assign(time_stamp=times, **clicks).to_csv(tmp_path / "raw_sample.csv")
    (tmp_path / "ad_feature.csv").write_text(
        "adgroup_id,cate_id,campaign_id,customer,brand,price\n001,6406,83237,1,NULL,170.0\n"
    )
    (tmp_path / "user_profile.csv").write_text(
        "userid,cms_segid,cms_group_id,final_gender_code,age_level,pvalue_level,shopping_level,"
        "occupation,new_user_class_level \nu1,0,5,2,5,,3,0,3\n"
    )
    assert set(prepare("taobao-ads", tmp_path).test.times) == {1_494_000_000 + 7 * DAY}


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "folder", "events"),
    [
        ("amazon-beauty", "amazon-beauty", 198_502),
        ("amazon-beauty-paper", "amazon-beauty", 198_502),
        ("amazon-sports", "amazon-sports", 296_337),
        ("amazon-grocery", "amazon-grocery", 121_892),
        ("ml-latest-small", "ml-latest-small", 100_836),
        ("ml-20m-paper", "ml-latest-small", 100_836),
        ("movietweetings", "movietweetings", 100_000),
        ("taobao-behaviour", "formats", 5000),
        ("taobao-ad-samples", "formats", 100),
        ("kuairand", "formats", 200),
    ],
)
def test_the_public_files_load(shared_data, name, folder, events):
    samples = prepare(name, shared_data / folder)
    assert (samples.summary["events"], samples.summary["dropped"]) == (events, {})
    x, y = next(samples.train.batches(256, shuffle=True))
    assert set(y) == {0, 1}
    assert all(np.isfinite(array).all() for array in x.values())


@pytest.mark.realdata
@pytest.mark.parametrize(("year", "parse"), [(2014, ast.literal_eval), (2018, json.loads)])
def test_the_raw_amazon_files_load(shared_data, year, parse):
    files = sorted(shared_data.glob(f"formats/amazon{year}-*"), key=lambda p: "meta" in p.name)
    reviews, products = ([*gzip.decompress(p.read_bytes()).decode().splitlines()] for p in files)
    assert prepare(infer_spec(files[0])).summary["events"] == len(reviews)
    # The samples of reviews and metadata do not join, so the metadata gets a simulated log.
    products, log = [parse(line) for line in products], random_log()
    asins = [products[int(number)]["asin"] for number in log.item]
    events = pd.DataFrame({"reviewerID": log.user, "asin": asins, "unixReviewTime": log.time})
    encoder = prepare(load_spec(f"amazon-{year}"), events=events, items=files[1]).encoder
    first = next(product for product in products if product["asin"] == asins[0])
    leaf = first["categories"][-1][-1] if year == 2014 else first["category"][-1]
    assert leaf in encoder.transforms["category"].vocabulary.to_pylist()
