import html
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families
from servers import Command, eventually, in_thread, learned_rewards

from banditlab import Service
from banditlab.serving.policy import Policy
from banditlab.store import agents
from banditlab.store.connecting import connect

ARMS = ["coupon", "email"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    store = tmp_path_factory.mktemp("http") / "offers.db"
    with Service(store, ARMS, "lin-ts") as service, in_thread(service) as client:
        yield client


def test_a_decision_and_its_reward(client):
    made = client.post("/decide", content='{"context": {"age": 31}, "available": ["email"]}').json()
    assert made == {"id": made["id"], "arm": "email", "propensity": 1}
    assert client.post("/decide", json={"context": {}, "id": made["id"]}).json() == made
    replies = [client.post("/reward", json={"id": x, "reward": 1}) for x in (made["id"], "other")]
    assert [reply.status_code for reply in replies] == [200, 404]
    assert client.post("/arms", json={"name": "a/b"}).json() == {"arms": [*ARMS, "a/b"]}
    assert client.delete("/arms/a/b").json() == {"arms": ARMS}


def test_each_repair_has_a_route(file, clock):
    with Service(file, ARMS, "lin-ts") as service, in_thread(service) as client:
        for n in range(4):
            client.post("/decide", json={"context": {}, "id": n, "unit": f"u{n}"})
            client.post("/reward", json={"id": n, "reward": n, "event": "click"})
            clock.now += 601
        client.post("/decide", json={"context": {}, "record": False})
        repairs = {
            "/correct": {"id": 0, "reward": 9},
            "/void": {"start": clock.now - 601, "end": "2100-01-01T00:00Z"},
            "/erase": {"unit": "u1"},
        }
        assert all(client.post(x, json=y).json() == {"decisions": 1} for x, y in repairs.items())
        assert client.post("/agent", json={"agent": "thompson"}).status_code == 202
        assert client.post("/flush").is_success and learned_rewards(service) == [2, 9]
        assert client.delete("/agent").is_success and client.head("/health").is_success
        assert client.get("/status").json()["agent"] == "lin-ts"


def context(text):
    return "/decide", '{"context": ' + text + "}"


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("/decide", "{", "not JSON"),
        ("/decide", b"\xff\xfe\xfd", "not JSON"),
        ("/decide", "[]", "the body"),
        ("/decide", "{}", "context"),
        (*context("[1]"), "context"),
        (*context('{"user": {"age": 1e999}}'), "context.user.age"),
        (*context('{"age": ' + "9" * 400 + "}"), "context.age"),
        (*context('{"city": "\\ud800"}'), "context.city"),
        (*context('{"a":' * 40 + "1" + "}" * 40), "context.a.a"),
        (*context("[" * 100_000), "levels deep"),
        (*context(json.dumps(dict.fromkeys(map(str, range(1001)), 1))), "1,000 distinct fields"),
        (*context(json.dumps({"v": [1] * 100_000})), "context.v"),
        (*context(json.dumps({"note": "x" * 1_000_000})), "1,000,000 bytes"),
        (*context('{}, "id": ""'), "id"),
        (*context('{}, "id": "\\u0000"'), "id"),
        (*context('{}, "id": 1.5'), "id"),
        (*context('{}, "available": []'), "available"),
        (*context('{}, "available": ["emial"]'), "available has the unknown arm 'emial'"),
        (*context('{}, "availible": ["email"]'), "availible"),
        (*context('{}, "\\ud800": 1'), ":"),
        ("/reward", '{"id": "a"}', "reward"),
        ("/reward", '{"id": "a", "reward": "1"}', "reward"),
        ("/reward", '{"id": "a", "reward": NaN}', "reward"),
        ("/reward", '{"id": "a", "reward": ' + "9" * 400 + "}", "reward"),
        ("/arms", '{"name": " "}', "name"),
        (*context('{}, "unit": ""'), "unit"),
        ("/correct", '{"id": "a", "reward": NaN}', "reward"),
        ("/void", '{"start": "yesterday", "end": 5}', "start"),
        ("/void", '{"start": 6, "end": 5}', "before start"),
        ("/erase", "{}", "unit or ids"),
        ("/agent", '{"agent": "/etc/other.agent"}', "unknown agent"),
        ("/agent", '{"agent": "greedy,network=os:getcwd"}', "your own code"),
    ],
    ids=lambda value: repr(value[:40]),
)
def test_bad_input_is_named_and_changes_nothing(client, route, body, named):
    before, reply = client.get("/status").json(), client.post(route, content=body)
    assert reply.status_code in (413, 422) and named in reply.json()["detail"]
    assert len(reply.text) < 500 and client.get("/status").json() == before


def test_a_body_of_no_stated_length_is_limited_too(client):
    assert client.post("/decide", content=iter([b" " * 600_000] * 2)).status_code == 413


def test_a_page_from_elsewhere_cannot_use_a_browser_to_reach_it(client):
    for headers in ({"Origin": "https://example.com"}, {"Host": "example.com"}):
        assert client.post("/decide", json={"context": {}}, headers=headers).status_code == 403


def test_a_token_guards_every_route_but_health(file):
    with Service(file, ARMS, "uniform") as service, in_thread(service, "secret") as client:
        paths = client.get("/openapi.json", auth=("", "secret")).json()["paths"]
        assert "context" in json.dumps(paths["/decide"]["post"]["requestBody"])
        for path, methods in (paths | {"/openapi.json": ["get"]}).items():
            for method in methods:
                for headers in (
                    {},
                    {"Authorization": "Bearer secre"},
                    {"Authorization": "Basic %"},
                ):
                    status = client.request(method, path, headers=headers).status_code
                    assert status == (200 if path == "/health" else 401)
        assert client.get("/arms", headers={"Authorization": "Bearer secret"}).status_code == 200


def test_another_address_needs_a_token(command, monkeypatch, tmp_path):
    monkeypatch.delenv("BANDITLAB_TOKEN", raising=False)
    monkeypatch.setattr("banditlab.serving.server._bound", pytest.fail)
    for host in ("0.0.0.0", "", "::"):
        assert "needs a token" in command("serve", "s.db", "--host", host, status=2).err
    assert not list(tmp_path.iterdir())


def test_without_the_extra_it_says_what_to_install(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "banditlab.serving.server", raising=False)
    assert "[serve]" in command("serve", "s.db", status=2).err


@pytest.mark.skipif(os.name != "posix", reason="it needs signals")
def test_the_command_saves_a_checkpoint_when_it_is_stopped(file):
    flags = "--arm", "a", "--arm", "b", "--reward-window", 0.01
    with Command(file, *flags, start=subprocess.Popen) as server:
        assert server.client.get("/health").status_code == 200
        server.client.post("/decide", json={"context": {}})
        while not server.client.get("/status").json()["learned"]:
            pass
        server.process.terminate()
        assert server.process.wait() == 0
    assert [path.name for path in file.parent.glob("*.db*") if path.stat().st_size] == [file.name]
    with closing(connect(file)) as database:
        assert Policy.from_bytes(agents.read(database, "checkpoint")[1]).position == 1


HOSTILE = ["<script>document.title='run'</script>", '"><img src=x>', "$\\frac$ {{ 7*7 }}\n#"]


@pytest.fixture
def watched(file, clock):
    with Service(file, HOSTILE, "lin-ts", floor=0.5, text=HOSTILE[1]) as service:
        for number in range(300):
            made = service.decide({HOSTILE[0]: number % 2})
            if made.arm == HOSTILE[0]:
                service.reward(made.id, 1)
            if number % 50 == 49:
                clock.close_windows(service)
        with in_thread(service) as client:
            yield client


def test_metrics_count_what_happened(watched):
    watched.post("/reward", json={"id": "other", "reward": 1})
    samples = [
        y for x in text_string_to_metric_families(watched.get("/metrics").text) for y in x.samples
    ]
    made = {x.labels["arm"]: x.value for x in samples if x.name == "banditlab_decisions_total"}
    found = {x.name: x for x in samples}
    assert list(made) == HOSTILE and sum(made.values()) == 300
    assert found["banditlab_missing_rewards_total"].value == 300 - made[HOSTILE[0]]
    assert found["banditlab_request_seconds_count"][1:3] == (
        {"route": "/reward", "status": "404"},
        1,
    )


def scraped(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(x.name, *x.labels.values()): x.value for family in families for x in family.samples}


def test_no_counter_falls(store, clock):
    with Service(store, ARMS, "thompson") as service, in_thread(service) as client:
        made, before = [service.decide({}, unit=n % 9).id for n in range(700)], scraped(client)
        changes = [
            lambda: setattr(clock, "now", clock.now + 601),
            *[lambda: None] * 10,  # while windows are closing
            service.flush,
            lambda: service.reward(made[0], 1),
            lambda: service.erase(unit=3),
            lambda: service.void(0, clock.now),
            lambda: service.erase(unit=4),
            service.flush,
        ]
        for change in changes:
            change()
            after = scraped(client)
            assert all(after[x] >= y for x, y in before.items() if x[0].endswith("_total"))
            before = after
        assert sum(after["banditlab_decisions_total", arm] for arm in ARMS) == 700


def test_trouble_is_on_the_page_and_in_the_metrics(file, clock, monkeypatch):
    with Service(file, ARMS, "lin-ts") as service, in_thread(service) as client:
        for n in range(40):
            service.reward(service.decide({"spend": n * 1.5 if n else "lots"}, id=n).id, n % 2)
        assert 'warning">' not in client.get("/").text
        service.reward(7, 1.8e9)
        clock.close_windows(service)
        monkeypatch.setattr("banditlab.store.lease.SECONDS", 0.05)
        monkeypatch.setattr("banditlab.serving.background._LONGEST_STEP", -1)
        eventually(lambda: service.status()["is_stalled"])
        page, found = client.get("/").text, scraped(client)
    for words in ("learner has stopped", "<code>spend</code> could not", "<code>7</code> has a"):
        assert words in page
    for name in ("learning_paused", "unreadable_values", "extreme_rewards"):
        assert found[f"banditlab_{name}",] == 1


CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")


@pytest.mark.skipif(not CHROMIUM, reason="`make browser` installs Chromium")
def test_the_page_in_a_browser_keeps_text_as_text_and_fetches_nothing(watched, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --no-proxy-server --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    command = [CHROMIUM, *flags.split(), only_loopback, f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(
        [*command, str(watched.base_url)], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>banditlab service</title>" in shown and "than choosing at random" in shown
    assert all(html.escape(name, quote=False) in shown for name in HOSTILE)
    assert shown.count("<img") == shown.count('src="data:image/svg+xml') == 3
    assert "<script" not in shown and "href=" not in shown
