"""The live station: a radio, the reader and the tag path, assembled into flowgraphs."""
