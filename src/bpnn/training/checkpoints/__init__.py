"""Checkpoints. A job resumes by running again from its start, and every random draw comes out as before.

Each of its fits then finds its own state in the folder: a finished fit returns at once, and an unfinished
one goes on from the end of an epoch.
"""

from bpnn.training.checkpoints.folder import Checkpoint, check_resume, checkpointing, other_job
from bpnn.training.checkpoints.identity import Identity
from bpnn.training.checkpoints.journals import Journals

__all__ = ["Checkpoint", "Identity", "Journals", "check_resume", "checkpointing", "other_job"]
