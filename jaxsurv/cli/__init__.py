"""The command `jaxsurv`, with its experiment files and folders of results."""
