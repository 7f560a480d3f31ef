"""The study of Wu et al. (2025), and our verifier beside it: `rfprint evaluate`."""
