# SPDX-License-Identifier: GPL-3.0-or-later
"""Companion's compiler, refusing a flowgraph with a block that it cannot find. `grcc` leaves such a
block out, and succeeds. This runs as a program of its own, since compiling builds a flowgraph's
variables. It takes the flowgraph and a folder, and prints the path of what it wrote."""

import sys

from gnuradio import gr
from gnuradio.grc.core import Messages
from gnuradio.grc.core.platform import Platform


def main(path: str, folder: str) -> None:
    Messages.MESSENGERS_LIST[:] = [sys.stderr.write]
    parts = gr.major_version(), gr.api_version(), gr.minor_version()
    platform = Platform(name="rfprint", prefs=gr.prefs(), version=gr.version(), version_parts=parts)
    platform.build_library()
    platform.config.hier_block_lib_dir = folder
    try:
        blocks = platform.make_flow_graph(path).blocks
    except Exception as error:  # whichever its parsers raise
        sys.exit(f"it is not a flowgraph: {error}")
    missing = {one.key for one in blocks if one.is_dummy_block and one.state != "disabled"}
    if missing:
        sys.exit(
            f"no block is installed as {', '.join(sorted(missing))}; add the folder of its "
            ".block.yml to GRC_BLOCKS_PATH"
        )
    _, written = platform.load_and_generate_flow_graph(path, folder)
    print(written or sys.exit(1))


if __name__ == "__main__":
    main(*sys.argv[1:])
