extends: lunarlander
description: PPO lands the lunar lander with throttles. Needs the box2d extra.
env: LunarLanderContinuous-v3
goal: lunarlander-continuous
