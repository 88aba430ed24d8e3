"""`taper check`: what a model lacks, and where its numbers go wrong."""
