"""The model card of a run."""

from typing import Any

from oneiro.core.abilities import decodes, has_generator
from oneiro.core.products import main_product
from oneiro.data.hub import Address
from oneiro.runs.run_files import RunFiles
from oneiro.runs.states import state_shapes
from oneiro.sharing import headlines
from oneiro.sharing.markdown import card, code, commands, plain, table

VIDEO, PREVIEW, CURVE, SAMPLES = "replay.mp4", "media/preview.gif", "media/curve.png", "media/samples.png"
"""Agents on the Hub have their video under that name by custom."""
_CALLS = {
    "policy": "agent = run.agent()\nagent.reset()\naction = agent.act(obs)",
    "world_model": "model = run.world_model()",
    "generator": "pictures = run.sample().images",
    "picture_encoder": "features = run.features(images)",
}


def run_card(files: RunFiles, address: Address, licence: str | None, changed: dict[str, Any]) -> str:
    """`files` is the published copy, and `changed` holds the settings in which it names something that it lacks."""
    recipe, evidence, name = files.recipe, files.evidence() or {}, str(address)
    headline = headlines.score(evidence)

    def picture(file: str, text: str) -> str | None:
        return f"![{text}]({file})" if (files.path / file).exists() else None

    preview = picture(PREVIEW, "The start of the video")
    return card(
        _metadata(files, evidence, address, licence),
        f"# {plain(headlines.title(recipe, evidence))}",
        plain(recipe.description),
        f"**{plain(headline[0].upper() + headline[1:])}.**",
        preview and f"[{preview}]({VIDEO})",
        picture(SAMPLES, "Samples"),
        "## Use it",
        code("python", f"import oneiro\n\nrun = oneiro.load({name!r})\n{_CALLS[main_product(recipe.learner).method]}"),
        commands(*_uses(files, evidence, name)),
        *_needs(files, evidence, changed),
        "## Evidence",
        table(["", ""], _evidence_rows(files, evidence)),
        _held_out(evidence.get("held_out") or {}),
        picture(CURVE, "The learning curve"),
        "This gathers the evidence again, and lists every difference:",
        commands(["verify", name, *_own_env(files)]),
        "## Reproduce it",
        *_reproduction(files, name),
        "<details><summary>The recipe</summary>",
        code("yaml", (files.path / "config.yaml").read_text(encoding="utf-8")),
        "</details>",
    )


def _metadata(files: RunFiles, evidence: dict[str, Any], address: Address, licence: str | None) -> dict[str, Any]:
    recipe, subject = files.recipe, headlines.subject(files.recipe, evidence)
    tags = ["oneiro", "jax", recipe.algo_name, *["world-model"] * recipe.learns_world_model]
    metadata: dict[str, Any] = {"library_name": "oneiro", "license": licence, "tags": tags}
    if files.has_agent:
        metadata |= {"pipeline_tag": "reinforcement-learning", "tags": [*tags, "reinforcement-learning"]}
    if evidence["episodes"]:
        result = {
            "task": {"type": "reinforcement-learning"},
            "dataset": {"name": subject, "type": subject},
            "metrics": [{"type": "mean_reward", "name": "mean return", "value": evidence["mean_return"]}],
        }
        metadata["model-index"] = [{"name": address.repository.partition("/")[2], "results": [result]}]
    return metadata


def _own_env(files: RunFiles) -> list[str]:
    return ["--env", "MODULE:CLASS"] if files.info["has_env"] and not files.recipe.original_env.id else []


def _uses(files: RunFiles, evidence: dict[str, Any], name: str) -> list[list[str]]:
    learner, uses = files.recipe.learner, [["show", name]]
    if evidence["episodes"] or evidence.get("held_out"):
        uses.append(["eval", name, *_own_env(files)])
    if has_generator(learner):
        uses.append(["sample", name, "--out", "samples.png"])
    if not main_product(learner).of_stills:
        uses.append(["play", name, *_own_env(files)])
    if files.recipe.learns_world_model and decodes(files.model_of(state_shapes(learner, files.setup))):
        uses.append(["train", "ppo", f"env=dream:{name}"])
    return uses


def _needs(files: RunFiles, evidence: dict[str, Any], changed: dict[str, Any]) -> list[str]:
    parts = []
    if _own_env(files):
        parts.append("Its environment was a Python callable, which is not included. Name yours as `MODULE:CLASS`.")
    if changed:
        parts += [
            "These settings named files or secrets on its author's machine, which are not included. "
            "What reads such a file looks for it in the working folder."
            + " That includes `verify` and `eval`."
            * (bool(evidence.get("held_out")) and "data.path" in changed),
            table(["Setting", "Published as"], [(key, "null" if x is None else x) for key, x in changed.items()]),
        ]
    return parts


def _evidence_rows(files: RunFiles, evidence: dict[str, Any]) -> list[tuple[str, object]]:
    recipe, goal, chosen = files.recipe, files.recipe.protocol, evidence["checkpoint"]
    rows: list[tuple[str, object]] = []
    if episodes := evidence["episodes"]:
        returns, interval = [episode["return"] for episode in episodes], evidence["interval"]
        over = ", but over its budget" * (evidence.get("within_budget") is False)
        verdict = {True: f"met{over}", False: "not met", None: None}[evidence["passed"]]
        seeds = f"seeds {episodes[0]['seed']} to {episodes[-1]['seed']}"
        rate = evidence.get("metrics", {}).get("success_rate")
        rows += [
            ("Environment", evidence.get("env")),
            ("Episodes", f"{len(episodes):,}, with {goal.actions} actions and {seeds}"),
            ("Cut at the step limit", evidence.get("cut") or None),
            ("Mean return", f"{evidence['mean_return']:.5g}"),
            ("95% interval", interval and "{:.5g} to {:.5g}".format(*interval)),
            ("Lowest and highest", f"{min(returns):.5g} and {max(returns):.5g}"),
            ("Success", None if rate is None else f"{rate:.1%} of episodes"),
            ("Goal", verdict and f"{goal.conditions} ({goal.name}): {verdict}"),
        ]
    for name, value in (evidence.get("held_out") or {}).items():
        rows += [(f"Held-out {name}", f"{value:.4g}")] if type(value) in (int, float) and name != "context" else []
    unit = "updates" if recipe.is_offline else "environment steps"
    return [*rows, ("Checkpoint", f"after {chosen['step']:,} {unit}"), ("Its SHA-256", chosen["sha256"])]


def _held_out(held: dict[str, Any]) -> str | None:
    if not (horizon := held.get("horizon")):
        return None
    steps = sorted({step for step in (1, 2, 5, 10) if step < len(horizon)} | {len(horizon)})

    def cell(value: Any) -> str:
        return "" if value is None else ("yes" if value else "no") if isinstance(value, bool) else f"{value:.3g}"

    measures = {name: values for name, values in held.items() if isinstance(values, list) and name != "horizon"}
    rows = [(name, *(cell(x[step - 1]) for step in steps)) for name, x in measures.items() if len(x) == len(horizon)]
    return table([f"Steps after seeing {held['context']}", *map(str, steps)], rows)


def _reproduction(files: RunFiles, name: str) -> list[str]:
    info, onward = files.info, commands(["train", f"{name}/config.yaml", f"start_from={name}"])
    versions = ", ".join(f"{package} {version}" for package, version in info.get("versions", {}).items())
    if source := info.get("imported_from"):
        origin = f"{source['file']}, which {source['library']} {source['version']} trained"
        return [f"The weights were imported from {plain(origin)}, so no recipe repeats them. To train on:", onward]
    parts = [
        commands(["train", f"{name}/config.yaml", *["env=MODULE:CLASS"] * bool(_own_env(files))]),
        plain(f"It was trained with seed {files.recipe.seed} on {', '.join(info.get('devices', []))}, with {versions}.")
        + " Other versions or devices may round differently, and so train another way.",
    ]
    if files.recipe.minutes:
        parts.append("Its budget was time on a clock, so a repeat will make another number of steps.")
    if left_out := info.get("left_out"):
        parts.append(f"It is published without its {plain(' and its '.join(left_out))}, so it cannot be resumed.")
    return parts
