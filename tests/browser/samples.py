"""What the served folder is made with."""

BRIEFLY = {"quiet": True, "goal": None, "trainer": {"eval_every": None, "eval_episodes": 2}}
HOSTILE = "<img src=x onerror=alert(1)> & <b>#bold?"
