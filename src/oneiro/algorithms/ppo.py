"""Proximal policy optimisation. Its update and its loss are in `agents/proximal.py`, which MAPPO shares."""

from dataclasses import dataclass

from jaxtyping import Array

from oneiro.agents.actor_critic import ActorCritic
from oneiro.agents.proximal import Proximal
from oneiro.core.interfaces import Setup


@dataclass(frozen=True, kw_only=True)
class PPO(Proximal):
    """Proximal policy optimisation (Schulman et al., 2017)."""

    def new_model(self, setup: Setup, key: Array) -> ActorCritic:
        return ActorCritic.create(setup, key=key, **self.design)
