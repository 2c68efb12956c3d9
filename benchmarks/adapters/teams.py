"""PettingZoo's parallel API, bare and as one Gymnasium environment. Both ask for a state, or neither."""

from collections.abc import Callable
from functools import partial

import oneiro

Work = Callable[[], int]


def game(family: str, name: str, steps: int) -> tuple[Work, Work]:
    env = oneiro.make_env(f"pettingzoo:{name}")
    import pettingzoo

    own = pettingzoo.make("parallel", f"{family}/{name}")
    has_state = "privileged_state" in env.reset(seed=0)[0]
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]

    def bare() -> int:
        own.reset(seed=0)
        for action in actions:
            own.step({agent: action[agent] for agent in own.agents})
            if has_state:
                own.state()
            if not own.agents:
                own.reset()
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
