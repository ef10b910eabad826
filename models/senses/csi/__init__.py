"""The CSI sense: it recognises surveyed cells, and guesses between them."""
