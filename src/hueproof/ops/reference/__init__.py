"""The operations in plain PyTorch. They define the results, and run on any device, dtype and compiler."""
