"""Parts that algorithms share: the actor-critic and on-policy learning, and the `Agent` that users call."""
