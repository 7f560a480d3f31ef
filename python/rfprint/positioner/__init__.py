"""Positioners, and the protocol that drives them: see docs/zmq.md."""
