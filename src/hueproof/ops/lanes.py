"""Old names, until their last users have moved to `hueproof.ops.cpu`."""

from hueproof.ops.cpu.lanes import *  # noqa: F403
