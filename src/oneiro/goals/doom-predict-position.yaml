extends: doom-basic
description: Hit a moving monster with ViZDoom's one rocket.
env: doom:predict_position
budget: 10_000_000
