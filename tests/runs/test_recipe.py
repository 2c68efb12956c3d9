"""Recipes: extending, overriding, and errors that say where and what."""

from pathlib import Path

import pytest

from oneiro import OneiroError
from oneiro.runs.recipe import resolve
from oneiro.runs.sheets import Sheet, load_sheet, overlay, shipped
from oneiro.runs.yaml_files import parse_overrides


def read(text, *overrides):
    Path("recipe.yaml").write_text(text)
    return resolve(overlay(load_sheet("recipe", "recipe.yaml"), parse_overrides(list(overrides))))


def test_a_recipe_extends_files_relative_to_itself_and_overrides_come_last():
    Path("shared").mkdir()
    Path("shared/root.yaml").write_text("extends: ppo\nseed: 1\nsteps: 5\nalgo: {lanes: 3, epochs: 2}")
    Path("shared/middle.yaml").write_text("extends: root.yaml\nseed: 2\nalgo.epochs: 7\ngoal: mine.yaml")
    Path("shared/mine.yaml").write_text("episodes: 9")
    recipe = read("extends: shared/middle.yaml\nseed: 3\nalgo: {discount: 0.5}", "seed=4", "algo.lanes=6")
    assert (recipe.seed, recipe.steps, recipe.goal.name, recipe.goal.episodes) == (4, 5, "mine", 9)
    assert (recipe.algo.lanes, recipe.algo.epochs, recipe.algo.discount) == (6, 7, 0.5)


def test_shorthands_and_dotted_keys_mean_the_same_as_sections():
    short = read("algo: ppo\nenv: Taxi-v4\nenv.frame_stack: 2\ngoal: taxi", "goal.episodes=3")
    assert short == read("algo: {name: ppo}\nenv: {id: Taxi-v4, frame_stack: 2}\ngoal: {extends: taxi, episodes: 3}")


def test_naming_another_algorithm_or_goal_drops_the_old_ones_settings():
    text = "algo: {name: ppo, epochs: 2}\ngoal: {at_most: {mean_length: 3}}"
    recipe = read(text, "algo=toy", "goal=taxi")
    assert (recipe.algo_name, recipe.goal.at_most) == ("toy", {})
    assert read(text, "algo=ppo").algo.epochs == 2
    assert read(text, "goal=null").goal is None


def test_dots_in_an_environments_arguments_are_not_sections():
    assert read("algo: ppo\nenv: {kwargs: {a.b: 1}}", "env.kwargs.c=2").env.kwargs == {"a.b": 1, "c": 2}


@pytest.mark.parametrize(
    ("overrides", "steps"), [([], 100_000), (["goal.budget=70"], 70), (["goal.budget=70", "minutes=1"], None)]
)
def test_the_default_budget_is_the_goals(overrides, steps):
    assert read("algo: ppo", *overrides).steps == steps


@pytest.mark.parametrize("name", shipped("recipe"))
def test_a_shipped_recipe_resolves_to_settings_that_resolve_to_themselves(name):
    recipe = resolve(load_sheet("recipe", name))
    assert resolve(Sheet(recipe.to_values())) == recipe
    assert recipe.description


@pytest.mark.parametrize(
    ("text", "cause", "fix"),
    [
        ("algo:\n  name: ppo\n  lerning_rate: 1", "algo.lerning_rate (recipe.yaml, line 3)", "algo.learning_rate?"),
        ("algo: ppo\ndiscount: 0.9", "unknown setting discount (recipe.yaml, line 2)", "algo.discount?"),
        ("algo: ppo\nalgo.gamma: 0.9", "unknown setting algo.gamma (recipe.yaml, line 2)", "algo.discount?"),
        ("algo: ppo\nalgo.discount: 2", "algo.discount cannot be 2 (recipe.yaml, line 2)", "less than or equal to 1"),
        ("algo: ppo\nalgo.learning_rate:\n  strat: 1", "learning_rate.strat (recipe.yaml, line 3)", "rate.start?"),
        ("algo: ppo\ntrainer: fast", "trainer cannot be 'fast' (recipe.yaml, line 2)", "is a section"),
        ("algo: ppo\nsteps: 1,000", "steps cannot be '1,000' (recipe.yaml, line 2)", "integer"),
        ("seed: 1\nalgo: pop", "unknown algorithm pop (recipe.yaml, line 2)", "did you mean ppo?"),
        ("algo: ppo\ngoal: cartpol", "unknown goal cartpol (recipe.yaml, line 2)", "did you mean cartpole?"),
        ("extends: cartpol", "cartpol (recipe.yaml, line 1)", "did you mean cartpole?"),
        ("extends: recipes.yaml", "no file recipes.yaml (recipe.yaml, line 1)", "did you mean recipe.yaml?"),
        ("extends: recipe.yaml", "recipe.yaml extends itself", "remove one"),
        ("extend: ppo", "unknown setting extend (recipe.yaml, line 1)", "did you mean extends?"),
        ("algo: {name: ppo, lanes: 1}\nalgo.lanes: 2", "algo.lanes is set twice (recipe.yaml, line 2)", "keep one"),
        ("seed: 1", "names no algorithm", "ppo"),
        ("algo: ppo\ntrainer.stop_on_goal: true", "needs a goal", "goal="),
        ("algo: ppo\ntrainer: {patience: 2, eval_every: null}", "needs periodic evaluation", "trainer.eval_every"),
    ],
)
def test_an_error_names_the_setting_its_line_and_the_fix(text, cause, fix):
    with pytest.raises(OneiroError) as caught:
        read(text)
    first, second = str(caught.value).splitlines()
    assert cause in first
    assert fix in second


def test_an_error_points_to_the_extended_file_that_holds_it():
    Path("base.yaml").write_text("algo: ppo\n\nseed: -1")
    with pytest.raises(OneiroError, match=r"seed cannot be -1 \(base.yaml, line 3\)"):
        read("extends: base.yaml")


def test_a_bad_override_is_not_blamed_on_the_file():
    with pytest.raises(OneiroError, match=r"^algo.lanes cannot be 0\n"):
        read("algo: {name: ppo, lanes: 2}", "algo.lanes=0")


def test_naming_another_preset_replaces_the_sizes_and_keeps_the_other_settings():
    stored = Sheet(resolve(load_sheet("recipe", "walker")).to_values())
    algo = resolve(overlay(stored, {"algo.preset": "50m", "algo.classes": 7})).algo
    assert (algo.units, algo.recurrent_units, algo.classes, algo.discount) == (512, 4096, 7, 0.99)
    assert resolve(overlay(load_sheet("recipe", "dreamer-v3-dmc"), {"algo.preset": "12m"})).algo.train_ratio == 1024
