"""What is read from each kind of stored folder: once when it is made, and again by every later oneiro."""

import numpy as np

import oneiro


def acting(agent, observations):
    return [np.asarray(agent.act(as_observation(obs))).tolist() for obs in observations]


def as_observation(stored):
    return np.float32(stored) if isinstance(stored, list) else stored


def of_run(path, observations):
    run = oneiro.load(path)
    found = {"steps": run.steps, "mean_return": run.mean_return, "passed": run.passed, "rows": len(run.metrics())}
    return found | {"actions": acting(run.agent(), observations)}


def of_run_with_critic(path, observations):
    agent = oneiro.load(path).agent()
    return of_run(path, observations) | {"values": [agent.value(as_observation(obs)) for obs in observations]}


def of_run_with_model(path, observations):
    model = oneiro.load(path).world_model(seed=0)
    dream = model.rollout(model.start(), [0, 1, 1])
    return of_run(path, observations) | {"dream": np.ravel(dream.observations).tolist(), "ends": dream.ends.tolist()}


def of_dataset(path, _):
    dataset = oneiro.open_dataset(path)
    episodes = [
        {key: x.tolist() for key, x in episode.observations.items()}
        | {"actions": episode.actions.tolist(), "rewards": episode.rewards.tolist()}
        | {"terminated": episode.terminated, "truncated": episode.truncated, "seed": episode.seed}
        for episode in dataset
    ]
    return {"env": dataset.about.env["id"], "action_space": str(dataset.about.action_space), "episodes": episodes}


def of_bundle(path, observations):
    bundle = oneiro.open_bundle(path)
    return {"hashes": bundle.manifest["files"], "actions": acting(bundle.agent(), observations)}


def of_bundle_with_model(path, observations):
    bundle = oneiro.open_bundle(path)
    model = bundle.world_model(seed=0)
    state, _, end = model.step(model.observe(as_observation(observations[1]), model.start(), 0), 1)
    return {"hashes": bundle.manifest["files"], "dream": model.decode(state).tolist(), "end": end}


def of_sweep(path, _):
    return {"runs": [[run["status"], run["seed"], run["score"]] for run in oneiro.compare(path)["runs"]]}
