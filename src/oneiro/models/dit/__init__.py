"""The diffusion transformer: a denoiser of pictures, and the generator that samples with it."""
