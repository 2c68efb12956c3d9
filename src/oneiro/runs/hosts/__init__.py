"""One run on several hosts. Host 0 runs the ordinary trainer and takes every decision; the others follow its orders.

`jax.distributed` carries gradients. Orders, rows of host environments and failures go over the hosts' own links.
"""
