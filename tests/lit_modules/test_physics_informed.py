import math
import multiprocessing

import lightning
import pytest
import torch
from lightning.pytorch.strategies import DDPStrategy

from datamodules.collocation import TRAIN, Collocation
from datamodules.problems import Dirichlet, Domain, Initial, Neumann, Periodic, Problem, ball
from lit_modules.physics_informed import PhysicsInformed
from zoo import InputError

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(LeafSpec|logging interval|resumable|ModelCheckpoint)"
)


class Ring(Problem):
    """Laplace's equation, with u = ln r."""

    domain = Domain(
        x=(-1, 1), y=(-1, 1), within={"rim": ball(1, x=0, y=0)}, holes={"core": ball(0.5, x=0, y=0)}
    )

    def residual(self, at):
        return at.u_xx + at.u_yy

    def conditions(self):
        return {"outer": Dirichlet("rim", u=0), "inner": Neumann("core", u=-2)}

    def reference(self, at):
        return {"u": torch.hypot(at.x, at.y).log()}


class Drift(Problem):
    """A wave that goes round at an unknown speed, which is 0.5."""

    domain = Domain(x=(0, 1), t=(0, 1))
    unknowns = {"speed": 0.3}  # noqa: RUF012

    def residual(self, at):
        return (at.u_t + at.speed * at.u_x) / 10

    def conditions(self):
        return {"start": Initial(u=lambda at: (math.tau * at.x).sin()), "ends": Periodic("x", "u")}

    def reference(self, at):
        return {"u": (math.tau * (at.x - 0.5 * at.t)).sin()}


class Decay(Problem):
    domain = Domain(t=(0, 1))
    parameters = {"rate": (0.5, 2)}  # noqa: RUF012

    def residual(self, at):
        return at.u_t + at.rate * at.u

    def conditions(self):
        return {"start": Initial(u=1)}

    def reference(self, at):
        return {"u": (-at.rate * at.t).exp()}


def make_trainer(steps, **options):
    quiet = dict.fromkeys(["enable_progress_bar", "enable_model_summary", "logger"], False)
    defaults = {"precision": "64-true", "enable_checkpointing": False, "num_sanity_val_steps": 0}
    return lightning.Trainer(max_steps=steps, accelerator="cpu", **quiet | defaults | options)


def make_task(data, **arguments):
    torch.manual_seed(0)
    return PhysicsInformed(data.solution("mlp", width=8, depth=2), **arguments)


def trained(data, steps, trainer=None, **arguments):
    task = make_task(data, **arguments)
    make_trainer(steps, **trainer or {}).fit(task, data)
    return task


def flat(task):
    return torch.nn.utils.parameters_to_vector(task.parameters()).detach()


def test_a_users_pde_on_a_ring_is_solved():
    data = Collocation(Ring(), points=96, condition_points=32)
    assert data.score(trained(data, 70).solution)["relative_l2"] < 2e-2


def test_an_unknown_is_recovered():
    data = Collocation(Drift(), points=96, condition_points=24, observations=40)
    figures = data.score(trained(data, 50).solution)
    assert figures["speed"] == pytest.approx(0.5, rel=2e-3)
    assert figures["relative_l2"] < 5e-3


@pytest.mark.parametrize(
    ("optimiser", "steps", "precision", "error"),
    [
        ("gauss-newton", 40, "64-true", 1e-4),
        ("gauss-newton", 25, "32-true", 1e-3),
        ("lbfgs", 10, "64-true", 2e-2),
        ("adam", 150, "32-true", 5e-2),
        ("torch.optim.NAdam", 150, "32-true", 5e-2),
    ],
)
def test_each_optimiser_solves_a_family_of_problems(optimiser, steps, precision, error):
    data = Collocation(Decay(), points=128, condition_points=16)
    rate = {} if optimiser in ("gauss-newton", "lbfgs") else {"learning_rate": 0.05}
    task = trained(data, steps, {"precision": precision}, optimiser=optimiser, **rate)
    assert task.trainer.global_step == steps
    assert data.score(task.solution)["relative_l2"] < error


def test_observations_alone_are_fitted():
    data = Collocation(Decay(), observations=200, physics=False)
    assert data.score(trained(data, 25).solution)["relative_l2"] < 1e-3


def test_the_logged_losses_are_the_mean_squares_with_the_given_weights():
    data = Collocation("wave", points=5, condition_points=3)
    options = {"weights": {"initial": 2, "ends": 3}, "balance": "gradients"}
    before, rows = make_task(data).solution.double(), data.draw(TRAIN, 0).rows
    logged = trained(data, 1, {"log_every_n_steps": 1}, **options).trainer.callback_metrics
    ends = before(rows["ends"][:, :2]).square().mean().item()
    assert logged["train/ends"] == pytest.approx(ends)
    weights = {"pde": (20 * math.pi) ** -4, "initial_u": 2, "initial_u_t": 2, "ends": 3}
    for stage in ("train", "validation"):
        total = sum(weight * logged[f"{stage}/{name}"].item() for name, weight in weights.items())
        assert logged[f"{stage}/loss"] == pytest.approx(total)
    assert logged["train/weight_ends"] != pytest.approx(3)


def test_the_reference_does_not_choose_the_weights():
    class Misleading(Decay):
        def reference(self, at):
            return {"u": -super().reference(at)["u"]}

    options = {"val_check_interval": 2}
    right, wrong = (trained(Collocation(p, points=16), 6, options) for p in (Decay(), Misleading()))
    assert flat(right).equal(flat(wrong))


def test_candidates_are_chosen_with_odds_in_proportion_to_the_residual():
    class Slope(Problem):
        domain = Domain(x=(0, 1))

        def residual(self, at):
            return at.x + 0 * at.u

    data = Collocation(Slope(), points=4000, candidates=32, validation_factor=1)
    logged = trained(data, 1, {"log_every_n_steps": 1}, optimiser="adam").trainer.callback_metrics
    assert logged["train/pde"] == pytest.approx(1 / 2, abs=0.02)
    assert logged["validation/pde"] == pytest.approx(1 / 3, abs=0.01)


RUNS = {
    "by-rows": ({"points": 9, "candidates": 3}, {"balance": "kernel", "balance_every": 2}),
    "by-parameters": ({"points": 151}, {"adam_steps": 1}),
    "lbfgs": ({"points": 9}, {"optimiser": "lbfgs", "optimiser_arguments": {"max_iter": 3}}),
    "adam": ({"points": 9}, {"optimiser": "adam", "balance": "gradients", "balance_every": 2}),
}


def small_run(name):
    points, arguments = RUNS[name]
    data = Collocation(Drift(), condition_points=1, observations=5, **points)
    return make_task(data, **arguments), data


@pytest.mark.parametrize("name", RUNS)
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path):
    saver = lightning.pytorch.callbacks.ModelCheckpoint(
        tmp_path, "{step}", every_n_train_steps=3, save_top_k=-1
    )
    unbroken, data = small_run(name)
    make_trainer(5, callbacks=[saver], enable_checkpointing=True).fit(unbroken, data)
    resumed, data = small_run(name)
    make_trainer(5).fit(resumed, data, ckpt_path=tmp_path / "step=3.ckpt", weights_only=True)
    assert flat(resumed).equal(flat(unbroken))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("name", RUNS)
def test_two_ranks_equal_one_though_one_has_no_point_of_a_condition(name):
    (one, data), (two, same) = small_run(name), small_run(name)
    start = flat(one)
    make_trainer(3).fit(one, data)
    make_trainer(3, devices=2, strategy=DDPStrategy(start_method="fork")).fit(two, same)
    assert (flat(one) - start).norm() > 1e-3
    torch.testing.assert_close(flat(two), flat(one), atol=1e-8, rtol=0)


def test_divergence_is_reported():
    class Broken(Decay):
        def residual(self, at):
            return (at.u - 100).sqrt()

    assert trained(Collocation(Broken(), points=4), 2).best.diverged


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"optimiser": "gauss_newton"}, "did you mean 'gauss-newton'"),
        ({"optimiser": "torch.nn.Linear"}, "not a subclass of Optimizer"),
        ({"optimiser_arguments": {"dampening": 1}}, "did you mean 'damping'"),
        ({"optimiser": "lbfgs"}, "needs fixed points"),
        ({"learning_rate": 0.1}, "gauss-newton takes no learning_rate"),
        ({"optimiser": "lbfgs", "learning_rate": 0.1}, "lbfgs takes no learning_rate"),
        ({"optimiser": "adam", "optimiser_arguments": {"lr": 0.1}}, "give learning_rate"),
        ({"weights": {"strat": 1}}, "did you mean 'start'"),
        ({"weights": {"start": -1}}, "weight of start"),
        ({"balance": "kernels"}, "did you mean 'kernel'"),
        ({"trainer": {"precision": "bf16-mixed"}}, "need the precision"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        trained(Collocation(Decay(), candidates=2), 1, **arguments)


def test_a_warm_start_takes_a_learning_rate():
    data = Collocation(Decay(), points=4)
    still = trained(data, 1, adam_steps=1, learning_rate=0)
    assert flat(still).equal(flat(make_task(data)).double())


def test_a_model_of_another_problem_is_refused():
    with pytest.raises(InputError, match="the model's"):
        make_trainer(1).fit(make_task(Collocation(Decay())), Collocation("wave"))


def test_a_problems_own_mistakes_are_named():
    class Mistyped(Decay):
        weights = {"strat": 2}  # noqa: RUF012

    class WithNumPy(Decay):
        def conditions(self):
            return {"start": Initial(u=lambda at: torch.from_numpy(at.rate.numpy() ** 2))}

    with pytest.raises(InputError, match="did you mean 'start'"):
        trained(Collocation(Mistyped()), 1)
    with pytest.raises(InputError, match="residual start, so no NumPy"):
        trained(Collocation(WithNumPy(), points=4), 1)
    assert trained(Collocation(WithNumPy(), points=4), 1, optimiser="lbfgs").best.step == 1
