"""DIAMOND's world model: a denoiser that draws the next frame, and a judge of what that frame pays."""
