"""Place names, the node registry and the machines that labels allow."""

from collections import Counter
from types import SimpleNamespace

import pandas as pd
import pycountry
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conflict_sched import Node, NodeRegistry
from conflict_sched.cluster.labels.constraints import allowed_machines
from conflict_sched.cluster.labels.places import codes, continents_of
from conflict_sched.cluster.labels.wishes import NODE, PREFERRED, REQUIRED
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.tables.ranking import RankingSettings

CITY, COUNTRY, CONTINENT = (f"{NODE}/{level}" for level in ("city", "country", "continent"))


def registry(**nodes):
    made = NodeRegistry()
    for name, labels in nodes.items():
        made.add(Node(name, labels, 20000, 20000))
    return made


def chosen(nodes, labels, cpu=10000, algorithm="location"):
    """Every node that many draws give."""
    try:
        return {nodes.choose(labels, cpu, 10000, algorithm).name for _ in range(60)}
    except RunError:
        return set()


@pytest.mark.parametrize(
    ("level", "spellings", "code"),
    [
        ("city", ["Braga", "braga", "PT-03", "PT03"], "PT-03"),
        ("city", ["Porto"], "PT-13"),
        ("city", ["Zürich", "Zurich"], "CH-ZH"),
        ("city", ["Girona", "Gerona"], "ES-GI"),
        ("country", ["Portugal", "pt", "PRT"], "PT"),
        ("country", ["South Korea", "Korea, Republic of"], "KR"),
        ("country", ["Guinea Bissau"], "GW"),
        ("continent", ["north america", "NorthAmerica", "na"], "NA"),
    ],
)
def test_place_names(level, spellings, code):
    assert all(codes(level, name) == {code} for name in spellings)


def test_every_country_is_on_a_continent():
    assert all(continents_of({country.alpha_2}) for country in pycountry.countries)


@pytest.mark.parametrize("algorithm", ["location", "naive-location"])
@pytest.mark.parametrize(
    ("job", "node", "fits"),
    [
        ({REQUIRED: "Braga-PT-Europe"}, {CITY: "Braga"}, True),
        ({REQUIRED: "Braga-PT-Europe"}, {COUNTRY: "PT"}, True),
        ({REQUIRED: "Braga-PT-Europe"}, {CONTINENT: "EU"}, True),
        ({REQUIRED: "Braga-PT-Europe"}, {NODE: ""}, False),
        ({REQUIRED: "Braga-PT-"}, {CONTINENT: "EU"}, False),
        ({PREFERRED: "Braga--"}, {CONTINENT: "EU"}, True),
        ({PREFERRED: "-PT-"}, {CONTINENT: "EU"}, True),
        ({PREFERRED: "--"}, {CONTINENT: "EU"}, True),
        ({REQUIRED: "-JP-", PREFERRED: "-PT-"}, {COUNTRY: "PT"}, False),
        ({REQUIRED: "", PREFERRED: "-JP-"}, {COUNTRY: "PT"}, True),
        ({REQUIRED: "-PT-"}, {CITY: "Braga"}, True),
        ({REQUIRED: "--Europe"}, {CITY: "Braga"}, True),
        ({REQUIRED: "-ES_AR_CO-"}, {CITY: "Cordoba"}, False),
        ({REQUIRED: "ARX--"}, {CITY: "Cordoba", COUNTRY: "Spain"}, False),
        ({"disk": "ssd"}, {NODE: "", "disk": "ssd"}, True),
        ({"disk": "ssd"}, {NODE: "", "disk": "hdd"}, False),
    ],
)
def test_one_node(job, node, fits, algorithm):
    assert bool(chosen(registry(only=node), job, algorithm=algorithm)) == fits


def test_only_location_looks_at_resources_and_random_ignores_labels():
    nodes = NodeRegistry()
    nodes.add(Node("small", {NODE: ""}, 5000, 20000))
    assert not chosen(nodes, {})
    assert chosen(nodes, {}, algorithm="naive-location")
    assert chosen(nodes, {REQUIRED: "-JP-", "disk": "ssd"}, algorithm="random")


def test_tiers_fall_back_one_at_a_time():
    order = {
        "city": {CITY: "Braga"},
        "country": {COUNTRY: "Brazil"},
        "continent": {COUNTRY: "Kenya"},
        "portugal": {COUNTRY: "Portugal"},
        "spain": {COUNTRY: "Spain"},
        "japan": {COUNTRY: "Japan"},
    }
    nodes = registry(**order)
    for tier, name in enumerate(order):
        assert chosen(nodes, {PREFERRED: "Braga-BR-Africa"}) == {name}
        assert chosen(nodes, {REQUIRED: "Braga-BR-Africa"}) == ({name} if tier < 3 else set())
        if name in ("portugal", "spain"):
            assert chosen(nodes, {PREFERRED: "Braga--"}) == {name}
        nodes.delete(name)


def test_picks_within_a_tier_are_uniform():
    nodes = registry(a={CITY: "Braga"}, b={CITY: "Porto"}, c={CITY: "Porto"})
    counts = Counter(nodes.choose({PREFERRED: "Braga_Porto--"}).name for _ in range(1500))
    assert all(430 < counts[name] < 570 for name in "abc")


def test_an_unknown_name_is_skipped_with_a_warning():
    with pytest.warns(UserWarning, match="'Bragga' is not a known city.*'Braga'"):
        assert chosen(registry(a={CITY: "Porto"}), {REQUIRED: "Bragga_Porto--"}) == {"a"}
    with pytest.warns(UserWarning, match="not a known country"):
        nodes = registry(a={COUNTRY: "Atlantis", CONTINENT: "Europe"})
    assert chosen(nodes, {REQUIRED: "--EU"}) == {"a"}


@pytest.mark.parametrize("key", [f"{NODE}/town", f"{NODE}/City"])
def test_a_misspelt_key_of_a_node_draws_a_warning(key):
    with pytest.warns(UserWarning, match=f"{key} is not a location label.*{CITY}"):
        assert "a" not in registry(a={key: "Braga"})


def test_admission_update_and_delete():
    nodes = registry(plain={"zone": "a"}, empty={CITY: ""})
    assert ("plain" in nodes, "empty" in nodes) == (False, True)
    nodes.update("absent", Node("a", {CITY: "Braga"}, 20000, 20000))
    nodes.update("a", Node("b", {CITY: "Tokyo"}, 20000, 20000))
    assert not chosen(nodes, {REQUIRED: "Braga-PT-EU"})
    assert chosen(nodes, {REQUIRED: "-JP-"}) == {"b"}
    nodes.update("b", Node("b", {"zone": "a"}))
    nodes.delete("unknown")
    assert len(nodes) == 1
    strict = NodeRegistry(require_node_label=True)
    strict.add(Node("a", {CITY: "Braga"}))
    with pytest.raises(RunError, match="registry is empty"):
        strict.choose({})
    with pytest.raises(InputError, match="Did you mean 'naive-location'"):
        nodes.choose({}, algorithm="naivelocation")


@given(st.lists(st.tuples(*[st.sampled_from("abc")] * 2, st.sampled_from(["PT", "JP", None]))))
def test_the_index_follows_any_changes(changes):
    nodes, truth = NodeRegistry(), {}
    for old, new, country in changes:
        labels = {COUNTRY: country} if country else {}
        nodes.update(old, Node(new, labels, 20000, 20000))
        labels.clear()  # the registry must not depend on the caller's copy
        truth.pop(old, None)
        truth[new] = country
    assert chosen(nodes, {REQUIRED: "-PT-"}) == {name for name in truth if truth[name] == "PT"}


def allowed(*labels):
    jobs = pd.DataFrame({"job_id": [f"j{n}" for n in range(len(labels))], "labels": labels})
    machines = pd.DataFrame({"labels": [f"{CITY}=Braga;disk=ssd", f"{COUNTRY}=JP", "disk=ssd", ""]})
    return allowed_machines(jobs, machines, SimpleNamespace(ranking=RankingSettings()))


def test_allowed_machines():
    rows, row = allowed("", "disk=ssd", f"{REQUIRED}=-PT_JP-", f"disk=ssd;{REQUIRED}=--Asia")
    assert rows[row].tolist() == [[1, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0], [0, 0, 0, 0]]
    assert row[0] == 0
    assert allowed("", f"{PREFERRED}=-PT-", "dataset=logs") is None


def test_a_label_that_no_machine_has_draws_a_warning():
    with pytest.warns(UserWarning, match="No machine has the label disk=sdd"):
        rows, row = allowed("disk=sdd")
    assert not rows[row].any()


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (f"{REQUIRED}=Braga-PT", "has 1. Write cities-countries-continents"),
        (f"{PREFERRED}=-Guinea-Bissau-", "has 3.*hyphen within a name"),
        ("workload.geolocate.io/required=-PT-", "Write workload.geolocate.io/requiredLocation"),
    ],
)
def test_a_malformed_label_names_its_job(label, message):
    with pytest.raises(InputError, match=f"Job j1: .*{message}"):
        allowed("", label)
