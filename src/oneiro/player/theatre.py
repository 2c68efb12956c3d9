"""How one moment follows from another, in reality, in the dream or in both."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import jax
import numpy as np

from oneiro.core.abilities import decodes
from oneiro.core.errors import OneiroError
from oneiro.core.interfaces import Policy, PyTree
from oneiro.core.products import main_product
from oneiro.core.step import Action, Array, Step
from oneiro.envs.acting import draw_noise
from oneiro.envs.codec import Codec
from oneiro.envs.make import missing_callable, open_single
from oneiro.player.dreaming import Dreaming, start_from_rows
from oneiro.player.guard import require_inside
from oneiro.player.history import Moment, Thought
from oneiro.player.wire import Mode
from oneiro.player.worlds import Playback, Simulation, World
from oneiro.runs.checkpoints import Checkpoint
from oneiro.runs.evaluation import require_spec
from oneiro.runs.evidence import chosen_task
from oneiro.runs.held_out import unseen
from oneiro.runs.run_files import RunFiles

_LEAST_CONTEXT = 2
"""One frame does not show which way things move."""


@dataclass
class Theatre:
    codec: Codec
    world: World | None
    dreaming: Dreaming | None
    policies: dict[bool, Policy]
    """By whether they are greedy; empty for a model alone."""
    greedy: bool
    trouble: str | None
    """Why there is no real side."""
    is_exported: bool = False
    """Then another runtime acts, which chooses in one way only and gives no gradients."""

    @property
    def modes(self) -> list[Mode]:
        # An agent acts on what the dream shows, so a model that shows nothing can only run beside reality.
        alone = self.dreaming and (not self.policies or decodes(self.dreaming.model))
        beside = self.world and self.dreaming and not self.dreaming.has_own_actions
        offered: dict[Mode, object] = {"real": self.world, "dream": alone, "both": beside}
        return [mode for mode, possible in offered.items() if possible]

    def begin(self, mode: Mode, seed: int, *, human: bool) -> Moment:
        if mode == "dream":
            assert self.dreaming is not None
            return self._thinking(Moment(seed, 0, human, None, self.dreaming.start(seed)), None)
        assert self.world is not None
        moment = self._believing(Moment(seed, 0, human, self.world.start(seed), None), None)
        return self._thinking(replace(self.forked(moment, mode), seeing=mode == "both"), None)

    def follow(self, before: Moment, action: Action, *, human: bool) -> Moment:
        """Return what an action leads to."""
        seed, elapsed = before.seed, before.elapsed + 1
        moment = Moment(seed, elapsed, human, None, None)
        if before.real and self.world:
            real = self.world.go(before.real, action)
            action, score = real.step.prev_action, before.real_score + real.step.reward.item()
            moment = self._believing(replace(moment, real=real, real_score=score), before.belief)
        if before.dream and self.dreaming:
            if before.seeing and elapsed < max(_LEAST_CONTEXT, self.dreaming.model.spec.context):
                moment = replace(self.forked(moment, "both"), seeing=True)
            else:
                dream, end = self.dreaming.go(before.dream, action, seed, elapsed)
                last = dream.step.last | (elapsed >= self.dreaming.longest and not human)
                dream = replace(dream, step=dream.step._replace(last=last))
                moment = replace(
                    moment, dream=dream, end=end, dream_score=before.dream_score + dream.step.reward.item()
                )
        return self._thinking(moment, before.thought and before.thought.carry)

    def forked(self, moment: Moment, mode: Mode) -> Moment:
        """Return a moment with the sides of `mode`. Only a dream can come from a moment that has no real side."""
        if mode == "real":
            return replace(moment, dream=None, seeing=False)
        if moment.real and self.dreaming:
            dream = self.dreaming.recall(moment.belief, moment.real.step)
            moment = replace(moment, dream=dream, dream_score=moment.real_score, end=None)
        return replace(moment, real=moment.real if mode == "both" else None, seeing=False)

    def rethought(self, moment: Moment) -> Moment:
        return self._thinking(moment, moment.thought and moment.thought.before)

    def _believing(self, moment: Moment, belief: PyTree) -> Moment:
        if not self.dreaming:
            return moment
        return replace(moment, belief=self.dreaming.believe(belief, moment.step, moment.seed, moment.elapsed))

    def _thinking(self, moment: Moment, carry: PyTree) -> Moment:
        if not self.policies:
            return moment
        policy = self.policies[self.greedy]
        carry = policy.initial(1) if carry is None else carry
        place = np.array([[moment.seed], [moment.elapsed]], np.int32)
        after, *results = _think(policy, carry, moment.step, *place)
        return replace(moment, thought=Thought(carry, after, *jax.tree.map(np.asarray, results)))


@jax.jit
def _think(policy: Policy, carry: PyTree, step: Step, seed: Array, elapsed: Array) -> PyTree:
    """The noise is that of an evaluation, so a seed plays the same episode here as in the evidence."""
    noise = jax.tree.map(lambda x: x[0], draw_noise(policy, seed, elapsed, 1))
    carry, action, details = policy(carry, step, noise)
    return carry, noise, action, details


@contextlib.contextmanager
def open_theatre(
    files: RunFiles, checkpoint: Checkpoint, env: str | None, root: Path, prompt: str | None = None
) -> Iterator[Theatre]:
    """Open as much as there is of a run's world, model and agent. A model can dream without its simulator.

    With a `prompt`, there is only the dream that goes on from it.
    """
    if (product := main_product(files.recipe.learner)).of_stills:
        raise OneiroError(f"this run {product.described}, and has nothing to play", product.use.format(run="RUN"))
    has_model = files.recipe.learns_world_model and "starts" in checkpoint.stores
    if prompt and not has_model:
        raise OneiroError("this run has no world model, so it takes no prompt", "leave out --prompt")
    with contextlib.ExitStack() as stack:
        world, trouble = None, None
        try:
            world = None if prompt else _open_world(files, checkpoint, env, root, stack)
        except OneiroError as error:
            if not has_model:
                raise
            trouble = f"only the dream can be played: {error}"
        codec, policies = world.codec if world else files.codec, {}
        if files.has_agent:
            policies = {g: files.placed(files.policy(checkpoint, greedy=g), codec) for g in (False, True)}
        dreaming = None
        if has_model:
            model, starts = files.world_model(checkpoint, prompt)
            dreaming = Dreaming(model, partial(start_from_rows, model, starts), int(starts.longest), files.codec, codec)
        theatre = Theatre(codec, world, dreaming, policies, files.recipe.protocol.actions == "greedy", trouble)
        if not theatre.modes:
            raise OneiroError(f"this run's model shows nothing, and {trouble}")
        yield theatre


def _open_world(
    files: RunFiles, checkpoint: Checkpoint, env: str | None, root: Path, stack: contextlib.ExitStack
) -> World:
    recipe = files.recipe
    settings = chosen_task(recipe, recipe.protocol, None, env)[0]
    if settings.id:
        single = stack.enter_context(open_single(settings, None, files.path, rendering=True))
        simulation = Simulation(single, settings, recipe.protocol.max_steps)
        require_spec(settings.id, simulation.codec.spec, files.codec.spec)
        return simulation
    if not recipe.is_offline or recipe.data is None:
        raise OneiroError(str(missing_callable()).splitlines()[0], "name it, as in oneiro play RUN --env module:Class")
    if recipe.data.path.startswith("hf://"):
        raise OneiroError("the run's recordings are on the Hub, outside the folder that is served")
    require_inside(root, Path(recipe.data.path))
    return Playback(unseen(files, checkpoint)[0], files.codec)
