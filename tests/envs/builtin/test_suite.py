import gymnasium
import pytest

from oneiro.envs.builtin.suite import SUITE
from oneiro.envs.settings import EnvSettings


@pytest.mark.parametrize("name", [name for name in SUITE.names() if name in gymnasium.registry])
def test_a_twin_has_the_spaces_and_time_limit_of_its_original(name):
    twin, env = SUITE.make(name), gymnasium.make(name)
    assert SUITE.reference(name, EnvSettings(id=f"compiled:{name}")).id == name
    assert twin.observation_space == env.observation_space
    assert twin.action_space == env.action_space
    assert twin.time_limit == env.spec.max_episode_steps
