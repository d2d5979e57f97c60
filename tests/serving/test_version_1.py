"""A store from release 0.3.0, in both databases."""

import sqlalchemy as sa
from recordings import VISITS
from servers import learned_rewards, version_1_store

import banditlab
from banditlab import Service
from banditlab.serving.service import status_of
from banditlab.store import settings
from banditlab.store.connecting import connect


def test_it_opens_whole_and_no_closed_total_changes(store, clock):
    made, database = version_1_store(store), connect(store)
    with database.writing() as connection:
        run = connection.exec_driver_sql
        clock.now = run("SELECT max(made_at) FROM banditlab_decisions").scalar()
        (missed, _, _), (pending, _, _) = made[1], made[-1]
        # As if its reward had come late.
        run(f"UPDATE banditlab_decisions SET reward = 0, rewarded_at = NULL WHERE id = '{missed}'")
        run(f"INSERT INTO banditlab_unused_rewards VALUES ('{missed}', 8, 0, 'late')")
    before = banditlab.read_log(store).rewards.tolist()
    assert settings.version_of(database) == 1 and len(before) == 50
    database.close()
    with Service(store, ["a", "b", "c"], "auto,hidden=[4],radial=false") as service:
        counts = {"learned": 50, "open": 10, "repeated": 1}
        assert counts.items() <= service.status().items() and service.arms == ["a", "b"]
        for city, context in zip("ab", VISITS, strict=False):
            assert sum(service.decide(context, record=False).arm == city for _ in range(40)) > 28
        assert service.log().rewards.tolist() == before
        with status_of(service).background.database.reading() as connection:
            unused = sa.text("SELECT reward FROM banditlab_rewards WHERE kind = 'unused'")
            assert sorted(connection.scalars(unused)) == [5, 8]
        assert service.reward(made[0][0], 5) == service.reward(missed, 8) == "repeated"
        assert service.reward(pending, 10) == "accepted"
        service.decide({})
        clock.close_windows(service)
        assert service.log().rewards[:50].tolist() == before
        assert len(learned := learned_rewards(service)) == 61 and learned[-1] in (10, 11)
