import json
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import torch
from quick import DEVICES, needs_cuda

from banditlab.harness.workers.progress import Checkpoint
from banditlab.studies import STUDIES, babi, mnist, pai, parity, sequence, settings_for
from banditlab.studies.training import Trainer


@pytest.fixture(autouse=True, scope="module")
def mnist_unpacked_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mnist, "load_mnist", cache(mnist.load_mnist))
        yield


@pytest.fixture
def quick(command):
    def quick(study, *flags):
        arguments = "reproduce", study, "--quick", "--json", "--jobs", "1", "--out", "o", *flags
        return {
            name: pd.DataFrame(rows)
            for name, rows in json.loads(command(*arguments).out)["tables"].items()
        }

    return quick


@pytest.mark.parametrize("study", [x for x in STUDIES if x != "sequence"])  # it has no paper
def test_the_paper_preset_is_valid_and_larger(study):
    default, paper = (dict(settings_for(study, preset, {})) for preset in ("default", "paper"))
    length = next(name for name in ("updates", "epochs", "steps") if name in paper)
    assert paper[length] > 10 * default[length]


def test_parity_learns_resumes_and_refuses_other_settings(quick, command, tmp_path):
    tables = quick("parity")
    assert tables["summary"]["accuracy"][0] > 0.95 and len(tables["summary"]) == 9
    assert {"interpolation.png", "sweep.png", "summary.csv"} <= {
        p.name for p in (tmp_path / "o").iterdir()
    }
    next((tmp_path / "o/trials").iterdir()).unlink()
    pd.testing.assert_frame_equal(quick("parity")["difficulty"], tables["difficulty"])
    refusal = command(
        *["reproduce", "parity", "--quick", "--set", "updates=9", "--out", "o"], status=2
    ).err
    assert "updates: 60 there, 9 here" in refusal


@pytest.mark.parametrize("device", DEVICES)
def test_with_a_local_step_pondernet_solves_longer_sequences_in_more_steps(device, tmp_path):
    sizes = {"updates": 600, "longest": 8, "max_steps": 12, "tested": 24, "limits": [4, 60]}
    sizes |= {"lambda_p": 0.2}
    settings = settings_for("sequence", "default", sizes | {"test_rows": 200, "device": device})
    with (trainer := Trainer(600, 100, tmp_path / "c", lambda message: None)).isolated():
        found = sequence.train(settings, "PonderNet", trainer)
    lengths, (cut_short, _) = pd.DataFrame(found["lengths"]), found["compute"]
    assert lengths["accuracy"].min() > 0.9 > 0.65 > cut_short["accuracy"]
    assert lengths["steps"].diff().min() > 1


def test_the_sequence_study_compares_accuracy_with_compute(quick, command):
    assert quick("sequence", "--device", "cpu:0")["compute"]["steps"].tolist()[-2:] == [2, 8]
    refusal = command("reproduce", "sequence", "--device", "abacus", status=2).err
    assert "device='abacus': it cannot be used" in refusal


@needs_cuda
@pytest.mark.parametrize("study", STUDIES)
def test_each_study_runs_on_cuda(study, quick, data_folder):
    assert all(len(table) for table in quick(study, "--device", "cuda").values())


def write_one_fact_task(folder, number=1):
    rng = np.random.default_rng(number)
    for part in ("train", "test"):
        places = rng.choice(["garden", "office", "hall"], 200)
        stories = (f"1 Mary went to the {p}.\n2 Where is Mary? \t{p}\t1\n" for p in places)
        (folder / f"qa{number}_one-fact_{part}.txt").write_text("".join(stories))


@pytest.mark.parametrize("study", ["parity", "babi", "mnist"])
def test_training_carries_on_exactly_from_a_checkpoint(study, tmp_path, monkeypatch, request):
    messages = []
    if study == "parity":
        fit = partial(parity.train, settings_for(study, "quick", {}), "PonderNet", 5, 5)
    elif study == "mnist":  # it has two optimisers
        request.getfixturevalue("data_folder")
        settings = settings_for(study, "quick", {"learning_rate": None, "mu_learning_rate": 0.05})
        fit = partial(mnist.train, settings, "mixture", 8)
    else:
        monkeypatch.setattr(babi, "_REVIEW_EVERY", 15)
        for number in (1, 2):
            write_one_fact_task(tmp_path, number)
        settings = settings_for(study, "quick", {"path": tmp_path, "tasks": [1, 2]})
        fit = partial(babi.train, settings, "PonderNet")

    def train(eager):
        trainer = Trainer(30, 0, tmp_path / "c", messages.append)
        if eager:
            trainer._report = lambda done, save: messages.append(Checkpoint(save()))
        with trainer.isolated():
            return fit(trainer)

    before, unbroken = torch.get_rng_state(), train(eager=True)
    (tmp_path / "c").write_bytes(messages[16].data)
    messages.clear()
    np.testing.assert_equal(train(eager=False), unbroken)
    assert messages[0].done == 18 and torch.equal(before, torch.get_rng_state())


def test_uncertainty_grows_away_from_the_data(quick):
    bayesian, ordinary = quick("regression", "--set", "updates=500")["summary"].to_dict("records")
    assert bayesian["ratio"] > 2 and ordinary["ratio"] == pytest.approx(1, abs=0.01)
    assert 0.8 < bayesian["coverage of the 90% band"] < 0.99


def test_mnist_learns_and_pruning_nearly_all_hurts(quick, data_folder):
    tables = quick("mnist", "--set", 'methods=["dropout","mixture-geometric"]')
    assert (tables["errors"]["test error %"] < 50).all()
    (pruning,) = tables["pruning"].to_dict("records")
    assert pruning["0% removed"] == tables["errors"]["test error %"][1] < pruning["98% removed"]


@pytest.mark.parametrize("method", ["mixture", "sgd", "dropout"])
def test_a_short_narrow_mnist_run_survives_the_default_step_size(method, tmp_path, data_folder):
    settings = settings_for("mnist", "default", {"epochs": 1, "draws": 2, "test_images": 500})
    trainer = Trainer(196, 100, tmp_path / "checkpoint", lambda message: None)
    with trainer.isolated():
        (errors,) = mnist.train(settings, method, 50, trainer)["errors"]
    assert errors["test error %"] < 10


def test_mnist_refuses_two_step_sizes_for_the_means(command):
    refusal = command("reproduce", "mnist", "--quick", "--set", "mu_learning_rate=0.1", status=2)
    assert "mu_learning_rate is for SGD" in refusal.err


def test_mushroom_plays_the_papers_four_agents(quick, little_training):
    table = quick("mushroom")["regret"]
    assert len(table) == 4 and table["expected regret"].between(5, 30 * 15).all()
    assert table["95% low"].isna().all()


def test_babi_learns_a_one_fact_task(quick, tmp_path):
    write_one_fact_task(tmp_path)
    tables = quick("babi", "--set", "path=.", "--set", "updates=60", "--set", "learning_rate=0.01")
    assert tables["summary"]["solved"].tolist() == [1, 1, 1]
    assert tables["tasks"]["fixed depth steps"].item() == 2


def test_babi_draws_more_of_the_task_that_the_model_gets_wrong():
    class KnowsTaskZero:
        def score(self, examples):
            return (examples[1] == 0).double().mean().item(), 1

    stories = torch.ones(50, 3, 2, dtype=torch.int16)
    syllabus = babi.Syllabus([(stories, torch.full((50,), task)) for task in (0, 1)])
    rng = np.random.default_rng(0)
    assert syllabus.draw(4000, rng)[1].double().mean() == pytest.approx(0.5, abs=0.03)
    syllabus.review(KnowsTaskZero(), rng)
    assert syllabus.draw(4000, rng)[1].double().mean() == pytest.approx(1.05 / 1.1, abs=0.015)


def test_pai_examples_follow_the_definition():
    pool, places = np.arange(99.0)[:, None], np.array(list(pai.QUERIES.values()) * 20)
    (queries, memories), answers = pai.make_examples(pool, 5, places, np.random.default_rng(0))
    assert 15 < answers.sum() < 45
    for (cue, *choices), memory, answer, (start, end) in zip(
        queries[..., 0].tolist(), memories[..., 0].tolist(), answers, places, strict=True
    ):
        links = dict(memory)
        triples = [(a, b, links[b]) for a, b in links.items() if b in links]
        assert len(triples) == 5 and len(set(np.ravel(triples))) == 15
        (own,) = (triple for triple in triples if triple[start] == cue)
        assert choices[answer] == own[end]
        assert choices[1 - answer] in [triple[end] for triple in triples if triple != own]


def test_pai_takes_a_users_vectors_and_tests_on_unseen_ones(quick, command, tmp_path):
    vectors = np.random.default_rng(0).normal(5, 3, (100, 40))
    np.save(tmp_path / "v.npy", np.vstack([vectors, vectors]))
    pools = pai.item_pools(settings_for("pai", "quick", {"path": "v.npy"}))
    assert [pool.shape[0] for pool in pools] == [80, 10, 10]
    assert len(np.unique(np.vstack(pools), axis=0)) == 100
    assert len(quick("pai", "--set", "path=v.npy")["summary"]) == 9
    refuse = partial(command, "reproduce", "pai", "--set", "path=v.npy", status=2)
    for bad, message in [
        (vectors[:9], "at least"),
        (vectors[0], "a row for each"),
        (np.array([{}]), "not a .npy"),
    ]:
        np.save(tmp_path / "v.npy", bad)
        assert message in refuse().err
