"""Downloading, against a server on loopback."""

import gzip
import json
import ssl
import threading
import time
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
import ucimlrepo.fetch

from banditlab.data.datasets import uci
from banditlab.data.datasets.mushroom import FEATURES, LABEL
from banditlab.envs.mushroom import MushroomEnv
from banditlab.envs.suite import AdultEnv, CovertypeEnv, UciEnv
from banditlab.plugins.spec import parse_spec


@cache
def mushroom_csv():
    """As UCI serves it: a header, the target last, and nothing in place of "?"."""
    packed = (files("banditlab.data") / "embedded/agaricus-lepiota.data.gz").read_bytes()
    rows = [f"{row[2:]},{row[0]}" for row in gzip.decompress(packed).decode().split()]
    return "\n".join([",".join([*FEATURES, LABEL]), *rows]).replace("?", "").encode()


class Repository(BaseHTTPRequestHandler):
    def do_GET(self):
        server, is_api = self.server, self.path.startswith("/api")
        if is_api:
            server.attempts += 1
            server.fault = server.faults.pop(0) if server.faults else None
        body = self.metadata() if is_api else server.table or mushroom_csv()
        fault = server.fault if (server.fault or "").startswith("api") == is_api else None
        if fault in ("api down", "csv down"):
            return self.send_error(503)
        if fault in ("api hangs", "csv hangs"):
            return server.closing.wait(30)
        if fault in ("api garbage", "csv garbage"):
            body = b"<html>\nMaintenance\n</html>"
        self.send_response(200)
        if fault != "csv short":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        while fault == "csv slow" and len(body) > 40_000:
            self.wfile.write(body[:40_000])
            body = body[40_000:]
            time.sleep(0.15)
        self.wfile.write(body[: len(body) // 2] if fault in ("csv cut", "csv short") else body)

    def metadata(self):
        variables = [{"name": name, "role": "Feature"} for name in FEATURES]
        data = {
            "name": "Mushroom",
            "num_instances": 8124,
            "data_url": f"http://127.0.0.1:{self.server.server_port}/data.csv",
            "variables": [{"name": LABEL, "role": "Target"}, *variables],
            "additional_info": None,
            "intro_paper": None,
        }
        return json.dumps({"status": 200, "data": data | self.server.about}).encode()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Repository)
    server.attempts, server.faults, server.closing = 0, [], threading.Event()
    server.table, server.about = None, {}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(
        ucimlrepo.fetch, "API_BASE_URL", f"http://127.0.0.1:{server.server_port}/api"
    )
    monkeypatch.setattr(uci, "FIRST_PAUSE_SECONDS", 0.01)
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


def assert_is_the_embedded_table(env):
    embedded = MushroomEnv()
    assert env.feature_names == embedded.feature_names and len(env.feature_names) == 117
    assert env.data_fingerprint() == embedded.data_fingerprint()


def test_it_gives_the_identical_table_and_then_uses_the_cache(server):
    for _ in range(2):
        assert_is_the_embedded_table(MushroomEnv(source="uci"))
    assert server.attempts == 1


FAULTS = ["api down", "api garbage", "csv down", "csv garbage", "csv cut", "csv short"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_outage_is_retried(server, fault):
    server.faults = [fault] * 2
    assert_is_the_embedded_table(MushroomEnv(source="uci"))
    assert server.attempts == 3


@pytest.mark.parametrize("fault", [*FAULTS, "api hangs", "csv hangs"])
def test_a_lasting_outage_is_reported_and_nothing_is_cached(server, fault):
    server.faults = [fault] * 2
    hangs = fault.endswith("hangs")
    with pytest.raises(ValueError, match="73 in 2 attempt" + ".*within 0.5 s" * hangs):
        MushroomEnv(source="uci", retries=1, timeout=0.5 if hangs else 30)
    assert not list(uci.cache_folder().rglob("*.*"))


def test_any_classification_set_loads_by_its_id(server):
    env = UciEnv(dataset=73)
    assert env.arm_names == ["e", "p"] and env.dropped == {"veil-type": "constant"}
    assert np.bincount(env.cases).tolist() == [4208, 3916]
    assert "stalk-root is missing" in env.feature_names


def test_a_short_download_of_any_set_is_not_taken_for_the_whole(server):
    server.faults = ["csv short"]
    assert len(UciEnv(dataset=73).features) == 8124


def test_a_failed_download_says_where_local_files_go(server, monkeypatch):
    monkeypatch.delenv("BANDITLAB_DATA", raising=False)
    server.faults = [next(iter(FAULTS))]
    with pytest.raises(ValueError, match="BANDITLAB_DATA to a folder that holds adult/"):
        AdultEnv(retries=0)


def test_the_data_folder_comes_before_the_network(server, tmp_path, monkeypatch):
    monkeypatch.setenv("BANDITLAB_DATA", str(tmp_path))
    (tmp_path / "adult").mkdir()
    row = "{0}, State-gov, 7{0}, HS, 9, Single, ?, Own, White, Male, 0, 0, 40, Peru, {1}\n".format
    (tmp_path / "adult/adult.data").write_text(row(39, "<=50K") + row(50, ">50K"))
    (tmp_path / "adult/adult.test").write_text("|1x3 Cross validator\n" + row(25, ">50K."))
    env = AdultEnv()
    assert (env.arm_names, env.cases.tolist(), server.attempts) == (["<=50K", ">50K"], [0, 1, 1], 0)


def test_a_damaged_cache_is_fetched_again(server):
    MushroomEnv(source="uci")
    (cached,) = uci.cache_folder().rglob("*.parquet")
    cached.write_bytes(cached.read_bytes()[:100])
    assert_is_the_embedded_table(MushroomEnv(source="uci"))
    assert server.attempts == 2


def serve(server, table, *targets):
    roles = [{"name": x, "role": "Target" if x in targets else "Feature"} for x in table]
    server.table, server.about = table.to_csv(index=False).encode(), {"variables": roles}


def test_it_takes_the_tables_options_whatever_count_is_stated(server):
    table = pd.DataFrame({"zip": [1, 2] * 4, "x": range(8), "size": list("sl") * 4})
    serve(server, table.assign(income=[">50K", ">50K.", "<=50K.", "<=50K"] * 2), "size", "income")
    with pytest.raises(ValueError, match=r"'size', 'income'.*label="):
        UciEnv(dataset=20)
    env = UciEnv(**parse_spec("uci,dataset=20,label=income,categories=zip,drop=x").options)
    assert (env.arm_names, env.feature_names) == (["<=50K", ">50K"], ["zip=1", "zip=2"])
    assert server.attempts == 1


def test_a_label_that_names_the_runs_still_does(server):
    spec = parse_spec("uci,dataset=73,label=mine")
    with pytest.warns(UserWarning, match="no column 'mine'"):
        assert (spec.label, UciEnv(**spec.options).arm_names) == ("mine", ["e", "p"])


def test_a_slow_download_is_not_a_stalled_one(server):
    server.faults = ["csv slow"]
    assert len(UciEnv(dataset=73, timeout=0.9, retries=0).features) == 8124


def test_a_bad_certificate_is_named_and_not_retried(server, monkeypatch):
    def refuse(*_, **__):
        raise URLError(ssl.SSLCertVerificationError("certificate has expired"))

    monkeypatch.setattr(uci, "urlopen", refuse)
    with pytest.raises(ValueError, match=r"1 attempt.*has expired.*upgrade certifi"):
        UciEnv(dataset=73)


def test_covertype_has_the_order_of_its_original_file(server, monkeypatch):
    monkeypatch.delenv("BANDITLAB_DATA", raising=False)
    served = ["Slope", "Wilderness_Area1", "Soil_Type2", "Soil_Type10", "Wilderness_Area2", "Cover"]
    serve(server, pd.DataFrame(np.eye(6, dtype=int), columns=served), "Cover")
    assert CovertypeEnv().feature_names == [served[at] for at in (0, 1, 4, 2, 3)]
