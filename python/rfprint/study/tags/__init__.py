# SPDX-License-Identifier: GPL-3.0-or-later
"""The study of one's own tags: `rfprint evaluate`, and the same from Python."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rfprint.study.tags.own import OwnMethod

if TYPE_CHECKING:
    from rfprint.report.findings import Findings

__all__ = ["OwnMethod", "evaluate"]


def evaluate(
    folder: str | Path,
    methods: OwnMethod | Iterable[OwnMethod] = (),
    *,
    report: str | Path | None = None,
    false_accept: float = 0.01,
    rate: float | None = None,
    format: str | None = None,
    jobs: int | None = None,
) -> "Findings":
    """Runs `rfprint evaluate FOLDER`, with your own methods beside the built-in ones.

    folder: of labelled recordings, with one placement in each.
    methods: each is given the same replies and the same folds as the built-in ones.
    report: an HTML file to write.
    false_accept: the share of clones that may pass, as a fraction.
    rate, format: the sample rate in Hz and the sample type, such as "ci16", of raw files.
    jobs: how many processes to use; by default one for each core.

    The result's `records` are the dicts that `--json` prints, and its `text` the lines printed
    otherwise. Nothing is kept from one call to the next. Raises `rfprint.InputError` for a folder
    or a method that cannot be used.
    """
    # Every worker imports this package, and needs few of these.
    from rfprint.recording import Opener
    from rfprint.report.page import check_report
    from rfprint.study.tags.folder import read_folder
    from rfprint.study.tags.run import check_settings, run_study
    from rfprint.study.tags.write_up import write_up
    from rfprint.workers import Workers

    own = tuple(methods) if isinstance(methods, Iterable) else (methods,)
    check_settings(false_accept, own)
    if report is not None:
        check_report(report)
    # No checkpoints: no digest of a function covers all that it calls and reads.
    with Workers(jobs) as workers:
        workers.check_can_send(own)
        studied = read_folder(workers, Path(folder), Opener(rate, format), own)
        findings = write_up(run_study(workers, studied, false_accept, own=own))
    if report is not None:
        findings.page.save(report)
    return findings
