"""Checkpoints. A job resumes by running again from its start, and every random draw comes out as before.

Each of its fits then finds its own state in the folder: a finished fit returns at once, and an unfinished
one goes on from the end of an epoch.
"""

from bpnn.training.checkpoints.checkpointer import CheckpointManager
from bpnn.training.checkpoints.folder import Checkpoint, Identity, check_resume, checkpointing, other_job

__all__ = ["Checkpoint", "CheckpointManager", "Identity", "check_resume", "checkpointing", "other_job"]
