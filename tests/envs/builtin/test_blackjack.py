from collections import Counter

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack
from scipy import stats

from oneiro.envs.builtin.blackjack import Blackjack, deal

MOVES = 4


@pytest.mark.parametrize("rules", [{}, {"sab": False}, {"sab": False, "natural": True}])
def test_the_same_cards_give_gymnasiums_game(rules, monkeypatch):
    rng, games = np.random.default_rng(0), 3000
    cards = [1, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10]
    hands, decks = rng.choice(cards, (games, 4)), rng.choice(cards, (games, MOVES, 10))
    actions = rng.integers(2, size=(games, MOVES))
    # The longest that a dealer can draw for.
    hands[0], decks[0, 0], actions[0, 0] = [1, 1, 10, 6], [1, 1, 1, 1, 6, 1, 1, 1, 1, 1], 0
    twin, env = Blackjack(**rules), gymnasium.make("Blackjack-v1", **rules).unwrapped

    def move(table, row):
        table, reward, terminal = twin.play(table, *row)
        return table, (*twin.observe(table), reward, terminal)

    play = jax.vmap(lambda hand, actions, decks: jax.lax.scan(move, deal(hand), (actions, decks))[1])
    found = np.stack(jax.jit(play)(hands, actions, decks), -1)
    pile, rewards = [], set()
    monkeypatch.setattr(blackjack, "draw_card", lambda _: pile.pop(0))
    for game in range(games):
        pile[:] = hands[game].tolist()
        env.reset(seed=0)
        for turn in range(MOVES):
            pile[:] = decks[game, turn].tolist()
            obs, reward, terminal, _, _ = env.step(actions[game, turn])
            assert found[game, turn].tolist() == [*obs, reward, terminal]
            rewards.add(reward)
            if terminal:
                break
    assert rewards == {-1, 0, 1} | ({1.5} if rules.get("natural") else set())


@pytest.mark.parametrize("action", [0, 1])
def test_deals_and_draws_are_distributed_as_gymnasiums(action):
    twin, env, games = Blackjack(), gymnasium.make("Blackjack-v1").unwrapped, 6000

    def play(key):
        deal_key, draw_key = jax.random.split(key)
        table = twin.reset(deal_key)
        after, reward, _ = twin.step(table, action, draw_key)
        return *twin.observe(table), twin.observe(after)[0], reward

    found = np.array(jax.jit(jax.vmap(play))(jax.random.split(jax.random.key(0), games)))
    env.reset(seed=0)
    expected = [(*env.reset()[0], (result := env.step(action))[0][0], result[1]) for _ in range(games)]
    for ours, theirs in zip(map(Counter, found), map(Counter, np.array(expected).T), strict=True):
        assert stats.chi2_contingency([[ours[value], theirs[value]] for value in ours | theirs]).pvalue > 1e-3
