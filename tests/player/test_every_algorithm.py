import pytest

import oneiro
from oneiro.checks.fitting import twins
from tests.algorithms.quick import ONLINE, QUICK
from tests.player.viewer import viewing


@pytest.mark.long
@pytest.mark.parametrize("name", ONLINE)
@pytest.mark.filterwarnings("ignore:the budget ran out")
def test_it_plays_in_every_mode_with_every_panel(name):
    trainer = {"eval_every": None, "eval_episodes": 1}
    env = twins(name)[0] if name == "td3" else "compiled:Catch-v0"  # Its actions must be continuous.
    run = oneiro.train(name, env=env, steps=1, algo=QUICK.get(name, {}), trainer=trainer, quiet=True)
    with viewing(run) as viewer:
        viewer.say("panels", seen=True, features=True, latent=True, saliency="gradient")
        for mode in viewer.hello["modes"]:
            viewer.say("mode", mode=mode)
            start = viewer.state["cursor"]
            viewer.say("step", 2)
            assert (viewer.state["mode"], viewer.state["cursor"]) == (mode, start + 2)
            assert ("dream" if mode == "dream" else "real") in viewer.view["pictures"]
        assert not viewer.said("error")
