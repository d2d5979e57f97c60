import math
from collections import namedtuple
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from banditlab import nn as bnn
from banditlab.nn import ACT, FixedDepth, PonderNet, halting_distribution, ponder_loss


class Scripted(nn.Module):
    """An input row lists its halting chances. The prediction is the step's number."""

    def __init__(self):
        super().__init__()
        self.rows_seen = []

    def forward(self, inputs, state):
        self.rows_seen.append(len(inputs))
        count = torch.ones(len(inputs), 1) if state is None else state + 1
        return count, count, inputs.gather(1, count.long() - 1).logit()


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_three_steps_worked_by_hand():
    lambdas = torch.tensor([[0.2, 0.5, 0.25]])
    last, normalised = (halting_distribution(lambdas.logit(), t)[0] for t in ("last", "normalize"))
    assert last.tolist() == pytest.approx([0.2, 0.4, 0.4])
    assert normalised.tolist() == pytest.approx([2 / 7, 4 / 7, 1 / 7])
    assert bnn.geometric_prior(0.5, 3).tolist() == pytest.approx([4 / 7, 2 / 7, 1 / 7])
    kl = 0.2 * math.log(0.2 * 7 / 4) + 0.4 * math.log(0.4 * 7 / 2) + 0.4 * math.log(0.4 * 7)
    loss = PonderNet(Scripted(), 3, lambda_p=0.5, beta=0.1).loss(lambdas, torch.square)
    task = 0.2 * 1 + 0.4 * 4 + 0.4 * 9
    assert [x.item() for x in loss] == pytest.approx([task + 0.1 * kl, task, 0.1 * kl, 2.2])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.sampled_from([-100.0, 100.0]) | st.floats(-100, 100), min_size=1, max_size=30),
    st.sampled_from(["last", "normalize"]),
)
def test_saturated_logits_give_a_distribution_and_finite_gradients(values, truncation):
    logits = torch.tensor([values], requires_grad=True)
    log_halting = halting_distribution(logits, truncation, log=True)
    loss = ponder_loss(torch.rand(1, len(values)), log_halting, 0.9, 0.01).total
    loss.backward()
    assert log_halting.exp().sum().item() == pytest.approx(1, abs=1e-4)
    assert loss.isfinite() and logits.grad.isfinite().all()


def test_the_halting_gradient_favours_each_examples_better_step():
    logits = torch.zeros(2, 2, requires_grad=True)
    losses = torch.tensor([[0.0, 1.0], [1.0, 0.0]])
    ponder_loss(losses, halting_distribution(logits, log=True), 0.5, 0).total.backward()
    assert logits.grad[:, 0].tolist() == [-0.125, 0.125]


def test_sampled_steps_follow_the_training_distribution():
    model, lambdas = PonderNet(Scripted(), 4), torch.tensor([[0.2, 0.5, 0.25, 0.1]] * 20_000)
    before = torch.get_rng_state()
    found, again = (model(lambdas, generator=torch.Generator().manual_seed(1)) for _ in range(2))
    shares = found.steps.bincount()[1:] / 20_000
    assert shares.tolist() == pytest.approx([0.2, 0.4, 0.1, 0.3], abs=0.012)
    assert torch.equal(found.prediction[:, 0], found.steps.float())
    assert torch.equal(found.steps, again.steps) and torch.equal(before, torch.get_rng_state())
    expected = model(lambdas[:1], halting="expectation")
    assert [expected.steps.item(), expected.prediction.item()] == pytest.approx([2.5, 2.5])


def test_sampled_steps_follow_a_normalised_distribution_too():
    model = PonderNet(Scripted(), 3, truncation="normalize")
    found = model(torch.tensor([[0.2, 0.5, 0.25]] * 20_000))
    assert (found.steps.bincount()[1:] / 20_000).tolist() == pytest.approx(
        [2 / 7, 4 / 7, 1 / 7], abs=0.012
    )
    assert torch.equal(found.prediction[:, 0], found.steps.float())


@pytest.mark.parametrize("method", [PonderNet, ACT])
def test_containers_keep_their_type_as_rows_halt(method):
    State = namedtuple("State", "count")

    def step(inputs, state):
        prediction, count, logit = Scripted()(inputs["chances"], state and state.count)
        return prediction, State(count), logit

    inputs = {"chances": LAMBDAS[[0, 2]], "unused": None}
    assert method(step, 4)(inputs).steps.tolist() == [1, 4]


LAMBDAS = torch.tensor([[0.999, 0.5, 0.5, 0.5], [0.3, 0.999, 0.5, 0.5], [0.01, 0.01, 0.01, 0.01]])


@pytest.mark.parametrize(
    "build",
    [
        lambda s: partial(PonderNet(s, 2), halting="threshold"),
        partial(ACT, max_steps=2, halt_bias=0),
    ],
)
def test_halted_rows_are_not_computed_and_the_limit_belongs_to_the_call(build):
    model = build(step := Scripted())
    assert model(LAMBDAS, max_steps=4).steps.tolist() == [1, 2, 4]
    assert step.rows_seen == [3, 2, 1, 1]
    assert model(LAMBDAS).steps.tolist() == [1, 2, 2]
    step.rows_seen.clear()
    model(LAMBDAS[:2], max_steps=1000)
    assert step.rows_seen == [2, 1]


def test_unrolling_stops_once_every_row_has_all_but_epsilon():
    halves = torch.full((2, 9), 0.5)
    halves[0] = 0.9
    lengths = [
        PonderNet(Scripted(), 9, epsilon=e).unroll(halves).log_halting.shape[1] for e in (0.05, 0)
    ]
    assert lengths == [5, 9]


def test_every_step_trains_the_steps_that_no_row_reaches_and_leaves_halting_alone():
    losses, logits = torch.tensor([[3.0, 2, 4]]), torch.tensor([[30.0, 0, 0]])
    gradients = []
    for every_step, task in [(0, 3), (0.6, 3 + 0.6 * 3)]:
        leaves = losses.clone().requires_grad_(), logits.clone().requires_grad_()
        log_halting = halting_distribution(leaves[1], log=True)
        loss = ponder_loss(leaves[0], log_halting, 0.5, 0.1, every_step=every_step)
        assert loss.task.item() == pytest.approx(task)
        gradients.append(torch.autograd.grad(loss.total, leaves))
    assert gradients[1][0][0].tolist() == pytest.approx([1.2, 0.2, 0.2])
    assert torch.equal(gradients[0][1], gradients[1][1])
    model = PonderNet(Scripted(), 9, every_step=1)
    assert model.unroll(torch.full((2, 9), 0.99)).log_halting.shape[1] == 9


def test_act_worked_by_hand():
    chances = torch.tensor([[0.2, 0.5, 0.6, 0.9]], requires_grad=True)
    model = ACT(Scripted(), 4, tau=0.1, halt_bias=0)
    found, loss = model.average(chances), model.loss(chances, torch.zeros_like)
    mean = 0.2 * 1 + 0.5 * 2 + 0.3 * 3
    assert [x.item() for x in found] == pytest.approx([mean, mean, 3, 0.3])
    loss.total.backward()
    assert loss.total.item() == pytest.approx(0.1 * 3.3)
    assert chances.grad[0].tolist() == pytest.approx([-0.1, -0.1, 0, 0])


@pytest.mark.parametrize("method", [PonderNet, ACT, FixedDepth])
@pytest.mark.parametrize("step", [bnn.RNNStep, bnn.GRUStep, bnn.MLPStep])
def test_every_method_and_step_learns_xor(method, step):
    x, y = torch.tensor([[1.0, 1], [1, -1], [-1, 1], [-1, -1]]).double(), torch.tensor([0, 1, 1, 0])
    model = method(step(2, 16, 2), 3).double()
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(60):
        optimiser.zero_grad()
        model.loss(
            x, partial(nn.functional.cross_entropy, target=y, reduction="none")
        ).total.backward()
        optimiser.step()
    assert torch.equal(model(x).prediction.argmax(1), y)


def test_the_gru_step_is_torchs_cell():
    step, cell, x, state = (
        bnn.GRUStep(3, 4, 1),
        nn.GRUCell(3, 4),
        torch.randn(5, 3),
        torch.randn(5, 4),
    )
    cell.weight_ih, cell.bias_ih = step.from_input.weight, step.from_input.bias
    cell.weight_hh, cell.bias_hh = step.from_state.weight, step.from_state.bias
    torch.testing.assert_close(step(x, state)[1], cell(x, state))


@pytest.mark.parametrize("method", [PonderNet, ACT, FixedDepth])
@pytest.mark.parametrize("training", [True, False])
@torch.no_grad()
def test_the_transformer_ignores_padding(method, training):
    model = method(bnn.TransformerStep(8, 2, 3), 4).train(training)
    ask = partial(model, halting="threshold") if method is PonderNet else model
    tokens, padding = 3 * torch.randn(6, 6, 8), torch.arange(6) > torch.arange(6)[:, None]
    together = ask((tokens, padding))
    for row in range(6):
        alone = ask(tokens[row : row + 1, : row + 1])
        torch.testing.assert_close(alone.prediction[0], together.prediction[row])
        assert alone.steps[0] == together.steps[row]


def returning(*values):
    return PonderNet(lambda inputs, state: values[0] if len(values) == 1 else values)


X = torch.zeros(2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PonderNet(Scripted(), lambda_p=1), "lambda_p must lie"),
        (lambda: PonderNet(Scripted(), lambda_p=0), "lambda_p must lie"),
        (lambda: PonderNet(Scripted(), 0), "max_steps"),
        (lambda: ACT(Scripted())(X, max_steps=0), "max_steps"),
        (lambda: PonderNet(Scripted(), beta=-1), "beta"),
        (lambda: PonderNet(Scripted(), every_step=-1), "every_step"),
        (lambda: PonderNet(Scripted())(X, halting="mean"), "halting must be"),
        (lambda: returning(X)(X), r"must return \(prediction, state, halt_logit\)"),
        (lambda: returning(X, None, X[:, 0])(X), "state must be"),
        (lambda: returning(X, X, X)(X), r"halt_logit must have shape \(2,\)"),
        (lambda: returning(X, X, X[:, 0]).loss(X, torch.mean), "reduction='none'"),
        (lambda: returning(X, X, X[:, 0] / 0)(X), "NaN"),
        (lambda: halting_distribution(X[0]), "batch × steps"),
        (lambda: halting_distribution(X, "first"), "truncation"),
        (lambda: bnn.TransformerStep(6, 4, 2), "multiple of heads"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
