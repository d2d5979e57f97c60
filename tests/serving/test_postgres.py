"""PostgreSQL as others have set it up, and when it stalls."""

import psutil
import psycopg
import pytest
from servers import eventually, learned_rewards

from banditlab import Service
from banditlab.errors import UsageError
from banditlab.serving.service import status_of

ARMS = ["a", "b"]


def run(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement.format(database=url.rpartition("/")[2]))


def learns(service, clock):
    service.reward(service.decide({"city": "東京"}).id, 3)
    clock.close_windows(service)
    return learned_rewards(service) == [3]


def test_no_setting_that_matters_is_inherited(postgres):
    url = postgres.new_database()
    run(
        url,
        "ALTER DATABASE {database} SET synchronous_commit = off",
        "ALTER DATABASE {database} SET default_transaction_isolation = serializable",
    )
    with (
        Service(f"{url}?options=-cwork_mem%3D5MB", ARMS, "uniform") as service,
        status_of(service).background.database.writing() as connection,
    ):
        names = "synchronous_commit", "transaction_isolation", "lock_timeout", "work_mem"
        found = [connection.exec_driver_sql(f"SHOW {name}").scalar() for name in names]
    assert found == ["on", "read committed", "5s", "5MB"]


def test_it_sends_no_startup_option_which_a_pooler_would_refuse(postgres):
    with (
        Service(postgres.new_database(), ARMS, "uniform") as service,
        status_of(service).background.database.reading() as connection,
    ):
        assert not connection.connection.driver_connection.info.options


def test_other_encodings_work_or_are_named(postgres, clock):
    url, made = (
        postgres.new_database(),
        "CREATE DATABASE {database}_%s ENCODING %s LOCALE 'C' TEMPLATE template0",
    )
    run(url, made % ("raw", "SQL_ASCII"), made % ("latin", "LATIN1"))
    with Service(f"{url}_raw", ARMS, "lin-ts") as service:
        assert learns(service, clock)
    with pytest.raises(UsageError, match="LATIN1"):
        Service(f"{url}_latin", ARMS)


def test_a_store_in_a_second_schema_learns_too(postgres, clock):
    run(url := postgres.new_database(), "CREATE SCHEMA other")
    with (
        Service(url, ARMS, "uniform"),
        Service(f"{url}?options=-csearch_path%3Dother", ["c", "d"], "lin-ts") as second,
    ):
        assert second.status()["is_learner"] and learns(second, clock)


def test_it_recovers_from_sessions_that_are_read_only(postgres, clock):
    with Service(postgres.new_database(), ARMS, "lin-ts") as service:
        with status_of(service).background.database.writing() as connection:
            connection.exec_driver_sql("SET default_transaction_read_only = on")
        eventually(lambda: fails(service) or status_of(service).background.failure)
        assert not any(fails(service) for _ in range(20))


def fails(service):
    try:
        service.decide({})
    except OSError:
        return True
    return False


def test_a_stalled_database_holds_up_neither_a_request_nor_closing(postgres, monkeypatch):
    monkeypatch.setattr("banditlab.store.database.WAIT", 1)
    service = Service(postgres.new_database(), ARMS, "uniform")
    service.decide({})
    server = psutil.Process(int((postgres.folder / "data/postmaster.pid").read_text().split()[0]))
    stalled = [server, *server.children()]
    try:
        for process in stalled:
            process.suspend()
        assert fails(service)
        service.close()
    finally:
        for process in stalled:
            process.resume()
