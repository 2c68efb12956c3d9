"""PettingZoo's parallel API, bare and as one Gymnasium environment."""

from collections.abc import Callable
from functools import partial

import oneiro

Work = Callable[[], int]


def game(family: str, name: str, steps: int) -> tuple[Work, Work]:
    env = oneiro.make_env(f"pettingzoo:{name}")
    import pettingzoo

    own = pettingzoo.make("parallel", f"{family}/{name}")
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]

    def bare() -> int:
        own.reset(seed=0)
        for action in actions:
            own.step({agent: action[agent] for agent in own.agents})
            own.state()
            if not own.agents:
                own.reset()
                own.state()
        return steps

    def adapted() -> int:
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return steps

    return bare, adapted


CASES = {
    "pettingzoo:simple_spread": partial(game, "mpe", "simple_spread", 400),
    "pettingzoo:knights_archers_zombies": partial(game, "butterfly", "knights_archers_zombies", 200),
}
