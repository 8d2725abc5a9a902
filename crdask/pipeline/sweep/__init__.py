"""The sweep: read, plan, compute the blocks that are missing, and call the reducer."""

# It is named and not imported, because its imports are meant for another process.
WORKER_SETUP = "crdask.pipeline.sweep.worker_setup"
