"""What every layer needs: pytrees, checks of input, Threefry, files and processes."""
