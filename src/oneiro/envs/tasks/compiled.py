"""A task on a `Simulator`, and a simulator that plays several levels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from oneiro.core.interfaces import PyTree, Simulator
from oneiro.core.step import Array
from oneiro.envs.tasks.actions import action_table, table_mask
from oneiro.envs.tasks.levels import level_of, require_alike, require_state
from oneiro.envs.tasks.referee import Referee, Standing, is_whole
from oneiro.envs.tasks.settings import Level, Task
from oneiro.envs.tasks.signals import Sensor, input_values, space_with_inputs, with_inputs


class _Played(NamedTuple):
    inner: PyTree
    standing: Standing
    level: Array
    cut: Array


class TaskSimulator:
    """What `TaskEnv` and `ShowSignals` are to a Gymnasium environment."""

    def __init__(self, simulator: Simulator, task: Task, time_limit: int | None) -> None:
        self._inner: Any = simulator
        self._task, self._referee = task, Referee(task, jnp)
        self._sensor = Sensor(task.signals, simulator.observation_space, _float)
        self._table = action_table(task, simulator.action_space, getattr(simulator, "get_action_meanings", list)())
        self.time_limit, self.heavy = time_limit or simulator.time_limit, getattr(simulator, "heavy", False)
        self.action_space = simulator.action_space if self._table is None else self._table
        space = simulator.observation_space
        self.observation_space = space_with_inputs(space, len(task.inputs)) if task.inputs else space
        if hasattr(simulator, "action_mask"):
            self.action_mask = self._action_mask
        # Tracing finds a signal that does not exist, and computes nothing.
        jax.eval_shape(lambda key: self._read(simulator.reset(key)), jax.random.key(0))

    def reset(self, key: Array) -> _Played:
        state = self._inner.reset(key)
        level = _level(key, self._task.levels) if self._task.levels else jnp.int32(0)
        return _Played(state, self._referee.begin(self._read(state), _float(0)), level, jnp.bool_(False))

    def step(self, state: _Played, action: Any, key: Array) -> tuple[_Played, Array, Array]:
        action = action if self._table is None else self._table.chosen(action, jnp)
        inner, reward, terminal = self._inner.step(state.inner, action, key)
        cut = state.standing.signals["steps"] + 1 >= (self.time_limit or jnp.inf)
        if hasattr(self._inner, "truncated"):
            cut |= self._inner.truncated(inner)
        readings = self._read(inner)
        standing, reward, terminal, last = self._referee.judge(
            state.standing, readings, _float(reward), jnp.asarray(terminal, bool), cut
        )
        # A compiled program cannot raise, so a signal that is not finite spoils the reward, which stops the run.
        reward += sum(0 * value for value in readings.values())
        return _Played(inner, jax.tree.map(_float, standing), state.level, last & ~terminal), reward, terminal

    def observe(self, state: _Played) -> Any:
        obs = self._inner.observe(state.inner)
        if not self._task.inputs:
            return obs
        inputs = input_values(state.standing.signals, self._task.inputs, jnp)
        return with_inputs(obs, self._inner.observation_space, inputs)

    def truncated(self, state: _Played) -> Array:
        return state.cut

    def extras(self, state: _Played) -> dict[str, Array]:
        extras = self._referee.extras(state.standing) | ({"level": state.level} if self._task.levels else {})
        return {key: value.astype(jnp.int32) if is_whole(key) else value for key, value in extras.items()}

    def _action_mask(self, state: _Played) -> Array:
        mask = self._inner.action_mask(state.inner)
        return mask if self._table is None else table_mask(self._table, mask)

    def _read(self, state: PyTree) -> dict[str, Array]:
        info = self._inner.info(state) if hasattr(self._inner, "info") else {}
        return self._sensor.read(self._inner.observe(state), info)


class Mix:
    """A simulator whose state is its level and a state for each. In a batch, every lane pays for every level."""

    def __init__(self, simulators: Sequence[Any], levels: Sequence[Level]) -> None:
        for level in levels:
            require_state(level, None)
        require_alike(simulators, levels, "time_limit")
        self._simulators, self._levels, first = simulators, levels, simulators[0]
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.time_limit = first.time_limit
        for name in ("heavy", "render_fps", "get_action_meanings"):
            if hasattr(first, name):
                setattr(self, name, getattr(first, name))
        for name in ("action_mask", "info", "truncated"):
            if all(hasattr(each, name) for each in simulators):
                setattr(self, name, functools.partial(self._ask, name))
        if all(hasattr(each, "render") for each in simulators):
            self.render = lambda state: simulators[int(state[0])].render(state[1][int(state[0])])

    def reset(self, key: Array) -> PyTree:
        return _level(key, self._levels), [each.reset(key) for each in self._simulators]

    def step(self, state: PyTree, action: Any, key: Array) -> tuple[PyTree, Array, Array]:
        level, states = state

        def move(index: int) -> PyTree:
            moved, reward, terminal = self._simulators[index].step(states[index], action, key)
            return (level, [*states[:index], moved, *states[index + 1 :]]), _float(reward), jnp.asarray(terminal, bool)

        return self._switch(level, move)

    def observe(self, state: PyTree) -> Any:
        return self._ask("observe", state)

    def close(self) -> None:
        for each in self._simulators:
            getattr(each, "close", lambda: None)()

    def _ask(self, name: str, state: PyTree) -> PyTree:
        return self._switch(state[0], lambda index: getattr(self._simulators[index], name)(state[1][index]))

    def _switch(self, level: Array, branch: Callable[[int], PyTree]) -> PyTree:
        return lax.switch(level, [functools.partial(branch, index) for index in range(len(self._simulators))])


def _float(value: Any) -> Array:
    return jnp.asarray(value).astype(jnp.float32)


def _level(key: Array, levels: Sequence[Level]) -> Array:
    """The last word of an `episode_key` is the episode's seed."""
    return level_of(jax.random.key_data(key)[-1], levels, jnp)
