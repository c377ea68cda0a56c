"""`best`: latents optimised through the decoder, which stays as it is."""
