"""Ordinary use of a store's file, and of its address, loses nothing and shows nothing."""

import os
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from logs import campaign, read
from servers import eventually

import banditlab
from banditlab import Service
from banditlab.errors import UsageError

ARMS = ["coupon", "email"]
COUNT = (
    "import sqlite3, sys; store = sqlite3.connect(sys.argv[1]); "
    "print(*store.execute('SELECT count(*) FROM banditlab_decisions').fetchone()); store.close()"
)


def count_elsewhere(file):
    """A process that finds no lock on a store takes its journal away as it leaves."""
    return int(subprocess.check_output([sys.executable, "-c", COUNT, file]))


@pytest.fixture(scope="module")
def agent():
    return banditlab.fit("lin-ts", read(campaign(100)), progress=False)


@pytest.mark.parametrize(
    "use", ["read_log", "load_agent", "decide", "explain", "LogEnv", "TableEnv"]
)
def test_using_a_live_store_in_its_own_process_loses_nothing(use, file, clock, agent):
    with Service(file, ARMS, "uniform") as service:
        for age in range(30):
            service.decide({"age": age, "city": "Oslo"})
        clock.close_windows(service)
        arguments = (agent, file) if use in ("decide", "explain") else (file,)
        with suppress(UsageError):
            getattr(banditlab, use)(*arguments, **{"label": "a"} if use == "TableEnv" else {})
        assert count_elsewhere(file) == 30
        service.decide({})
        assert count_elsewhere(file) == 31


def test_a_store_whose_locks_the_program_dropped_acknowledges_nothing_more(file):
    with Service(file, ARMS, "uniform") as service:
        service.decide({})
        file.read_bytes()
        count_elsewhere(file)
        with pytest.raises(OSError, match="cannot be used"):
            service.decide({})
    assert count_elsewhere(file) == 1


def test_a_backup_that_is_moved_over_a_live_store_is_refused_and_stays_sound(file):
    with Service(file, ARMS, "uniform") as service:
        for number in range(300):
            service.decide({"note": "x" * 200})
            if number == 99:
                service.back_up(backup := file.with_name("backup.db"))
        backup.replace(file)
        with pytest.raises(OSError, match="replaced while in use"):
            service.decide({})
        eventually(lambda: service._background.failure)
    with closing(sqlite3.connect(file)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with Service(file) as service:
        assert service.status()["decisions"] == 100


@pytest.mark.skipif(os.name != "posix", reason="it needs permissions")
def test_whatever_holds_rows_starts_private(command, agent, tmp_path):
    campaign(20)[[x.name for x in agent.encoder.columns]].to_csv(tmp_path / "rows.txt", index=False)
    agent.save("a.agent")
    command("decide", "a.agent", "rows.txt", "--out", "made.csv")
    command("run", "--agent=lin-ts", "--steps=9", "--seeds=1", "--keep-log", "--save-agents")
    with Service("offers.db", ARMS, "uniform"):
        found = [
            x
            for end in (".agent", "made.csv", ".log.parquet", ".db*")
            for x in tmp_path.rglob(f"*{end}")
        ]
        assert [stat.S_IMODE(path.stat().st_mode) for path in found] == [0o600] * 7


@pytest.mark.parametrize(
    "words",
    [
        "explain a.agent {}",
        "explain {} {}",
        "decide a.agent {} --out made.csv",
        "evaluate {}",
        "backup {} copy.db",
        "run --agent uniform --env log,path={}",
        "run --agent uniform --env table,label=a,path={}",
        "fit {} --out b.agent --agent {}",
    ],
)
@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hush@{}/db",
        "postgresql://me@{}/db?password=hush",
        "postgres://me:a@hush@{}/db",
    ],
)
def test_no_command_prints_a_password(words, url, command, agent, postgres):
    agent.save("a.agent")
    url = url.format(f"127.0.0.1:{postgres.port}")
    said = command(*words.replace("{}", url).split(), status=(1, 2))
    assert "Error" in said.err and "hush" not in said.err + said.out


def test_a_report_has_no_path_and_explain_reads_a_store(store, clock, command, tmp_path):
    with Service(store, ARMS, "uniform") as service:
        for age in range(60):
            service.reward(service.decide({"age": age % 30}).id, age % 2)
        clock.close_windows(service)
    command("evaluate", store, "--agent=lin-ts", "--report=page.html")
    page = (tmp_path / "page.html").read_text()
    assert str(tmp_path) not in page and "127.0.0.1" not in page
    command("fit", store, "--agent=lin-ts", "--out=a.agent")
    assert "age" in command("explain", "a.agent", store).out
