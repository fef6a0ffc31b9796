"""Training runs, here or on a cluster, and the records that they leave."""
