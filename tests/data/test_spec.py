import pytest

from din_plugin import DinError
from din_plugin.data import load_spec, shipped_specs

from tests.data.logs import spec_with

BASE = "events: {user: u, item: i, time: t}\ncandidate: {i: {}}\n"


def loaded(folder, text):
    (folder / "spec.yaml").write_text(text, "utf-8")
    return load_spec(folder / "spec.yaml")


@pytest.mark.parametrize("name", shipped_specs())
def test_shipped_specs_survive_a_round_trip(tmp_path, name):
    spec = load_spec(name)
    assert spec.name == name
    assert loaded(tmp_path, spec.to_yaml()).model_dump() == spec.model_dump()


def test_scalars_stay_text(tmp_path):
    text = "events: {user: no, item: 007, time: 1e3}\ncandidate:\n  on:\nuser:\nnegatives:\n"
    spec = loaded(tmp_path, text)
    assert (spec.log.user, spec.log.item, spec.log.time) == ("no", "007", "1e3")
    assert list(spec.candidate) == ["on"]


def test_a_spec_extends_a_shipped_one(tmp_path):
    spec = loaded(tmp_path, "extends: shop\nuser: null\nnegatives: {fresh: false}\n")
    assert (spec.name, spec.user, spec.sampling.fresh) == ("spec", {}, False)
    assert spec.candidate == load_spec("shop").candidate


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "lable: click", "unknown key `lable`. Did you mean 'label'"),
        (BASE + "behaviour: {h: {max_len: 3}}", "`behaviour.h.max_len`. Did you mean 'maxlen'"),
        (BASE + "behaviour: {h: {maxlen: many}}", "`behaviour.h.maxlen`.*not 'many'"),
        (BASE + "behaviour: {h: {features: [j]}}", "'j', which is not a candidate feature"),
        (BASE + "behaviour: {h: {types: [buy]}}", "events.type"),
        (BASE + "user: {age: {step: 10}}", "`step` does not apply to kind category"),
        (BASE + "user: {i: {}}", "two features are called 'i'"),
        (BASE + "label: rating>=high", "'high' is not a number"),
        (BASE + "split: {by: user, validation: 0.5, test: 0.5}", "nothing for training"),
        (BASE + "split: {by: time, validation: 10, test: 20}", "two shares"),
        (BASE + "split: {by: time, validation: 2024-02-01, test: 2024-01-01}", "before"),
        (BASE + "version: 2", "upgrade"),
        (BASE + "width: 4\nwidth: 8", "line 4: the key 'width' appears twice"),
        (BASE + "user: &a {}\ncontext: *a", "aliases"),
        (BASE + "width: !!python/object/apply:os.getpid []", "`width`"),
        ("events: {user: u, time: t}\ncandidate: {i: {}}", "`events.item` is missing"),
        ("user,item,time\n1,2,3", "not a feature spec"),
        ("a: [", "line 1"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(DinError, match=rf"spec\.yaml.*{message}"):
        loaded(tmp_path, text)


def test_the_notebook_table_escapes_text():
    page = spec_with(name="<b>", candidate={"item": {"column": "<script>"}})._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<b>" not in page
