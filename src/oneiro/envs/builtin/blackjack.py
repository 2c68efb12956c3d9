"""A twin of Gymnasium's Blackjack: an endless deck, under Sutton and Barto's rules by default."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from gymnasium.spaces import Discrete, Tuple
from jax import lax
from jaxtyping import Array, Int

# From two aces, the dealer draws ten more cards at most: four aces, a six, then five aces.
_MOST_DRAWS = 10


class Hand(NamedTuple):
    points: Array
    """With aces as 1."""
    has_ace: Array
    cards: Array

    def add(self, card: Array) -> "Hand":
        return Hand(self.points + card, self.has_ace | (card == 1), self.cards + 1)

    @property
    def soft(self) -> Array:
        return self.has_ace & (self.points <= 11)

    @property
    def total(self) -> Array:
        return self.points + 10 * self.soft

    @property
    def natural(self) -> Array:
        return (self.cards == 2) & (self.total == 21)


class Table(NamedTuple):
    player: Hand
    dealer: Hand
    shown: Array


def deal(cards: Int[Array, " 4"]) -> Table:
    """Give the dealer the first two cards, the first face up, and the player the others."""
    empty = Hand(jnp.int32(0), jnp.bool_(False), jnp.int32(0))
    return Table(empty.add(cards[2]).add(cards[3]), empty.add(cards[0]).add(cards[1]), cards[0])


def _draw(key: Array, count: int) -> Array:
    return jnp.minimum(jax.random.randint(key, (count,), 1, 14), 10)


@dataclass(frozen=True)
class Blackjack:
    sab: bool = True
    """A player's natural beats any other 21."""
    natural: bool = False
    """Without `sab`, a winning natural pays 1.5."""
    time_limit = None
    observation_space = Tuple((Discrete(32), Discrete(11), Discrete(2)))
    action_space: ClassVar[Discrete] = Discrete(2)

    def reset(self, key: Array) -> Table:
        return deal(_draw(key, 4))

    def step(self, state: Table, action: Array, key: Array) -> tuple[Table, Array, Array]:
        return self.play(state, action, _draw(key, _MOST_DRAWS))

    def play(self, table: Table, action: Array, deck: Int[Array, " cards"]) -> tuple[Table, Array, Array]:
        """Hit (1) or stick (0), drawing from the top of `deck`."""
        hit = jnp.equal(action, 1)
        player = _either(hit, table.player.add(deck[0]), table.player)
        dealer, _ = lax.scan(
            lambda hand, card: (_either(hand.total < 17, hand.add(card), hand), None), table.dealer, deck
        )
        showdown = jnp.sign(player.total - jnp.where(dealer.total > 21, 0, dealer.total)).astype(jnp.float32)
        if self.sab:
            showdown = jnp.where(player.natural & ~dealer.natural, 1, showdown)
        elif self.natural:
            showdown = jnp.where(player.natural & (showdown > 0), 1.5, showdown)
        bust = player.total > 21
        return table._replace(player=player), jnp.where(hit, -1.0 * bust, showdown), bust | ~hit

    def observe(self, state: Table) -> tuple[Array, Array, Array]:
        return state.player.total, state.shown, state.player.soft


def _either(condition: Array, chosen: Hand, other: Hand) -> Hand:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)
