"""Finding near copies: samples far closer to each other than to anything else."""
