"""Play uniformly random actions on the evidence episodes of a recipe's goal, with the recipe's actions and with all."""

import argparse
from dataclasses import replace

from oneiro.agents.sequences import Wander
from oneiro.core.interfaces import Setup
from oneiro.envs.collection import make_collector
from oneiro.envs.make import open_env
from oneiro.runs.evaluation import play
from oneiro.runs.evidence import goal_task
from oneiro.runs.recipe import resolve
from oneiro.runs.sheets import load_sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    recipe = resolve(load_sheet("recipe", parser.parse_args().recipe))
    judged = goal_task(recipe, recipe.protocol)
    for name, settings in (("The recipe's actions", judged), ("All actions", replace(judged, task=None))):
        with open_env(settings, None, 5) as env:
            collector = make_collector(env, Setup(env.codec.spec, env.lanes))
            report = play(collector, Wander(env.codec.spec.action, 0), recipe.protocol)
        low, high = report.interval or (report.mean_return,) * 2
        print(f"{name}: {report.mean_return:,.0f} (95%: {low:,.0f} to {high:,.0f}) in {report.episodes} episodes")


if __name__ == "__main__":
    main()
