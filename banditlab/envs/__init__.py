"""Gymnasium environments. Importing this package registers them."""

import gymnasium

from banditlab.envs.base import BanditEnv

__all__ = ["BanditEnv"]

ENVIRONMENTS: dict[str, str] = {}
"""Short names, and the Gymnasium id of each."""


def _register(name: str, entry_point: str, package: str = "envs") -> None:
    ENVIRONMENTS[name] = f"banditlab/{name.title().replace('_', '')}-v0"
    gymnasium.register(ENVIRONMENTS[name], f"banditlab.{package}.{entry_point}")


_register("mushroom", "mushroom:MushroomEnv")
_register("shuttle", "suite:ShuttleEnv")
_register("covertype", "suite:CovertypeEnv")
_register("adult", "suite:AdultEnv")
_register("magic", "suite:MagicEnv")
_register("mnist", "mnist:MnistEnv")
_register("uci", "suite:UciEnv")
_register("wheel", "synthetic:WheelEnv")
_register("linear", "synthetic:LinearEnv")
_register("pocket", "nonlinear:PocketEnv")
_register("waves", "nonlinear:WavesEnv")
_register("clusters", "nonlinear:ClustersEnv")
_register("clicks", "rare:ClicksEnv")
_register("blind", "rare:BlindEnv")
_register("bernoulli", "rare:BernoulliEnv")
_register("revenue", "rare:RevenueEnv")
_register("steady", "changing:SteadyEnv")
_register("shuffle", "changing:ShuffleEnv")
_register("turn", "changing:TurnEnv")
_register("outage", "changing:OutageEnv")
_register("new_unit", "changing:NewUnitEnv")
_register("seasons", "changing:SeasonsEnv")
_register("nights", "awkward:NightsEnv")
_register("mailings", "awkward:MailingsEnv")
_register("ruin", "awkward:RuinEnv")
_register("bad_start", "awkward:BadStartEnv")
_register("newcomers", "awkward:NewcomersEnv")
_register("parity", "parity:ParityEnv")
_register("chain", "parity:ChainEnv")
_register("marbles", "marbles:MarblesEnv")
_register("catalogue", "catalogue:CatalogueEnv")
_register("dosing", "dosing:DosingEnv")
_register("routing", "routing:RoutingEnv")
_register("table", "table:TableEnv")
_register("grouped", "grouped:GroupedTableEnv")
_register("log", "replay:LogEnv", package="offline")
