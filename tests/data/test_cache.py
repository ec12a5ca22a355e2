import functools
import http.server
import threading
import zipfile

import pytest

from din_plugin import DinError
from din_plugin.data import load_spec, preparation, prepare

from tests.data.logs import random_log, spec_with


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DIN_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_cache_follows_content(tmp_path, monkeypatch):
    builds, build = [], preparation.build
    monkeypatch.setattr(preparation, "build", lambda *args: builds.append(1) or build(*args))
    for name, seed, expected in (("a.csv", 0, 1), ("b.csv", 0, 1), ("a.csv", 1, 2)):
        random_log(seed).to_csv(tmp_path / name)
        samples = prepare(spec_with(events={"path": name}, width=expected), tmp_path)
        assert (len(builds), samples.spec.log.path) == (expected, name)
    for _ in range(2):
        prepare(spec_with(), events=random_log())
    assert len(builds) == 3


def test_a_damaged_entry_is_built_again(cache):
    expected = prepare(spec_with(), events=random_log()).train.candidates().tolist()
    next(cache.glob("samples/*/item.bin")).write_bytes(b"")
    assert prepare(spec_with(), events=random_log()).train.candidates().tolist() == expected


def test_a_failure_leaves_no_entry(cache):
    with pytest.raises(DinError, match="No training samples"):
        prepare(spec_with(min_history=6), events=random_log(rows=10))
    assert not [path for path in (cache / "samples").iterdir() if path.is_dir()]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server with an archive in MovieLens's layout; gives its address and requests."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names = {"user": "userId", "item": "movieId", "time": "timestamp"}
    with zipfile.ZipFile(tmp_path / "ml.zip", "w") as archive:
        archive.writestr("ml-latest-small/ratings.csv", random_log().rename(columns=names).to_csv())
        archive.writestr("ml-latest-small/movies.csv", "movieId,title,genres\n001,One,A|B\n")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}", requests
        running.shutdown()


def movielens_at(**download):
    source = {"download": download}
    return load_spec("ml-latest-small").updated({"events": source, "items": source})


def test_a_download_happens_on_request_and_once(server, tmp_path):
    address, requests = server
    spec = movielens_at(url=f"{address}/ml.zip")
    with pytest.raises(DinError, match="--download"):
        prepare(spec, tmp_path)
    assert requests == []
    assert prepare(spec, tmp_path, download=True).summary["events"] == 150
    assert prepare(spec, tmp_path).summary["events"] == 150
    assert requests == ["/ml.zip"]


def test_a_plain_file_downloads_too(server, tmp_path):
    random_log().to_json(tmp_path / "reviews.json.gz", orient="records", lines=True)
    source = {"path": "absent.json", "download": {"url": f"{server[0]}/reviews.json.gz"}}
    assert prepare(spec_with(events=source), tmp_path, download=True).summary["events"] == 150


@pytest.mark.parametrize(
    ("name", "options"),
    [("gone.zip", {}), ("ml.zip", {"checksum": "sha256:00"}), ("ml.zip", {"member": "other.csv"})],
)
def test_a_failed_download_keeps_nothing(server, cache, tmp_path, name, options):
    with pytest.raises(DinError, match="Could not download"):
        prepare(movielens_at(url=f"{server[0]}/{name}", **options), tmp_path, download=True)
    assert not [path for path in cache.glob("downloads/**/*") if path.is_file()]
