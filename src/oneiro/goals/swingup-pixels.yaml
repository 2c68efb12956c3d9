extends: swingup
description: The same from pixels, which a recipe turns on with env.pixels.
at_least:
  mean_return: 750
