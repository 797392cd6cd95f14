"""The guard's decisions: facts go in, and a verdict and its reason come out."""
