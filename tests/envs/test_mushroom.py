import gzip
import hashlib
from importlib.resources import files

import numpy as np
import pytest

from banditlab.envs.mushroom import MushroomEnv


def test_the_embedded_file_is_ucis():
    packed = (files("banditlab.data") / "embedded/agaricus-lepiota.data.gz").read_bytes()
    assert hashlib.sha256(gzip.decompress(packed)).hexdigest() == (
        "e65d082030501a3ebcbcd7c9f7c71aa9d28fdfff463bf4cf4716a3fe13ac360e"
    )


def test_known_rows_pay_what_they_should():
    env = MushroomEnv()
    names = np.array(env.feature_names)
    # The file starts "p,x,s,n,t,p," (poisonous, pungent) and then "e,x,s,y,t,a," (edible, almond).
    assert "odor=p" in names[env.features[0] == 1] and env.payoffs[0].tolist() == [0, -15]
    assert "odor=a" in names[env.features[1] == 1] and env.payoffs[1].tolist() == [0, 5]
    assert env.features.shape == (8124, 117) and (env.features.sum(axis=1) == 22).all()
    assert env.features[:, names == "stalk-root=?"].sum() == 2480


def test_the_costs_of_fixed_policies():
    payoffs = MushroomEnv().payoffs
    never, always = (payoffs.max(axis=1, keepdims=True) - payoffs).mean(axis=0)
    assert (never, always) == pytest.approx((2.590, 7.230), abs=5e-4)


def test_the_reward_is_for_the_mushroom_shown_and_follows_the_options():
    env = MushroomEnv(edible_reward=1, poison_reward=-10, lucky_reward=2, poison_probability=0.25)
    foul, almond = (env.feature_names.index(name) for name in ("odor=f", "odor=a"))
    context, _ = env.reset(seed=0)
    paid = {foul: [], almond: []}
    for _ in range(4000):
        shown = context
        context, reward, *_ = env.step(1)
        for odour, rewards in paid.items():
            rewards += [reward] * int(shown[odour])
    assert set(paid[almond]) == {1} and set(paid[foul]) == {2, -10}
    assert np.mean(paid[foul]) == pytest.approx(-1, abs=0.5)


def test_bad_options_are_named():
    with pytest.raises(ValueError, match=r"poison_probability=1\.5"):
        MushroomEnv(poison_probability=1.5)
    with pytest.raises(ValueError, match="did you mean 'source'"):
        MushroomEnv(sorce="uci")
