"""Old names, until their last users have moved to `hueproof.ops.cpu`."""

from hueproof.ops.cpu.memory import *  # noqa: F403
