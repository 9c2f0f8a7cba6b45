"""The command `jaxsurv`, with its experiment files and folders of results."""

from jaxsurv.cli.commands import main

__all__ = ["main"]
