"""Old names, until their last users have moved to `hueproof.ops`."""

from hueproof.ops.resampling import blur, resample_boxes  # noqa: F401
