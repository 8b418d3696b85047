"""The file format of models and checkpoints, and the stores that hold checkpoints."""
