"""The recurrent state-space model of the Dreamer family: its dynamics, encoder, decoder and losses."""
