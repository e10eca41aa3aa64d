"""What the rows share: tools, processes, load, inputs and results."""
