"""Twins of Gymnasium's classic control tasks, with its constants, in float32."""

from dataclasses import dataclass
from math import pi

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Discrete
from jaxtyping import Array

Transition = tuple[Array, Array, Array]


def _symmetric(*high: float) -> Box:
    return Box(-np.array(high, np.float32), np.array(high, np.float32))


def _wrap(angle: Array) -> Array:
    return (angle + pi) % (2 * pi) - pi


class CartPole:
    """Keep a pole upright on a cart (Barto et al., 1983). State: position, speed, angle, spin."""

    time_limit = 500
    _TRACK, _TILT = 2.4, 12 * pi / 180
    observation_space = _symmetric(2 * _TRACK, np.inf, 2 * _TILT, np.inf)
    action_space: Discrete = Discrete(2)

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)

    def step(self, state: Array, action: Array, key: Array) -> Transition:
        _, speed, angle, spin = state
        gravity, mass, pole_mass, half_length = 9.8, 1.1, 0.1, 0.5
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        push = (20.0 * action - 10 + pole_mass * half_length * spin**2 * sin) / mass
        turn = (gravity * sin - push * cos) / (half_length * (4 / 3 - pole_mass / mass * cos**2))
        slide = push - pole_mass / mass * half_length * turn * cos
        state = state + 0.02 * jnp.stack([speed, slide, spin, turn])
        return state, jnp.float32(1), (jnp.abs(state[0]) > self._TRACK) | (jnp.abs(state[2]) > self._TILT)

    def observe(self, state: Array) -> Array:
        return state


class Acrobot:
    """Swing a two-link arm above a line (Sutton and Barto's equations). State: two angles, two spins."""

    time_limit = 500
    observation_space = _symmetric(1, 1, 1, 1, 4 * pi, 9 * pi)
    action_space: Discrete = Discrete(3)

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)

    def step(self, state: Array, action: Array, key: Array) -> Transition:
        # One step of classical Runge-Kutta over 0.2 s.
        slopes = [self._slope(state, action - 1.0)]
        for ahead in (0.1, 0.1, 0.2):
            slopes.append(self._slope(state + ahead * slopes[-1], action - 1.0))
        state = state + 0.2 / 6 * (slopes[0] + 2 * slopes[1] + 2 * slopes[2] + slopes[3])
        top_spin = self.observation_space.high[4:]
        state = jnp.concatenate([_wrap(state[:2]), jnp.clip(state[2:], -top_spin, top_spin)])
        above = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return state, above - 1.0, above

    def observe(self, state: Array) -> Array:
        shoulder, elbow, *spins = state
        return jnp.stack([jnp.cos(shoulder), jnp.sin(shoulder), jnp.cos(elbow), jnp.sin(elbow), *spins])

    @staticmethod
    def _slope(state: Array, torque: Array) -> Array:
        """The equations of motion for links of unit mass, length and inertia, centred at their middles."""
        shoulder, elbow, shoulder_spin, elbow_spin = state
        inertia, coupling, lever = 3.5 + jnp.cos(elbow), 1.25 + jnp.cos(elbow) / 2, jnp.sin(elbow) / 2
        lower_pull = 4.9 * jnp.sin(shoulder + elbow)
        upper_pull = 14.7 * jnp.sin(shoulder) + lower_pull - lever * elbow_spin * (elbow_spin + 2 * shoulder_spin)
        drive = torque + coupling / inertia * upper_pull - lever * shoulder_spin**2 - lower_pull
        elbow_turn = drive / (1.25 - coupling**2 / inertia)
        return jnp.stack([shoulder_spin, elbow_spin, -(coupling * elbow_turn + upper_pull) / inertia, elbow_turn])


class _Valley:
    """The hill of both mountain cars (Moore, 1990). State: position, speed."""

    observation_space = Box(np.array([-1.2, -0.07], np.float32), np.array([0.6, 0.07], np.float32))

    def reset(self, key: Array) -> Array:
        return jnp.stack([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0.0])

    def observe(self, state: Array) -> Array:
        return state

    def _drive(self, state: Array, thrust: Array, flag: float) -> tuple[Array, Array]:
        speed = jnp.clip(state[1] + thrust - 0.0025 * jnp.cos(3 * state[0]), -0.07, 0.07)
        position = jnp.clip(state[0] + speed, -1.2, 0.6)
        speed = jnp.where(position <= -1.2, jnp.maximum(speed, 0), speed)
        return jnp.stack([position, speed]), (position >= flag) & (speed >= 0)


class MountainCar(_Valley):
    time_limit = 200
    action_space: Discrete = Discrete(3)

    def step(self, state: Array, action: Array, key: Array) -> Transition:
        state, arrived = self._drive(state, 0.001 * (action - 1), flag=0.5)
        return state, jnp.float32(-1), arrived


class ContinuousMountainCar(_Valley):
    time_limit = 999
    action_space = _symmetric(1)

    def step(self, state: Array, action: Array, key: Array) -> Transition:
        state, arrived = self._drive(state, 0.0015 * jnp.clip(action[0], -1, 1), flag=0.45)
        return state, 100.0 * arrived - 0.1 * action[0] ** 2, arrived


@dataclass(frozen=True)
class Pendulum:
    """Swing a weak pendulum up and hold it there. State: angle from upright, spin."""

    g: float = 10.0
    time_limit = 200
    observation_space = _symmetric(1, 1, 8)
    action_space = _symmetric(2)

    def reset(self, key: Array) -> Array:
        return jax.random.uniform(key, (2,), minval=-1) * jnp.array([pi, 1])

    def step(self, state: Array, action: Array, key: Array) -> Transition:
        angle, spin = state
        torque = jnp.clip(action[0], -2, 2)
        cost = _wrap(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = jnp.clip(spin + 0.05 * (1.5 * self.g * jnp.sin(angle) + 3 * torque), -8, 8)
        return jnp.stack([angle + 0.05 * spin, spin]), -cost, jnp.bool_(False)

    def observe(self, state: Array) -> Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])
