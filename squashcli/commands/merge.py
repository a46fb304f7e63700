"""`merge`: moments files of shards or days become one."""

from __future__ import annotations

from squashcli.commands.moments import finish
from squashcli.files.moments import merge_files
from squashcli.reporting import Reporter, Result
from squashcli.requests.merge import MergeRequest


def run(request: MergeRequest, reporter: Reporter) -> Result:
    moments = merge_files(request.sources, reporter)
    return finish(moments, request.output, reporter)
