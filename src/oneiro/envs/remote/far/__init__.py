"""Code that is sent to another interpreter as text. It must run on Python 3.7, and may import only the standard
library, NumPy, its simulator, `channel` and `serving`."""
