"""What the rest of oneiro reads from a run: its recipe, its checkpoints, and all that they hold."""

import copy
import functools
from dataclasses import replace
from typing import Any

import gymnasium

from oneiro.agents.agent import Agent
from oneiro.agents.rescaled import rescaled
from oneiro.core.abilities import compiler_options, has_generator, has_picture_encoder
from oneiro.core.errors import OneiroError, blaming
from oneiro.core.interfaces import Generator, Policy, PyTree, Recorded, Setup, WorldModel
from oneiro.core.products import main_product
from oneiro.core.settings import build, dump
from oneiro.core.spaces import from_json
from oneiro.core.spec import ModelSpec
from oneiro.data.hub import local_folder
from oneiro.data.places import PathLike, shown
from oneiro.data.recordings import Recordings
from oneiro.data.settings import DataSettings
from oneiro.data.starts import Starts, prompted_starts, stored_starts
from oneiro.envs.codec import Codec
from oneiro.envs.make import Factory
from oneiro.envs.settings import EnvSettings
from oneiro.nn.vision_transformer import VisionTransformer
from oneiro.numerics.trees import fill_tree
from oneiro.runs import folder
from oneiro.runs.checkpoints import Checkpoint, Checkpoints
from oneiro.runs.data_intake import take_in
from oneiro.runs.evaluation import require_spec
from oneiro.runs.machine import configure_jax
from oneiro.runs.planning import PlannerLike, PlanRequest, planning_for
from oneiro.runs.recipe import resolve
from oneiro.runs.sheets import Sheet
from oneiro.runs.states import state_shapes
from oneiro.runs.storage import read_json
from oneiro.runs.yaml_files import read_yaml

CheckpointChoice = str | int
"""`best`, `latest`, a step, or the name of a stage for the checkpoint at its end."""


class RunFiles:
    """What the rest of oneiro reads from a run. Opening one runs no code from it."""

    def __init__(self, path: PathLike, factory: Factory | None = None) -> None:
        configure_jax()
        self.path = local_folder(path)
        self.factory = factory
        self.info = folder.read_info(self.path)
        self.recipe = resolve(Sheet(*read_yaml(self.path / "config.yaml")))
        if stored := self.info.get("original_env"):
            self.recipe = replace(self.recipe, known_original=build(EnvSettings, stored, prefix="original_env."))
        self.checkpoints = Checkpoints(self.path)
        self.plan: PlanRequest | None = None
        """If set, the run's agent is this planner in its world model."""

    def planning(self, planner: PlannerLike | None, reward: Any = None, goal: Any = None) -> "RunFiles":
        """Return these files with a planner as their agent, or as they are for None."""
        if planner is None:
            return self
        files = copy.copy(self)
        files.plan = PlanRequest(planning_for(self.recipe.algo, planner), reward, goal)
        return files

    @functools.cached_property
    def codec(self) -> Codec:
        try:
            spaces = [from_json(self.info["spaces"][name]) for name in ("obs", "action")]
        except (KeyError, TypeError, ValueError, AssertionError) as error:
            raise OneiroError(f"the spaces in {self.path / 'run.json'} are damaged: {error!r}") from None
        return Codec(spaces[0], spaces[1], self.recipe.env)

    def evidence(self) -> dict[str, Any] | None:
        path = self.path / "evidence.json"
        fix = f"delete it, and `oneiro resume {shown(self.path)}` gathers it again"
        return read_json(path, folder.Evidence, fix) if path.exists() else None

    def checkpoint(self, choice: CheckpointChoice) -> Checkpoint:
        steps = self.checkpoints.steps()
        choice = int(choice) if isinstance(choice, str) and choice.isdecimal() else choice  # As commands give a step.
        if choice in steps:
            return self.checkpoints.load(int(choice))
        latest = self.checkpoints.latest()
        if choice in (ends := latest.ledger.stage_ends):
            return self.checkpoints.load(ends[str(choice)])
        if choice not in ("best", "latest"):
            raise OneiroError(
                f"{self.path} has no checkpoint {choice}",
                f"choose from {', '.join(map(str, ['best', 'latest', *ends, *steps]))}",
            )
        if choice == "latest":
            return latest
        evidence = self.evidence()
        best = evidence["checkpoint"]["step"] if evidence else latest.ledger.best_step
        # A best that is not older than the latest whole checkpoint is that one, or is damaged.
        if best is None or best >= latest.ledger.steps:
            return latest
        return self.checkpoints.load_or_warn(best) or latest

    @property
    def setup(self) -> Setup:
        recorded = build(Recorded, self.info["recorded"], prefix="recorded.") if self.recipe.is_offline else None
        options = compiler_options(self.recipe.algo)
        precision = self.recipe.trainer.precision
        return Setup(self.codec.spec, self.recipe.algo.lanes, precision, compiler_options=options, recorded=recorded)

    @property
    def has_agent(self) -> bool:
        return self.plan is not None or self.recipe.learns_agent

    def state(self, checkpoint: Checkpoint) -> PyTree:
        return fill_tree(state_shapes(self.recipe.learner, self.setup), checkpoint.stores["state"])

    def model_of(self, state: PyTree) -> WorldModel:
        if not self.recipe.learns_world_model:
            raise OneiroError(
                f"{shown(self.path)} was trained by {self.recipe.algo_name}, which learns no world model",
                "train one that does, such as dreamer-v3",
            )
        return self.recipe.learner.world_model(state)

    @functools.cached_property
    def model_spec(self) -> ModelSpec:
        return self.model_of(state_shapes(self.recipe.learner, self.setup)).spec

    @property
    def has_latent_actions(self) -> bool:
        return self.recipe.learns_world_model and self.model_spec.actions == "latent"

    @property
    def model_codec(self) -> Codec:
        """The spaces in which the world model is steered."""
        if not self.has_latent_actions:
            return self.codec
        actions: gymnasium.Space = gymnasium.spaces.Discrete(self.model_spec.action[0].classes[0])
        return Codec(self.codec.observations.space, actions, self.recipe.env)

    def world_model(self, checkpoint: Checkpoint, prompt: PathLike | None = None) -> tuple[WorldModel, Starts]:
        """The starts are those that were stored, or those of a `prompt`: a picture, a clip, or a folder of them."""
        model = self.model_of(self.state(checkpoint))
        if "starts" not in checkpoint.stores:
            path = shown(self.path)
            raise OneiroError(
                f"the world model of {path} had seen nothing by step {checkpoint.ledger.steps:,}",
                f"choose a later checkpoint, or train on with `oneiro resume {path}`",
            )
        starts = stored_starts(checkpoint.stores["starts"], self.codec.spec)
        if prompt is not None:
            with blaming("the prompt"):
                starts = prompted_starts(self.recordings(prompt), model.spec, starts.longest)
        return model, starts

    def recordings(self, path: PathLike) -> Recordings:
        """Read all of any recordings, as the run sees its own."""
        data = build(DataSettings, {"path": path, "fps": self.recipe.data and self.recipe.data.fps}, prefix="data.")
        return take_in(data, self.recipe.original_env, self.codec, own_actions=self.has_latent_actions).recordings

    def generator(self, checkpoint: Checkpoint, **changes: Any) -> Generator:
        """`changes` replace the algorithm's settings."""
        learner: Any = self.recipe.learner
        if not has_generator(learner):
            raise OneiroError(
                f"{shown(self.path)} was trained by {self.recipe.algo_name}, which draws no samples",
                "train dit for that" + "; to see this world model, use `oneiro dream`" * self.recipe.learns_world_model,
            )
        return build(type(learner), dump(learner) | changes).generator(self.state(checkpoint))

    def picture_encoder(self, checkpoint: Checkpoint) -> VisionTransformer:
        if not has_picture_encoder(self.recipe.learner):
            raise OneiroError(
                f"{shown(self.path)} was trained by {self.recipe.algo_name}, which has no features to give",
                "train i-jepa for that",
            )
        return self.recipe.learner.picture_encoder(self.state(checkpoint))

    def policy(self, checkpoint: Checkpoint, *, greedy: bool) -> Policy:
        if self.plan:
            model = self.model_of(self.state(checkpoint))
            return self.plan.policy(model, self.codec, str(shown(self.path)), greedy=greedy)
        if not self.has_agent:
            path, product = shown(self.path), main_product(self.recipe.learner)
            raise OneiroError(f"{path} {product.described}, and has no agent", product.use.format(run=path))
        return self.recipe.learner.policy(self.state(checkpoint), greedy=greedy)

    def placed(self, policy: Policy, codec: Codec) -> Policy:
        """Return the run's policy for an environment with this codec."""
        return rescaled(policy, self.codec, codec) if self.recipe.is_offline else policy

    def agent_for(self, env: gymnasium.Env, settings: EnvSettings, checkpoint: Checkpoint, *, greedy: bool) -> Agent:
        codec = Codec(env.observation_space, env.action_space, settings)
        require_spec(settings.id or "the environment", codec.spec, self.codec.spec)
        return Agent(self.placed(self.policy(checkpoint, greedy=greedy), codec), codec, settings)
